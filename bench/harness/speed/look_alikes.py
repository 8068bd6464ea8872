"""Made-up packages for Python, cargo and Maven, with the dependencies and the sizes of a real npm
project's. The registry is the loopback one, so nothing of theirs is downloaded."""

import hashlib
import io
import json
import os
import random
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..context import Context
from ..hitrate.tasks import Task
from ..npm import downloads
from ..npm.projects import Project
from ..npm.registry import Registry, serve
from ..system import Json, new_folder

Files = dict[str, bytes]


@dataclass(frozen=True)
class Made:
    name: str
    needs: list[str]
    payload: bytes


def _graph(context: Context, project: Project) -> tuple[list[str], list[Made]]:
    """What the project needs itself, and every package. Each has one version, and no cycle."""
    tarballs = downloads.tarballs(context, [project])
    found = {p.name: (entry, tarballs[p]) for p, entry in project.packages.items() if p in tarballs}
    made: dict[str, Made] = {}

    def names_of(needed: Sequence[str], above: Sequence[str]) -> list[str]:
        needed = [name for name in needed if name in found and name not in above]
        for name in (name for name in needed if name not in made):
            entry, file = found[name]
            needs = names_of(list(entry.get("dependencies", {})), [*above, name])
            payload = random.Random(name).randbytes(file.stat().st_size)
            made[name] = Made(f"p{hashlib.sha256(name.encode()).hexdigest()[:8]}", needs, payload)
        return [made[name].name for name in needed]

    root = project.lock["packages"][""]
    roots = names_of([*root.get("dependencies", {}), *root.get("devDependencies", {})], [])
    return roots, list(made.values())


def _zipped(files: Files) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as out:
        for path, data in files.items():
            out.writestr(zipfile.ZipInfo(path), data)
    return archive.getvalue()


def _tarred(files: Files) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as out:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            out.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _wheel(package: Made) -> Files:
    """As on PyPI, a wheel's metadata is a file of its own too."""
    name, info = package.name, f"{package.name}-1.0.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in package.needs)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}".encode()
    files = {
        f"{name}/data": package.payload,
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    wheel = _zipped(files | {f"{info}/RECORD": record.encode()})
    file = f"{name}-1.0-py3-none-any.whl"
    link = f'href="{file}#sha256={_sha256(wheel)}" data-core-metadata="sha256={_sha256(metadata)}"'
    return {
        f"/{name}/": f"<!DOCTYPE html><a {link}>{file}</a>".encode(),
        f"/{name}/{file}": wheel,
        f"/{name}/{file}.metadata": metadata,
    }


def _cargo_files(name: str, needs: Sequence[str]) -> Files:
    lines = "".join(f'{each} = "1"\n' for each in needs)
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n[dependencies]\n{lines}'
    return {"Cargo.toml": manifest.encode(), "src/lib.rs": b""}


def _crate(package: Made) -> Files:
    name = package.name
    files = _cargo_files(name, package.needs) | {"data": package.payload}
    crate = _tarred({f"{name}-1.0.0/{path}": data for path, data in files.items()})
    plain: Json = {"req": "^1", "features": [], "optional": False, "default_features": True}
    needs = [{"name": each, "kind": "normal", **plain} for each in package.needs]
    entry = {"name": name, "vers": "1.0.0", "deps": needs, "features": {}, "cksum": _sha256(crate)}
    return {
        f"/{name[:2]}/{name[2:4]}/{name}": json.dumps(entry).encode(),
        f"/crates/{name}/1.0.0/download": crate,
    }


def _coordinates(name: str, group: str = "bench", version: str = "1") -> str:
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def _pom(coordinates: str, needs: Sequence[str] = ()) -> bytes:
    listed = "".join(f"<dependency>{_coordinates(each)}</dependency>" for each in needs)
    start = f"<project><modelVersion>4.0.0</modelVersion>{coordinates}"
    return f"{start}<dependencies>{listed}</dependencies></project>".encode()


def _artifact(package: Made, group: str = "bench", version: str = "1") -> Files:
    at = f"/{group.replace('.', '/')}/{package.name}/{version}/{package.name}-{version}"
    files = {
        f"{at}.pom": _pom(_coordinates(package.name, group, version), package.needs),
        f"{at}.jar": _zipped({"data": package.payload}),
    }
    return files | {f"{p}.sha1": hashlib.sha1(b).hexdigest().encode() for p, b in files.items()}


@dataclass
class LookAlike(Task):
    """`{roots}` among the `words` stands for what the project needs."""

    kind: str
    publish: Callable[[Made], Files]
    words: Sequence[str]
    files: Callable[[Sequence[str]], Files] = lambda _: {}
    prefix: Path | None = None
    tls: bool = False

    @contextmanager
    def served(self, context: Context, folder: Path, project: Project) -> Iterator[Task]:
        self.folder, self.agents = folder, [project.name]
        self.roots, packages = _graph(context, project)
        with serve({}, {}) as self.registry:
            self.trust = {"ca_file": str(self.registry.use_tls(folder))} if self.tls else {}
            self.registry.files |= _common_files(self.registry)
            for package in packages:
                self.registry.files |= self.publish(package)
            yield self

    def prepare(self, name: str, registry: str) -> Path:
        work = new_folder(self.folder, "project")
        for path, data in self.files(self.roots).items():
            (work / path).parent.mkdir(exist_ok=True)
            (work / path).write_bytes(data)
        return work

    def command(self, work: Path) -> list[str]:
        return [w for word in self.words for w in (self.roots if word == "{roots}" else [word])]

    def environment(self, registry: str) -> dict[str, str]:
        """Debian's build of a tool comes first, since it needs nothing from a home folder."""
        first = f"{self.prefix}/bin:" if self.prefix else ""
        return {"PATH": f"{first}/usr/bin:{os.environ['PATH']}", "HOME": str(self.folder)}

    def sandbox_options(self) -> list[str]:
        return [f"--ro={self.prefix}"] if self.prefix else []

    def config(self) -> Json:
        return {"registries": super().config()["registries"] | self.trust}


def _common_files(registry: Registry) -> Mapping[str, bytes]:
    """Where cargo's crates are, and the library that Maven 3.8 adds to every extension."""
    plexus = _artifact(Made("plexus-utils", [], b""), "org.codehaus.plexus", "1.1")
    return plexus | {"/config.json": json.dumps({"dl": f"{registry.url}/crates"}).encode()}


def pip(context: Context, folder: Path, project: Project) -> AbstractContextManager[Task]:
    words = ("pip", "install", "--disable-pip-version-check", "--target=site", "{roots}")
    return LookAlike("pypi", _wheel, words).served(context, folder, project)


def uv(context: Context, folder: Path, project: Project) -> AbstractContextManager[Task]:
    words = ("uv", "pip", "install", "--target=site", "{roots}")
    task = LookAlike("pypi", _wheel, words, prefix=downloads.from_conda(context, "uv"))
    return task.served(context, folder, project)


def cargo(context: Context, folder: Path, project: Project) -> AbstractContextManager[Task]:
    """Without TLS, cargo would speak HTTP/1.1 and ask for only two files at a time."""
    files = partial(_cargo_files, "project")
    task = LookAlike("cargo", _crate, ("cargo", "fetch"), files, tls=True)
    return task.served(context, folder, project)


def maven(context: Context, folder: Path, project: Project) -> AbstractContextManager[Task]:
    """Maven resolves a core extension and all that it needs without any plugin."""

    def files(roots: Sequence[str]) -> Files:
        listed = f"<extensions><extension>{_coordinates('all')}</extension></extensions>"
        task.registry.files |= _artifact(Made("all", list(roots), b""))
        return {".mvn/extensions.xml": listed.encode(), "pom.xml": _pom(_coordinates("project"))}

    task = LookAlike("maven", _artifact, ("mvn", "-B", "validate"), files)
    return task.served(context, folder, project)
