"""The speed section. Each part gives one or more rows of the table."""

from ..context import Part
from . import files, pull, views

PARTS: dict[str, Part] = {
    "read": files.read,
    "read-shuffled": files.read_shuffled,
    "create": files.create,
    "read-large": files.read_large,
    "mount": views.mount,
    "idle": views.idle,
    "scale": views.scale,
    "pull": pull.pull,
}
