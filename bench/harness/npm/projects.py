"""Projects, as their lockfiles describe them."""

import copy
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..context import Context, fingerprint
from ..system import BENCH, REPO, BenchError, Json, say
from .flatten import LOCKFILES, add_integrity, flatten

MANIFEST, LOCKFILE = "package.json", "package-lock.json"
WORKLOADS = (REPO / "test" / "workloads", BENCH / "workloads")
QUICK_WORKLOADS = BENCH / "workloads" / "quick"


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str

    @property
    def tarball(self) -> str:
        return f"/{self.name}/-/{self.name.rpartition('/')[2]}-{self.version}.tgz"


def _entries(lock: Json) -> Iterator[tuple[Package, Json]]:
    for path, entry in lock["packages"].items():
        if "integrity" in entry:
            name = entry.get("name") or path.rpartition("node_modules/")[2]
            yield Package(name, entry["version"]), entry


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path
    manifest: str
    lock: Json

    @property
    def key(self) -> str:
        return f"{self.folder.name}-{fingerprint(self.manifest, json.dumps(self.lock))}"

    @property
    def packages(self) -> dict[Package, Json]:
        return dict(_entries(self.lock))

    def check_out(self, folder: Path, registry: str | None) -> None:
        """Without `resolved` npm misses a warm cache, so each entry is given the registry's."""
        lock = copy.deepcopy(self.lock)
        if registry:
            for package, entry in _entries(lock):
                entry["resolved"] = registry + package.tarball
        (folder / MANIFEST).write_text(self.manifest)
        (folder / LOCKFILE).write_text(json.dumps(lock, indent=2))


def _is_plain(lock: Json) -> bool:
    """Whether npm can install it from its two files alone, and all from a registry."""
    packages = lock.get("packages")
    return isinstance(packages, dict) and all(
        not path
        or entry.get("inBundle")
        or (
            {"integrity", "version"} <= entry.keys()
            and entry.get("resolved", "http").startswith("http")
        )
        for path, entry in packages.items()
    )


def _read_plain(folder: Path, name: str) -> Project | None:
    try:
        manifest = (folder / MANIFEST).read_text(encoding="utf-8-sig")
        lock = json.loads((folder / LOCKFILE).read_bytes())
    except (OSError, ValueError):
        return None
    plain = isinstance(lock, dict) and _is_plain(lock)
    return Project(name, folder, manifest, lock) if plain else None


def read_project(
    lockfile: Path, name: str, program: Callable[[], Path], downloads: Path
) -> Project:
    project = _read_plain(lockfile.parent, name) if lockfile.name == LOCKFILE else None
    if not project:
        manifest, lock, left_out = flatten(program(), lockfile)
        add_integrity(lock, downloads)
        if left_out:
            say(f"{lockfile}: left out {left_out} that come from git or the like")
        project = Project(name, lockfile.parent, json.dumps(manifest), lock)
    if not project.packages:
        raise BenchError(f"{lockfile} names no package from a registry")
    return project


def find_projects(root: Path, program: Callable[[], Path], downloads: Path) -> list[Project]:
    """Every folder at or under `root` that has a lockfile. One that cannot be used gets a note."""
    projects = []
    for folder, children, files in os.walk(root):
        children[:] = sorted(name for name in children if name not in ("node_modules", ".git"))
        name = root.name if Path(folder) == root else str(Path(folder).relative_to(root))
        lockfile = next((Path(folder, file) for file in LOCKFILES if file in files), None)
        try:
            if lockfile:
                projects.append(read_project(lockfile, name, program, downloads))
        except BenchError as error:
            say(f"skipped {name}: {error}")
    if not projects:
        raise BenchError(f"there is no usable {', '.join(LOCKFILES)} in or under {root}")
    return projects


def standard_projects() -> list[Project]:
    folders = (path.parent for root in WORKLOADS for path in root.glob(f"*/{LOCKFILE}"))
    projects = (_read_plain(folder, folder.name) for folder in folders)
    return sorted(filter(None, projects), key=lambda project: project.name)


def npm_cache(context: Context) -> Path:
    """Where all that comes from the real registry is kept."""
    return context.work / "kept" / "npm-cache"
