"""The results file: one entry for each part, with the conditions that it was measured in."""

import fcntl
import json
import os
import platform
import re
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .system import REPO, BenchError, Json, run

FORMAT = 1
Parts = dict[str, Json]


def load(path: Path) -> Parts:
    if not path.exists():
        return {}
    try:
        results = json.loads(path.read_text())
        if results["format"] != FORMAT:
            raise ValueError(f"its format is {results['format']}, not {FORMAT}")
        return dict(results["parts"])
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} is not a results file ({error}): move it away") from error


def merge(path: Path, parts: Parts) -> Parts:
    """Adds the parts to the file, in place of those of the same name, and gives all that it has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        merged = load(path) | parts
        # A line for each part, so that a diff shows which were measured again.
        lines = (f"{json.dumps(name)}: {json.dumps(merged[name])}" for name in sorted(merged))
        draft = path.with_suffix(".tmp")
        draft.write_text(f'{{"format": {FORMAT}, "parts": {{\n' + ",\n".join(lines) + "\n}}\n")
        draft.replace(path)
    finally:
        os.close(lock)
    return merged


def section(parts: Parts, name: str) -> Parts:
    prefix = f"{name}:"
    return {key.removeprefix(prefix): part for key, part in parts.items() if key.startswith(prefix)}


def _machine(work: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    filesystem = run("findmnt", "-no", "FSTYPE", "--target", work).split()[-1]
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release().split('-')[0]}, {filesystem}"
    )


@contextmanager
def conditions(work: Path) -> Iterator[Json]:
    """Gives an object that is complete once the block has ended."""
    commit = run("git", "-C", REPO, "describe", "--always", "--dirty", accept=(0, 128)).strip()
    found: Json = {
        "date": time.strftime("%Y-%m-%d", time.gmtime()),
        "commit": commit or "unknown",
        "machine": _machine(work),
        "nice": os.nice(0),
    }
    loads = [os.getloadavg()[0]]
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(5):
            loads.append(os.getloadavg()[0])

    threading.Thread(target=watch, daemon=True).start()
    start = time.monotonic()
    try:
        yield found
    finally:
        ended.set()
    found["seconds"] = round(time.monotonic() - start, 1)
    found["load_average"] = round(statistics.mean(loads), 1)
