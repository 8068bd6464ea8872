"""The projects that a run measures."""

from pathlib import Path

from ..context import Context
from ..system import BenchError, say
from .downloads import download
from .projects import QUICK_WORKLOADS, Project, find_projects, npm_cache, standard_projects

_chosen: dict[Path, list[Project]] = {}


def _installs(context: Context, project: Project) -> bool:
    try:
        download(context, project)
    except BenchError as error:
        say(f"skipped {project.name}: {error}")
        return False
    return True


def chosen_projects(context: Context) -> list[Project]:
    root = context.projects or (QUICK_WORKLOADS if context.quick else None)
    if not root:
        return standard_projects()
    if root not in _chosen:
        found = find_projects(root, lambda: context.program, npm_cache(context))
        _chosen[root] = [p for p in found if not context.projects or _installs(context, p)]
    if not _chosen[root]:
        raise BenchError(f"npm can install none of the projects in or under {root}")
    return _chosen[root]
