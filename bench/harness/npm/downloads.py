"""The only part that reaches real registries: their own clients fetch each thing once."""

import base64
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..context import Context
from ..system import run, scratch
from .projects import Package, Project, npm_cache

# The last major version that runs on Debian 12's Node.js.
PNPM = "pnpm@10.34.10"
NODE = "nodejs=24"
QUIETLY = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")


def pnpm_prefix(context: Context) -> Path:
    """A folder with bin/pnpm in it."""

    def install(folder: Path) -> None:
        run(
            "npm",
            "install",
            "-g",
            "--prefix",
            folder,
            "--cache",
            npm_cache(context),
            *QUIETLY,
            PNPM,
        )

    return context.fixture(PNPM.replace("@", "-"), install)


def modules(context: Context, package: str) -> Path:
    """A node_modules folder that has the package."""

    def install(folder: Path) -> None:
        run("npm", "install", "--prefix", folder, "--cache", npm_cache(context), *QUIETLY, package)

    return context.fixture(package.replace("/", "-").lstrip("@"), install) / "node_modules"


def recent_node(context: Context) -> Path:
    """A folder with bin/node in it, from conda-forge: Debian 12's is too old for pnpm 11."""

    def install(folder: Path) -> None:
        run("micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge", NODE)

    return context.fixture(NODE.replace("=", "-"), install) / "env"


def _cached_file(cache: Path, integrity: str) -> Path | None:
    for digest in integrity.split():
        algorithm, _, value = digest.partition("-")
        name = base64.b64decode(value).hex()
        path = cache / "_cacache" / "content-v2" / algorithm / name[:2] / name[2:4] / name[4:]
        if path.is_file():
            return path
    return None


def _download(context: Context, project: Project) -> None:
    def install(parent: Path) -> None:
        with scratch(parent, "project") as folder:
            project.check_out(folder, registry=None)
            if (project.folder / ".npmrc").exists():
                shutil.copy(project.folder / ".npmrc", folder)
            run("npm", "ci", "--include=dev", "--cache", npm_cache(context), *QUIETLY, cwd=folder)

    context.fixture(f"download-{project.key}", install)


def tarballs(context: Context, projects: Iterable[Project]) -> dict[Package, Path]:
    """Has all of the projects' packages but those that are for other platforms."""
    found = {}
    for project in projects:
        _download(context, project)
        for package, entry in project.packages.items():
            if path := _cached_file(npm_cache(context), entry["integrity"]):
                found[package] = path
    return found
