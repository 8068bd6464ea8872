"""The speed section. Each part gives one or more rows of the table."""

from functools import partial

from ..context import Part
from . import (
    containers,
    endings,
    fast_installs,
    files,
    gateway,
    installs,
    pace,
    packages,
    pull,
    stalls,
    views,
)
from .fast_installs import BUN, PNPM_11, PNPM_12

PARTS: dict[str, Part] = {
    "npm-warm": installs.npm_warm,
    **{f"pace/{tool}": partial(pace.measure, tool) for tool in pace.TOOLS},
    "gateway/launch": gateway.launch,
    "gateway/memory": gateway.memory,
    "linked/pnpm-11": partial(fast_installs.linked, PNPM_11),
    "linked/pnpm-12": partial(fast_installs.linked, PNPM_12),
    "linked/bun": partial(fast_installs.linked, BUN),
    "copying/pnpm-12": partial(fast_installs.copying, PNPM_12),
    "copying/bun": partial(fast_installs.copying, BUN),
    "read": files.read,
    "read-shuffled": files.read_shuffled,
    "create": files.create,
    "read-large": files.read_large,
    "read-together": files.read_together,
    "stalls": stalls.stalls,
    "restart": stalls.restart,
    "run-rm": endings.run_rm,
    "umount": endings.umount,
    "mount": views.mount,
    "docker-run": containers.docker_run,
    "idle": views.idle,
    "scale": views.scale,
    "packages": packages.questions,
    "pull": pull.pull,
}
