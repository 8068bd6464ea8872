"""Runs npm, pnpm or Bun against the loopback registry, with the same settings for every set-up."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..context import Context
from ..product import Store
from ..system import new_folder, run, timed
from . import downloads
from .projects import LOCKFILE, Project
from .registry import Registry, Traffic, serve

PNPM_LOCKFILE = "pnpm-lock.yaml"


@dataclass(frozen=True)
class Tool:
    name: str
    lockfile: str
    install: tuple[str, ...]
    install_unlocked: tuple[str, ...]
    # The variables that say where its cache is, and where its profile puts that in a view.
    folders: Mapping[str, str]
    # The npm package that has it, and its folder there. Otherwise it is the system's.
    package: tuple[str, str] | None = None

    def variables(self, cache: Path) -> dict[str, str]:
        return {variable: str(cache / folder) for variable, folder in self.folders.items()}


NPM = Tool("npm", LOCKFILE, ("ci",), ("install", "--legacy-peer-deps"), {"npm_config_cache": "npm"})
PNPM = Tool(
    "pnpm",
    PNPM_LOCKFILE,
    ("install", "--frozen-lockfile", "--ignore-scripts"),
    ("install", "--no-frozen-lockfile", "--ignore-scripts"),
    {"pnpm_config_store_dir": "pnpm/store", "pnpm_config_cache_dir": "pnpm/cache"},
    (downloads.PNPM, "@pnpm/exe.linux-x64"),
)
BUN = Tool(
    "bun",
    LOCKFILE,
    ("install", "--ignore-scripts"),
    ("install", "--ignore-scripts"),
    {"BUN_INSTALL_CACHE_DIR": "bun"},
    (downloads.BUN, "@oven/bun-linux-x64/bin"),
)


class Installer:
    def __init__(self, context: Context, folder: Path, tool: Tool, registry: Registry) -> None:
        self.context = context
        self.folder = folder
        self.tool = tool
        self.registry = registry
        self._temporary = new_folder(folder, "tmp")
        self.programs = (
            [downloads.modules(context, tool.package[0]) / tool.package[1]] if tool.package else []
        )

    def environment(self, registry: str | None = None) -> dict[str, str]:
        """Has a new home folder each time, so that nothing is cached anywhere but in the cache."""
        address = f"{registry or self.registry.url}/"
        return {
            "PATH": ":".join([*map(str, self.programs), os.environ["PATH"]]),
            "HOME": str(new_folder(self._temporary, "home")),
            "TMPDIR": str(self._temporary),
            "CI": "true",
            "npm_config_registry": address,
            "npm_config_ignore_scripts": "true",
            "npm_config_audit": "false",
            "npm_config_fund": "false",
            "npm_config_update_notifier": "false",
            "npm_config_manage_package_manager_versions": "false",
            "pnpm_config_registry": address,
            "pnpm_config_update_notifier": "false",
            # pnpm's own corrections to old packages would add versions that npm does not have.
            "pnpm_config_ignore_compatibility_db": "true",
        }

    def _pnpm_lockfile(self, project: Project) -> Path:
        """Converted against a registry that lists only the project's own versions."""

        def convert(folder: Path) -> None:
            with serve(project.packages, downloads.tarballs(self.context, [project])) as own:
                project.check_out(folder, own.url)
                pnpm = downloads.modules(self.context, downloads.OLD_PNPM) / ".bin" / "pnpm"
                options = "--config.ignore-compatibility-db=true"
                run(pnpm, "import", options, cwd=folder, env=self.environment(own.url))

        return self.context.fixture(f"pnpm-lockfile-{project.key}", convert) / PNPM_LOCKFILE

    def check_out(self, project: Project, registry: str | None = None) -> Path:
        folder = new_folder(self.folder, "project")
        project.check_out(folder, registry or self.registry.url)
        if self.tool is PNPM:
            shutil.copy(self._pnpm_lockfile(project), folder)
            (folder / LOCKFILE).unlink()
        return folder

    def install(self, checkout: Path, cache: Path, *options: str) -> tuple[float, Traffic]:
        return self.run(checkout, cache, *self.tool.install, *options)

    def run(self, checkout: Path, cache: Path, *words: str) -> tuple[float, Traffic]:
        env = self.environment() | self.tool.variables(cache)
        self.registry.take_traffic()
        seconds = timed(self.tool.name, *words, cwd=checkout, env=env)
        return seconds, self.registry.take_traffic()

    def install_once(self, project: Project, cache: Path) -> Traffic:
        checkout = self.check_out(project)
        _, traffic = self.install(checkout, cache)
        run("rm", "-rf", checkout)
        return traffic

    def warm_from(self, store: Store, projects: Sequence[Project]) -> None:
        lockfiles = [self.check_out(project) / self.tool.lockfile for project in projects]
        store.run("warm", *lockfiles, env=self.environment())


@contextmanager
def installing(
    context: Context, folder: Path, tool: Tool, projects: Sequence[Project]
) -> Iterator[Installer]:
    entries = {package: entry for p in projects for package, entry in p.packages.items()}
    with serve(entries, downloads.tarballs(context, projects), context.latency_ms) as registry:
        yield Installer(context, folder, tool, registry)
