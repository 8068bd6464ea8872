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

# The last major version that runs on Debian 12's Node.js. It converts npm's lockfiles.
OLD_PNPM = "pnpm@10.34.10"
PNPM = "@pnpm/exe.linux-x64@12.30.1"
BUN = "@oven/bun-linux-x64@1.5.0"
NODE = "nodejs=24"  # Debian 12's is too old for pnpm 11.
QUIETLY = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")


def modules(context: Context, package: str) -> Path:
    """A node_modules folder that has the package."""

    def install(folder: Path) -> None:
        run("npm", "install", "--prefix", folder, "--cache", npm_cache(context), *QUIETLY, package)

    return context.fixture(package.replace("/", "-").lstrip("@"), install) / "node_modules"


def from_conda(context: Context, package: str) -> Path:
    """A prefix that has conda-forge's build of a program."""

    def install(folder: Path) -> None:
        run("micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge", package)

    return context.fixture(package.replace("=", "-"), install) / "env"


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
