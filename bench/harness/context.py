"""What every part of the benchmark is given: settings, programs and fixtures."""

import fcntl
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .product import Store
from .system import BENCH, REPO, Json, new_folder, remove, run, say, uninterrupted

T = TypeVar("T")


def fingerprint(*parts: bytes | str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Files:
    """A tree of equal-sized files, 100 to a folder, as bench/probe.c names them."""

    count: int
    size: int
    seed: int = 1


@dataclass
class Context:
    work: Path
    quick: bool
    given_program: Path | None
    projects: Path | None
    agents: int | None
    latency_ms: float
    given_rounds: int | None

    def choose(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def rounds(self, full: int) -> int:
        return self.given_rounds or self.choose(full, 1)

    @contextmanager
    def _locked(self, name: str) -> Iterator[Path]:
        kept = self.work / "kept"
        kept.mkdir(exist_ok=True)
        with (kept / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield kept / name

    def fixture(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once and that is kept for later runs."""
        with self._locked(name) as folder:
            done = folder.with_name(f"{name}.done")
            if not (done.exists() and folder.exists()):
                say(f"  preparing {name}")
                remove(folder)
                folder.mkdir()
                try:
                    make(folder)
                except BaseException:
                    with uninterrupted():
                        remove(folder)
                    raise
                done.touch()
        return folder

    @cached_property
    def program(self) -> Path:
        if self.given_program:
            return self.given_program
        say("building carrelfs")
        with self._locked(f"build-{fingerprint(str(REPO))}") as build:
            again = ["--reconfigure"] if (build / "build.ninja").exists() else []
            run(
                "meson", "setup", *again, "-Dbuildtype=debugoptimized", "-Dtests=false", build, REPO
            )
            run("ninja", "-C", build)
        return build / "fs" / "carrelfs"

    def store(self, parent: Path, config: Json | None = None) -> Store:
        return Store(self.program, new_folder(parent, "carrelfs"), config)

    @cached_property
    def probe_program(self) -> Path:
        source = BENCH / "probe.c"
        folder = self.fixture(
            f"probe-{fingerprint(source.read_bytes())}",
            lambda folder: run("cc", "-O2", "-o", folder / "probe", source),
        )
        return folder / "probe"

    def probe(self, work: str, folder: Path, files: Files) -> float:
        """Gives the seconds that the work took."""
        return float(run(self.probe_program, work, folder, files.count, files.size, files.seed))

    def tree(self, files: Files) -> Path:
        return self.fixture(
            f"tree-{files.count}x{files.size}-{files.seed}",
            lambda folder: self.probe("make", folder, files),
        )


# One measurement that can be run alone. It is handed a scratch folder, and all that it leaves
# there, mounts too, is cleared away.
Part = Callable[[Context, Path], Json]
