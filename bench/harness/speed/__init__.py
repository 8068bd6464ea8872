"""The speed section. Each part gives one or more rows of the table."""

from ..context import Part
from . import files, installs, pull, views

PARTS: dict[str, Part] = {
    "npm-warm": installs.npm_warm,
    "pnpm-warm": installs.pnpm_warm,
    "npm-cold": installs.npm_cold,
    "read": files.read,
    "read-shuffled": files.read_shuffled,
    "create": files.create,
    "read-large": files.read_large,
    "mount": views.mount,
    "idle": views.idle,
    "scale": views.scale,
    "pull": pull.pull,
}
