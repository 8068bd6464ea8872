"""How long one process of a view waits while another's request, or a restart, takes its time."""

import itertools
import os
import signal
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from ..context import Context, Files
from ..stats import Figure, interleave, row
from ..system import MIB, BenchError, Json, flush, new_folder, overlay, run

FIRST_FILE = "00000/00"
LOOKUP_GAP = 0.001
DEDUPLICATION_STARTS_WITHIN = 120
_names = itertools.count()


def _lookup(folder: Path) -> float:
    """The name is new each time, so that the kernel must ask for it."""
    start = time.perf_counter()
    (folder / f"missing-{next(_names)}").exists()
    return time.perf_counter() - start


def _longest_lookup(folder: Path, *command: str | Path) -> float:
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(run, *command)
        longest = _lookup(folder)
        while not work.done():
            time.sleep(LOOKUP_GAP)
            longest = max(longest, _lookup(folder))
        work.result()
    return longest


def _figures(samples: Mapping[str, Sequence[float]], under_ms: float) -> list[Figure]:
    return [
        Figure(
            f"on {side}",
            statistics.median(values) * 1000,
            "ms",
            under=under_ms if side == "carrelfs" else None,
        )
        for side, values in samples.items()
    ]


def stalls(context: Context, folder: Path) -> Json:
    size = context.choose(512, 8)
    lower = context.tree(Files(1, size * MIB))
    store = context.store(folder)
    store.run("base", "import", lower)

    def measure(mount: Callable[[], AbstractContextManager[Path]]) -> dict[str, float]:
        flush(folder)
        with mount() as point:
            beside, own, copy = new_folder(point, "beside"), point / "own", folder / "copy"
            during = partial(_longest_lookup, beside)
            context.probe("make", new_folder(point, "written"), Files(1, size * MIB))
            next(point.glob(f"written.*/{FIRST_FILE}")).rename(own)
            waits = {
                # It reads the file's provenance, which a view must first hash and sign.
                "`cp -a` of a fresh file": during("cp", "-a", own, copy),
                "`fsync` of a fresh file": during("sync", own),
                "an append to a base file": during("sh", "-c", 'echo >>"$0"', point / FIRST_FILE),
            }
            for path in (own, copy, point / FIRST_FILE):
                path.unlink()
        return waits

    sides = {
        "carrelfs": partial(measure, store.new_view),
        "fuse-overlayfs": partial(measure, partial(overlay, "fuse-overlayfs", lower, folder)),
        "overlayfs": partial(measure, partial(overlay, "overlayfs", lower, folder)),
    }
    rounds = interleave(sides, context.rounds(3))
    rows = []
    for work in rounds["carrelfs"][0]:
        samples = {side: [waits[work] for waits in each] for side, each in rounds.items()}
        title = f"the longest lookup during {work} of {size} MiB"
        rows.append(row(title, samples, *_figures(samples, 20)))
    return {"rows": rows}


def restart(context: Context, folder: Path) -> Json:
    size = context.choose(1024, 128)
    store = context.store(folder)

    def measure() -> float:
        with store.new_view() as point:
            server, _ = store.processes(point)
            context.probe("make", point, Files(1, size * MIB))
            deadline = time.monotonic() + DEDUPLICATION_STARTS_WITHIN
            while not any(store.path.glob("tmp/*/fresh-*")):
                if time.monotonic() > deadline:
                    raise BenchError("the keeper was never seen deduplicating")
                time.sleep(LOOKUP_GAP)
            os.kill(server, signal.SIGKILL)
            pause = _lookup(point)
            (point / FIRST_FILE).unlink()
        return pause

    samples = interleave({"carrelfs": measure}, context.rounds(3))
    title = f"the pause when a server is killed while {size:,} MiB is being deduplicated"
    return {"rows": [row(title, samples, *_figures(samples, 500))]}
