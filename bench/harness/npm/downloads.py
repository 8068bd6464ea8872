"""The only part that reaches real registries: their own clients fetch each thing once."""

import base64
import hashlib
import shutil
from collections.abc import Iterable
from functools import cache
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


@cache
def _integrity(file: Path, algorithm: str) -> str:
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, algorithm).digest()
    return f"{algorithm}-{base64.b64encode(digest).decode()}"


def _cached_files(context: Context, algorithms: Iterable[str]) -> dict[str, Path]:
    """By digest. npm names a file after the registry's digest, which may not be the lockfile's."""
    files = list((npm_cache(context) / "_cacache" / "content-v2").glob("*/*/*/*"))
    return {_integrity(file, algorithm): file for algorithm in algorithms for file in files}


def download(context: Context, project: Project) -> None:
    def install(parent: Path) -> None:
        with scratch(parent, "project") as folder:
            project.check_out(folder, registry=None)
            if (project.folder / ".npmrc").exists():
                shutil.copy(project.folder / ".npmrc", folder)
            run("npm", "ci", "--include=dev", "--cache", npm_cache(context), *QUIETLY, cwd=folder)

    context.fixture(f"download-{project.key}", install)


def tarballs(context: Context, projects: Iterable[Project]) -> dict[Package, Path]:
    """Has all of the projects' packages but those that are for other platforms."""
    wanted: list[tuple[Package, str]] = []
    for project in projects:
        download(context, project)
        for package, entry in project.packages.items():
            wanted += [(package, digest) for digest in entry["integrity"].split()]
    files = _cached_files(context, {digest.partition("-")[0] for _, digest in wanted})
    return {package: files[digest] for package, digest in wanted if digest in files}
