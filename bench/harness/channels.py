"""The channels section: `carrelfs drill` on each kind of set-up."""

import json
from functools import partial
from pathlib import Path

from .context import Context, Files, Part
from .system import MIB, Json, flush, mount_overlay, new_folder

# The name that bench/probe.c gives to the first file of a tree.
COMMON_FILE = "00000/00"


def _drill(context: Context, folder: Path, *arguments: str | Path) -> Json:
    less = ["--logical"] if context.quick else []
    flush(folder)
    drill = context.store(folder).report("drill", *arguments, *less, accept=(0, 1))
    # Results are published, and should name no path of the machine.
    return {"drill": json.loads(json.dumps(drill).replace(f"{folder}/", ""))}


def _with_common_file(context: Context, folder: Path) -> Path:
    directory = new_folder(folder, "cache")
    context.probe("make", directory, Files(1, MIB))
    return directory


def _shared(context: Context, folder: Path) -> Json:
    directory = _with_common_file(context, folder)
    return _drill(context, folder, directory, directory, "--read", COMMON_FILE)


def _private(context: Context, folder: Path) -> Json:
    directories = [_with_common_file(context, folder) for _ in range(2)]
    return _drill(context, folder, *directories, "--read", COMMON_FILE)


def _overlays(kind: str, context: Context, folder: Path) -> Json:
    lower = _with_common_file(context, folder)
    points = [mount_overlay(kind, lower, new_folder(folder, kind)) for _ in range(2)]
    return _drill(context, folder, *points, "--read", COMMON_FILE)


PARTS: dict[str, Part] = {
    "shared": _shared,
    "private": _private,
    "overlayfs": partial(_overlays, "overlayfs"),
    "fuse-overlayfs": partial(_overlays, "fuse-overlayfs"),
    "carrelfs": _drill,
}
