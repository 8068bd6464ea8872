"""Today's fast installers, which are quick enough for the filesystem's cost to show."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..context import Context
from ..npm import downloads
from ..npm.chosen import chosen_projects
from ..npm.installer import PNPM, Installer, installing
from ..npm.projects import LOCKFILE, Project, npm_cache, read_project
from ..stats import Figure, against, interleave, ratio_of_medians, row
from ..system import MIB, REPO, BenchError, Json, Word, flush, new_folder, overlay, run, timed
from ..usage import unshared_disk_bytes

Cache = Callable[[], AbstractContextManager[Path]]
COPYING = "native with copying"
OVERLAYS = ("fuse-overlayfs", "overlayfs")
TESTED_PROJECT = REPO / "test" / "workloads" / "api-express-jest"
TEST = """const express = require("express"), request = require("supertest");
const app = express().get("/", (_, answer) => answer.send("ok"));
test("answers", () => request(app).get("/").expect(200, "ok"));
"""


@dataclass(frozen=True)
class FastTool:
    title: str
    package: str
    program: str
    # What --linked sets, and the option that makes the tool copy where it could link.
    linked_settings: Mapping[str, str]
    linked_options: tuple[str, ...]
    copy_option: str

    @property
    def is_bun(self) -> bool:
        return self.program.endswith("bun")


def _pnpm(title: str, package: str, program: str) -> FastTool:
    linked = {"pnpm_config_enable_global_virtual_store": "true"}
    return FastTool(title, package, program, linked, (), "--package-import-method=copy")


PNPM_11 = _pnpm("pnpm 11", "pnpm@11.29.1", ".bin/pnpm")
PNPM_12 = _pnpm("pnpm 12", downloads.PNPM, "@pnpm/exe.linux-x64/pnpm")
BUN = FastTool(
    "Bun",
    downloads.BUN,
    "@oven/bun-linux-x64/bin/bun",
    {"BUN_INSTALL_GLOBAL_STORE": "1"},
    ("--linker", "isolated"),
    "--backend=copyfile",
)


@dataclass(frozen=True)
class Sample:
    install: float
    test: float
    disk: int


class Bench:
    """One tool, one project, and the loopback registry that has its packages."""

    def __init__(self, installer: Installer, tool: FastTool, project: Project) -> None:
        self.installer, self.tool, self.project = installer, tool, project
        self.context, self.folder = installer.context, installer.folder
        self.program = downloads.modules(self.context, tool.package) / tool.program
        self.template = installer.check_out(project)
        (self.template / "api.test.js").write_text(TEST)
        if tool.is_bun:
            (self.template / PNPM.lockfile).unlink()
            project.check_out(self.template, installer.registry.url)
            env = self._environment(new_folder(self.folder, "cache"))
            run(self.program, "install", "--lockfile-only", cwd=self.template, env=env)
            (self.template / LOCKFILE).unlink()

    def _environment(self, cache: Path) -> dict[str, str]:
        env = self.installer.environment()
        if not self.context.quick:
            env["PATH"] = f"{downloads.from_conda(self.context, downloads.NODE)}/bin:{env['PATH']}"
        return env | {
            "BUN_INSTALL_CACHE_DIR": str(cache / "bun"),
            "pnpm_config_store_dir": str(cache / "pnpm" / "store"),
            "pnpm_config_cache_dir": str(cache / "pnpm" / "cache"),
            "pnpm_config_prefer_offline": "true",
            # Otherwise it asks the registry for dates, which an imported cache may lack.
            "pnpm_config_minimum_release_age": "0",
        }

    def _install(self, cache: Path, linked: bool, *options: str) -> tuple[Path, float]:
        checkout = new_folder(self.folder, "project")
        shutil.copytree(self.template, checkout, dirs_exist_ok=True)
        env = self._environment(cache) | (dict(self.tool.linked_settings) if linked else {})
        options += self.tool.linked_options if linked else ()
        command: tuple[Word, ...] = (
            self.program,
            "install",
            "--frozen-lockfile",
            "--ignore-scripts",
            *options,
        )
        flush(checkout)
        return checkout, timed(*command, cwd=checkout, env=env)

    def filled_cache(self, linked: bool) -> Path:
        cache = new_folder(self.folder, "cache")
        checkout, _ = self._install(cache, linked)
        run("rm", "-rf", checkout)
        return cache

    def mounts_of(self, lower: Path) -> dict[str, Cache]:
        store = self.context.store(self.folder)
        store.run("base", "import", lower)
        overlays = {kind: partial(overlay, kind, lower, self.folder) for kind in OVERLAYS}
        return {"carrelfs": store.new_view, **overlays}

    def measure(self, cache: Cache, linked: bool, tested: bool, *options: str) -> Sample:
        self.installer.registry.take_traffic()
        test = 0.0
        with cache() as point:
            checkout, install = self._install(point, linked, *options)
            if tested and not self.context.quick:
                jest = (checkout / "node_modules/.bin/jest", "--cacheDirectory", checkout / ".jest")
                test = timed(*jest, cwd=checkout, env=self._environment(point))
        if downloaded := self.installer.registry.take_traffic().packages:
            raise BenchError(f"{self.tool.title} downloaded {len(downloaded)} warmed packages")
        disk = unshared_disk_bytes(checkout / "node_modules")
        run("rm", "-rf", checkout)
        return Sample(install, test, disk)


@contextmanager
def _bench(context: Context, folder: Path, tool: FastTool) -> Iterator[Bench]:
    tested = read_project(
        TESTED_PROJECT / LOCKFILE, TESTED_PROJECT.name, lambda: context.program, npm_cache(context)
    )
    project = chosen_projects(context)[0] if context.quick else tested
    with installing(context, folder, PNPM, [project]) as installer:
        yield Bench(installer, tool, project)


def linked(tool: FastTool, context: Context, folder: Path) -> Json:
    with _bench(context, folder, tool) as bench:
        mounts = bench.mounts_of(bench.filled_cache(linked=True))
        shared = bench.filled_cache(linked=False)
        sides = {name: partial(bench.measure, mount, True, True) for name, mount in mounts.items()}
        sides["native"] = partial(bench.measure, lambda: nullcontext(shared), False, True)
        rounds = interleave(sides, context.rounds(3 if tool is PNPM_11 else 5))
        copied = bench.measure(lambda: nullcontext(shared), False, False, tool.copy_option).disk
    seconds = {side: [s.install + s.test for s in samples] for side, samples in rounds.items()}
    target = (
        against(seconds, "native", under=1) if tool is PNPM_11 else against(seconds, "native", 1.1)
    )
    disk = {"carrelfs": [s.disk / MIB for s in rounds["carrelfs"]], COPYING: [copied / MIB]}
    share = Figure("against a copy", ratio_of_medians(*disk.values()), "x", at_most=0.1)
    title = f"{tool.title}, linked: install and first test run"
    return {
        "rows": [
            row(title, seconds, target, *(against(seconds, kind) for kind in OVERLAYS)),
            row(f"{tool.title}, linked: the project's disk", disk, share, unit="MiB"),
        ]
    }


def copying(tool: FastTool, context: Context, folder: Path) -> Json:
    with _bench(context, folder, tool) as bench:
        lower, shared = bench.filled_cache(linked=False), bench.filled_cache(linked=False)
        caches = bench.mounts_of(lower) | {"native": lambda: nullcontext(shared)}
        sides = {name: partial(bench.measure, each, False, False) for name, each in caches.items()}
        rounds = interleave(sides, context.rounds(5))
    seconds = {side: [sample.install for sample in samples] for side, samples in rounds.items()}
    figures = (
        against(seconds, "native", 4 if tool.is_bun else 2),
        against(seconds, "fuse-overlayfs", under=1),
    )
    return {"rows": [row(f"{tool.title}, copying: install", seconds, *figures)]}
