"""Projects, as their npm lockfiles describe them."""

import copy
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..context import Context, fingerprint
from ..system import BENCH, REPO, BenchError, Json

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


def read_project(folder: Path, name: str) -> Project:
    try:
        manifest, lock = (
            (folder / MANIFEST).read_text(),
            json.loads((folder / LOCKFILE).read_text()),
        )
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot read the project in {folder}: {error}") from error
    if not isinstance(lock, dict) or not isinstance(lock.get("packages"), dict):
        raise BenchError(
            f"{folder / LOCKFILE} is not of version 2 or later: "
            "`npm install --package-lock-only` converts it"
        )
    for path, entry in lock["packages"].items():
        source = entry.get("resolved", "https:")
        from_registry = "integrity" in entry and "version" in entry and source.startswith("http")
        if path and not from_registry and not entry.get("inBundle"):
            raise BenchError(
                f"{folder / LOCKFILE}: {path} does not come from a registry; "
                "workspaces, git and file dependencies cannot be measured"
            )
    project = Project(name, folder, manifest, lock)
    if not project.packages:
        raise BenchError(f"{folder / LOCKFILE} names no package")
    return project


def find_projects(root: Path) -> list[Project]:
    """Every folder at or under `root` that has a lockfile."""
    projects = []
    for folder, children, files in os.walk(root):
        children[:] = sorted(name for name in children if name not in ("node_modules", ".git"))
        if LOCKFILE in files:
            name = str(Path(folder).relative_to(root))
            projects.append(read_project(Path(folder), root.name if name == "." else name))
    if not projects:
        raise BenchError(f"there is no {LOCKFILE} in or under {root}")
    return projects


def chosen_projects(context: Context) -> list[Project]:
    if context.projects or context.quick:
        return find_projects(context.projects or QUICK_WORKLOADS)
    folders = (path.parent for root in WORKLOADS for path in root.glob(f"*/{LOCKFILE}"))
    return sorted((read_project(f, f.name) for f in folders), key=lambda project: project.name)
