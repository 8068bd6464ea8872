"""What a view costs to mount and to keep, and how costs grow with the number of files."""

import itertools
import statistics
import time
from functools import partial
from pathlib import Path

from ..context import Context, Files
from ..product import Store
from ..stats import Figure, interleave, ratio_of_medians, row
from ..system import KIB, MIB, Json, flush, scratch, timed
from ..usage import context_switches, peak_bytes, private_bytes

TINY = 64
SMALL_BASE = Files(1_000, TINY)
SLICES = 10


def _large_base(context: Context, count: int) -> Store:
    """A kept store, whose base is ten imports of one folder that is rewritten in between."""

    def make(folder: Path) -> None:
        store = Store(context.program, folder)
        with scratch(folder, "slice") as tree:
            for index in range(SLICES):
                context.probe("make", tree, Files(count // SLICES, TINY, seed=index))
                store.run("base", "import", tree, "--at", f"slice-{index}")

    return Store(context.program, context.fixture(f"base-{count}", make))


def mount(context: Context, folder: Path) -> Json:
    count = context.choose(1_000_000, 2_000)
    small, large = context.store(folder), _large_base(context, count)
    small.run("base", "import", context.tree(SMALL_BASE), "--at", "slice-0")
    flush(folder)

    def measure(store: Store) -> float:
        point = store.new_point(folder)
        seconds = store.mount(point)
        context.probe("read", point / "slice-0", Files(1, TINY))
        store.unmount(point)
        store.run("view", "rm", point.name)
        return seconds

    few, many = f"{SMALL_BASE.count:,} files", f"{count:,} files"
    sides = {few: partial(measure, small), many: partial(measure, large)}
    samples = interleave(sides, context.rounds(21))
    figures = [
        Figure(f"on a base of {side}", 1000 * statistics.median(seconds), "ms", under=50)
        for side, seconds in samples.items()
    ]
    growth = ratio_of_medians(samples[many], samples[few])
    figures.append(Figure("larger base against smaller", growth, "x", under=2))
    return {"rows": [row("mounting a new view", samples, *figures)]}


def idle(context: Context, folder: Path) -> Json:
    wanted, rest, watch = context.choose((200, 5, 10), (3, 0, 1))
    store = context.store(folder)
    store.run("base", "import", context.tree(SMALL_BASE))
    points = [store.new_point() for _ in range(wanted)]
    for seed, point in enumerate(points):
        store.mount(point)
        context.probe("read", point, Files(100, TINY))
        (point / "own").mkdir()
        context.probe("create", point / "own", Files(10, 8 * KIB, seed))
    for point in points:
        store.settle(point)
    views = [store.processes(point) for point in points]

    def switches() -> int:
        return sum(context_switches(pid) for view in views for pid in view)

    time.sleep(rest)
    before = switches()
    time.sleep(watch)
    wake_ups = switches() - before
    memory = [sum(map(private_bytes, view)) / MIB for view in views]
    mounted = sum(point.is_mount() for point in points)
    for point in points:
        store.unmount(point)
    figures = (
        Figure("private memory of the largest", max(memory), "MiB", under=5),
        Figure(f"wake-ups of all in {watch} s", wake_ups, "", at_most=0),
        Figure("mounted at once", mounted, "", at_least=wanted),
    )
    return {"rows": [row("an idle view", {"server and keeper": memory}, *figures, unit="MiB")]}


def scale(context: Context, folder: Path) -> Json:
    few = context.choose(5_000, 50)
    seeds = itertools.count(1)

    def measure(count: int) -> dict[str, tuple[float, int]]:
        """The seconds and the peak memory of each kind of work."""
        tree = context.tree(Files(count, KIB))
        context.probe("read", tree, Files(count, KIB))
        store = context.store(folder)
        store.run("key", "export")
        peak = store.folder / "peak"
        command = (store.program, "base", "import", tree, "--at", "base")
        flush(folder)
        seconds = timed("time", "-f", "%M", "-o", peak, *command, env=store.environment())
        costs = {"import": (seconds, int(peak.read_text()) * KIB)}

        files = Files(count, KIB, next(seeds) + 1)
        with store.new_view() as point:
            seconds = context.probe("create", point, files)
            store.settle(point)
            costs["create"] = (seconds, sum(map(peak_bytes, store.processes(point))))

        flush(folder)
        seconds = store.mount(point) + context.probe("read", point, Files(1, KIB))
        costs["remount"] = (seconds, sum(map(peak_bytes, store.processes(point))))
        store.unmount(point)
        return costs

    sides = {f"{count:,} files": partial(measure, count) for count in (few, 10 * few)}
    rounds = interleave(sides, context.rounds(3))
    rows = []
    for work in ("import", "create", "remount"):
        seconds = {side: [costs[work][0] for costs in rounds[side]] for side in sides}
        memory = {side: [costs[work][1] for costs in rounds[side]] for side in sides}
        figures = (
            Figure("time", ratio_of_medians(*reversed(seconds.values())), "x", at_most=12),
            Figure("peak memory", ratio_of_medians(*reversed(memory.values())), "x", at_most=12),
        )
        rows.append({**row(f"ten times the files: {work}", seconds, *figures), "bytes": memory})
    return {"rows": rows}
