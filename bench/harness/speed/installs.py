"""Real installs of the largest project."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from ..context import Context
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, PNPM, Installer, Tool, installing
from ..npm.projects import Project
from ..stats import against, interleave, row
from ..system import BenchError, Json, flush, new_folder, overlay, run

Cache = Callable[[], AbstractContextManager[Path]]
COPYING = "native with copying"


@contextmanager
def _largest(context: Context, folder: Path, tool: Tool) -> Iterator[tuple[Installer, Project]]:
    project = max(chosen_projects(context), key=lambda project: len(project.packages))
    with installing(context, folder, tool, [project]) as installer:
        yield installer, project


def _install(
    installer: Installer, project: Project, warm: bool, cache: Cache, *options: str
) -> float:
    checkout = installer.check_out(project)
    flush(checkout)
    with cache() as point:
        seconds, traffic = installer.install(checkout, point, *options)
    expected = 0 if warm else len(installer.needs(project))
    if len(traffic.packages) != expected:
        raise BenchError(f"{len(traffic.packages)} downloads into {point}, not {expected}")
    run("rm", "-rf", checkout)
    return seconds


def _warm_rounds(context: Context, folder: Path, tool: Tool) -> tuple[str, dict[str, list[float]]]:
    with _largest(context, folder, tool) as (installer, project):
        lower, native = new_folder(folder, "lower"), folder / "native"
        installer.install_once(project, lower)
        run("cp", "-a", lower, native)
        store = context.store(folder)
        installer.warm_from(store, [project])
        install = partial(_install, installer, project, True)
        sides = {
            "carrelfs": partial(install, store.new_view),
            "native": partial(install, lambda: nullcontext(native)),
            "fuse-overlayfs": partial(install, partial(overlay, "fuse-overlayfs", lower, folder)),
        }
        if tool is PNPM:
            sides[COPYING] = partial(sides["native"], "--package-import-method=copy")
        return f"{len(installer.needs(project))} packages", interleave(sides, context.rounds(5))


def npm_warm(context: Context, folder: Path) -> Json:
    size, samples = _warm_rounds(context, folder, NPM)
    return {"rows": [row(f"warm `npm ci`, {size}", samples, against(samples, "native", 1.05))]}


def pnpm_warm(context: Context, folder: Path) -> Json:
    size, samples = _warm_rounds(context, folder, PNPM)
    figures = (
        against(samples, COPYING, 1.3),
        against(samples, "fuse-overlayfs", under=1),
        against(samples, "native"),
    )
    return {"rows": [row(f"warm `pnpm install`, {size}", samples, *figures)]}


def npm_cold(context: Context, folder: Path) -> Json:
    with _largest(context, folder, NPM) as (installer, project):
        title = f"cold `npm ci` from loopback, {len(installer.needs(project))} packages"
        install = partial(_install, installer, project, False)
        sides = {
            "carrelfs": partial(install, context.store(folder).new_view),
            "native": partial(install, lambda: nullcontext(new_folder(folder, "native"))),
        }
        samples = interleave(sides, context.rounds(5))
    rows = [row(title, samples, against(samples, "native", 1.15))]
    return {"rows": rows, "latency_ms": context.latency_ms}
