"""What it costs to end a view that has written many small files."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..context import Context, Files
from ..stats import Figure, against, ratio_of_medians, row
from ..system import KIB, Json, flush, mount_overlay, new_folder, run

OVERLAYS = ("fuse-overlayfs", "overlayfs")
SIZE = 4 * KIB


def _shares(
    title: str, other: str, rounds: dict[str, list[tuple[float, float]]], target: float
) -> Json:
    """Each sample is the time in question, and the time of the `other` work that went before."""
    samples = {side: [pair[0] for pair in pairs] for side, pairs in rounds.items()}
    samples |= {f"{side}, {other}": [pair[1] for pair in pairs] for side, pairs in rounds.items()}
    own = ratio_of_medians(samples["carrelfs"], samples[f"carrelfs, {other}"])
    figures = (against(samples, kind) for kind in OVERLAYS)
    return row(title, samples, Figure(f"against {other}", own, "x", target), *figures)


def _rounds(
    context: Context,
    in_view: Callable[[], tuple[float, float]],
    in_overlay: Callable[[str], tuple[float, float]],
) -> dict[str, list[tuple[float, float]]]:
    """No target rests on the overlays, and clearing away their files is slow, so they run once."""
    rounds = {"carrelfs": [in_view() for _ in range(context.rounds(3))]}
    return rounds | {kind: [in_overlay(kind)] for kind in OVERLAYS}


def run_rm(context: Context, folder: Path) -> Json:
    count = context.choose(20_000, 200)
    lower, project = new_folder(folder, "lower"), new_folder(folder, "project")
    store = context.store(folder)
    seeds = itertools.count(1)

    def in_view() -> tuple[float, float]:
        probe = context.probe_program
        flush(folder)
        start = time.perf_counter()
        command = (probe, "make", "/cache", count, SIZE, next(seeds))
        said = store.run("run", "agent", "--rm", "--ro", probe.parent, "--", *command, cwd=project)
        return time.perf_counter() - start, float(said)

    def in_overlay(kind: str) -> tuple[float, float]:
        flush(folder)
        start = time.perf_counter()
        point = mount_overlay(kind, lower, new_folder(folder, kind))
        seconds = context.probe("make", point, Files(count, SIZE, next(seeds)))
        run("umount", point)
        run("rm", "-rf", point.parent)
        return time.perf_counter() - start, seconds

    rounds = _rounds(context, in_view, in_overlay)
    title = f"`run --rm` of a command that writes {count:,} 4 KiB files"
    return {"rows": [_shares(title, "the command", rounds, 1.2)]}


def umount(context: Context, folder: Path) -> Json:
    count = context.choose(30_000, 200)
    lower = new_folder(folder, "lower")
    store = context.store(folder)
    seeds = itertools.count(1)

    def measure(kind: str) -> tuple[float, float]:
        flush(folder)
        if kind in OVERLAYS:
            point = mount_overlay(kind, lower, new_folder(folder, kind))
        else:
            store.mount(point := store.new_point())
        seconds = context.probe("make", point, Files(count, SIZE, next(seeds)))
        start = time.perf_counter()
        if kind in OVERLAYS:
            run("umount", point)
        else:
            store.unmount(point)
        flush(folder)
        return time.perf_counter() - start, seconds

    rounds = _rounds(context, partial(measure, "carrelfs"), measure)
    title = f"`umount` after {count:,} 4 KiB files, until on disk"
    return {"rows": [_shares(title, "writing them", rounds, 1.0)]}
