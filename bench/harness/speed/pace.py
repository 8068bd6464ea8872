"""What the pace costs each tool: one install with no lockfile and an empty pool, with and without
it. With an empty pool, `leaky_fast_downloads` changes nothing but the pace."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..context import Context
from ..hitrate.setups import FAST_CONFIG, Launched
from ..hitrate.tasks import Task, apt_task, node_task
from ..npm.chosen import chosen_projects
from ..npm.installer import BUN, NPM, PNPM, Tool
from ..npm.projects import Project
from ..npm.registry import LINKS
from ..stats import against, interleave, row
from ..system import BenchError, Json, flush, new_folder, run
from . import look_alikes

PROJECT = "express-starter-2019"
SERIAL_PROJECT = "fastify-server-2025"  # A smaller one, for tools that ask for one file at a time.
UNPACED = "no pace"

Maker = Callable[[Context, Path, Project], AbstractContextManager[Task]]


@dataclass(frozen=True)
class Case:
    """The targets are for the steady link and the jittery one."""

    title: str
    make: Maker
    steady: float
    jittery: float | None
    project: str = PROJECT


def _node(tool: Tool) -> Maker:
    return lambda context, folder, project: node_task(tool, False, context, folder, 1, [project])


TOOLS = {
    "npm": Case("npm", _node(NPM), 1.15, 1.25),
    "pnpm": Case("pnpm 12", _node(PNPM), 1.15, 2),
    "bun": Case("Bun", _node(BUN), 1.15, 2),
    "uv": Case("uv", look_alikes.uv, 1.15, 2),
    "cargo": Case("cargo", look_alikes.cargo, 1.15, 2),
    "pip": Case("pip", look_alikes.pip, 2, None, SERIAL_PROJECT),
    "apt": Case("apt", lambda context, folder, _: apt_task(context, folder, 1), 2, None),
    "maven": Case("Maven", look_alikes.maven, 2, None, SERIAL_PROJECT),
}


def _install(task: Task, context: Context, parent: Path, config: Json) -> float:
    setup = Launched(task, new_folder(parent, "side"), context, config)
    work = task.prepare(task.agents[0], setup.registry)
    flush(work)
    seconds = setup.install(work)
    if not task.registry.take_traffic().bytes:
        raise BenchError(f"`{task.command(work)[0]}` downloaded nothing")
    run("rm", "-rf", work, setup.folder)
    return seconds


def measure(tool: str, context: Context, folder: Path) -> Json:
    case, projects = TOOLS[tool], chosen_projects(context)
    project = next((each for each in projects if each.name == case.project), projects[0])
    rows = []
    with case.make(context, folder, project) as task:
        install = partial(_install, task, context, folder)
        sides = {"carrelfs": partial(install, {}), UNPACED: partial(install, FAST_CONFIG)}
        for link, target in ((LINKS["steady"], case.steady), (LINKS["jittery"], case.jittery)):
            task.registry.link = link
            samples = interleave(sides, context.rounds(5))
            title = f"the pace: {case.title}, {link.title}"
            rows.append(row(title, samples, against(samples, UNPACED, target)))
    return {"rows": rows}
