"""What the agents of a fleet install: npm projects with and without lockfiles, and apt packages."""

import json
import lzma
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from ..context import Context, fingerprint
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, PNPM, Installer, Tool, installing
from ..npm.projects import Project
from ..npm.registry import Registry, serve
from ..product import Store
from ..system import Json, new_folder, run
from .stream import make_stream

APT_TASKS = ("curl", "jq make", "sqlite3", "tmux", "python3-minimal", "openssh-client")


class Task(ABC):
    """`agents` names what each agent installs, and `kind` is the registry's, as a purl type."""

    kind: str
    agents: list[str]
    registry: Registry
    can_warm = False

    @abstractmethod
    def prepare(self, name: str, registry: str) -> Path:
        """A new working directory."""

    @abstractmethod
    def command(self, work: Path) -> list[str]:
        """What the agent runs there."""

    @abstractmethod
    def environment(self, registry: str) -> dict[str, str]:
        """Has nothing about a cache."""

    def with_cache(self, cache: Path) -> tuple[list[str], dict[str, str]]:
        """The further arguments and variables that make the tool use a directory."""
        raise NotImplementedError

    def sandbox_options(self) -> list[str]:
        return []

    def config(self) -> Json:
        """What carrelfs needs to reach the registry."""
        return {"registries": {self.kind: f"{self.registry.url}/"}}

    def warm(self, store: Store) -> None:
        raise NotImplementedError


class NodeTask(Task):
    kind = "npm"
    can_warm = True

    def __init__(
        self, installer: Installer, projects: Sequence[Project], locked: bool, count: int
    ) -> None:
        self.installer, self.locked = installer, locked
        self.registry = installer.registry
        self.projects = {project.name: project for project in projects}
        self.agents = make_stream(list(self.projects), count)

    def prepare(self, name: str, registry: str) -> Path:
        work = self.installer.check_out(self.projects[name], registry)
        if not self.locked:
            (work / self.installer.tool.lockfile).unlink()
        return work

    def command(self, work: Path) -> list[str]:
        tool = self.installer.tool
        return [tool.name, *(tool.install if self.locked else tool.install_unlocked)]

    def environment(self, registry: str) -> dict[str, str]:
        return self.installer.environment(registry)

    def with_cache(self, cache: Path) -> tuple[list[str], dict[str, str]]:
        return [], self.installer.tool.variables(cache)

    def sandbox_options(self) -> list[str]:
        names = self.installer.environment()
        passed = [f"--env={name}" for name in names if "npm_config_" in name or name == "CI"]
        return passed + [f"--ro={folder}" for folder in self.installer.programs]

    def warm(self, store: Store) -> None:
        self.installer.warm_from(store, [self.projects[name] for name in sorted(set(self.agents))])


@contextmanager
def node_task(
    tool: Tool,
    locked: bool,
    context: Context,
    folder: Path,
    count: int,
    projects: Sequence[Project] = (),
) -> Iterator[Task]:
    projects = projects or chosen_projects(context)
    with installing(context, folder, tool, projects) as installer:
        yield NodeTask(installer, projects, locked, count)


class AptTask(Task):
    """An update, and the download of a few packages with all that they need. Unpacking them would
    take an image for each agent, and costs the same under every set-up."""

    kind = "deb"

    def __init__(self, folder: Path, registry: Registry, agents: list[str]) -> None:
        self.folder, self.registry, self.agents = folder, registry, agents

    def prepare(self, name: str, registry: str) -> Path:
        work = new_folder(self.folder, "task")
        for part in ("lists/partial", "archives/partial", "none"):
            (work / part).mkdir(parents=True)
        (work / "status").touch()
        (work / "sources.list").write_text(f"deb [trusted=yes] {registry}/debian bench main\n")
        settings = {
            "Dir::Etc::sourcelist": work / "sources.list",
            "Dir::Etc::sourceparts": work / "none",
            "Dir::Etc::parts": work / "none",
            "Dir::State::lists": work / "lists",
            "Dir::State::status": work / "status",
            "Dir::Cache": work,
            "Dir::Cache::archives": work / "archives",
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Debug::NoLocking": "true",
        }
        (work / "apt.conf").write_text("".join(f'{k} "{v}";\n' for k, v in settings.items()))
        (work / "packages").write_text(name)
        return work

    def command(self, work: Path) -> list[str]:
        script = (
            "export APT_CONFIG=$PWD/apt.conf; apt-get -qq update --error-on=any && "
            'apt-get -qq install -dy --no-install-recommends "$@" $(cat packages)'
        )
        return ["sh", "-c", script, "sh"]

    def environment(self, registry: str) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def with_cache(self, cache: Path) -> tuple[list[str], dict[str, str]]:
        (cache / "partial").mkdir(exist_ok=True)
        return ["-o", f"Dir::Cache::archives={cache}"], {}

    def config(self) -> Json:
        return {"registries": {self.kind: f"{self.registry.url}/debian/"}}


def _make_archive(names: tuple[str, ...], folder: Path) -> None:
    """Real packages from this machine's own sources, in an archive of their own."""
    pool, index = folder / "pool", folder / "dists/bench/main"
    (pool / "partial").mkdir(parents=True)
    options = ("-o", "Dir::State::status=/dev/null", "-o", f"Dir::Cache::archives={pool}")
    for name in names:
        run("apt-get", "install", "-dy", "--no-install-recommends", *options, *name.split())
    for file in pool.glob("*%3a*"):  # An archive's names have no epoch.
        file.rename(pool / f"{file.name.partition('_')[0]}_{file.name.partition('%3a')[2]}")
    architecture = run("dpkg", "--print-architecture").strip()
    listing = run("apt-ftparchive", "packages", "pool", cwd=folder).encode()
    (index / f"binary-{architecture}").mkdir(parents=True)
    (index / f"binary-{architecture}/Packages").write_bytes(listing)
    (index / f"binary-{architecture}/Packages.xz").write_bytes(lzma.compress(listing))
    (index.parent / "Release").write_text(run("apt-ftparchive", "release", index.parent))


@contextmanager
def apt_task(context: Context, folder: Path, count: int) -> Iterator[Task]:
    names = context.choose(APT_TASKS, ("make",))
    archive = context.fixture(
        f"apt-{fingerprint(json.dumps(names))}", partial(_make_archive, names)
    )
    with serve({}, {}) as registry:
        files = (file for file in archive.rglob("*") if file.is_file())
        registry.files = {f"/debian/{file.relative_to(archive)}": file for file in files}
        yield AptTask(folder, registry, make_stream(names, count))


TASKS: dict[str, Callable[[Context, Path, int], AbstractContextManager[Task]]] = {
    "npm-unlocked": partial(node_task, NPM, False),
    "npm": partial(node_task, NPM, True),
    "pnpm-unlocked": partial(node_task, PNPM, False),
    "pnpm": partial(node_task, PNPM, True),
    "apt": apt_task,
}
TASK_TITLES = {
    "npm-unlocked": "`npm install`, no lockfile",
    "npm": "`npm ci`",
    "pnpm-unlocked": "`pnpm install`, no lockfile",
    "pnpm": "`pnpm install`",
    "apt": "`apt-get`",
}
