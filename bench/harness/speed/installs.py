"""npm's install of the largest project, from a warmed base."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from ..context import Context
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, Installer, installing
from ..npm.projects import Project
from ..stats import against, interleave, row
from ..system import BenchError, Json, flush, new_folder, run

Cache = Callable[[], AbstractContextManager[Path]]


def _install(installer: Installer, project: Project, cache: Cache) -> float:
    checkout = installer.check_out(project)
    flush(checkout)
    with cache() as point:
        seconds, traffic = installer.install(checkout, point)
    if traffic.packages:
        raise BenchError(f"npm downloaded {len(traffic.packages)} warmed packages into {point}")
    run("rm", "-rf", checkout)
    return seconds


def npm_warm(context: Context, folder: Path) -> Json:
    project = max(chosen_projects(context), key=lambda project: len(project.packages))
    with installing(context, folder, NPM, [project]) as installer:
        native, store = new_folder(folder, "native"), context.store(folder)
        count = len(installer.install_once(project, native).packages)
        installer.warm_from(store, [project])
        install = partial(_install, installer, project)
        sides = {
            "carrelfs": partial(install, store.new_view),
            "native": partial(install, lambda: nullcontext(native)),
        }
        samples = interleave(sides, context.rounds(5))
    title = f"warm `npm ci`, {count} packages"
    return {"rows": [row(title, samples, against(samples, "native", 1.05))]}
