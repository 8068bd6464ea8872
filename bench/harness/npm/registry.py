"""A registry on loopback that counts what it serves, and can act as a slow link."""

import json
import random
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..system import Json, free_port, run, run_first
from .projects import Package

# What a lockfile entry repeats from the registry's listing.
LISTED = (
    *("dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta"),
    *("bundleDependencies", "bin", "engines", "os", "cpu", "libc", "hasInstallScript"),
)


DATE = "2024-01-01T00:00:00.000Z"
STALL_MS = 300
PIECE = 32 * 1024


@dataclass(frozen=True)
class Link:
    """`stalls` is the share of answers that take STALL_MS. `megabits` a second is for all
    connections together, and 0 is no limit."""

    latency_ms: float = 0
    stalls: float = 0
    megabits: float = 0

    @property
    def title(self) -> str:
        stalls = f", {self.stalls:.0%} at {STALL_MS} ms" if self.stalls else ""
        shared = f", {self.megabits:g} Mbit/s" if self.megabits else ""
        return f"{self.latency_ms:g} ms{stalls}{shared}"


LINKS = {"steady": Link(30), "jittery": Link(30, stalls=0.02), "shared": Link(30, megabits=100)}


@dataclass
class Traffic:
    """`bytes` is of all bodies, listings and repeats too. `packages` has each tarball once."""

    requests: int = 0
    bytes: int = 0
    packages: set[Package] = field(default_factory=set)


class Registry(ThreadingHTTPServer):
    """Lists `entries`, and serves those of them that have a file in `tarballs`. It also serves
    `files`, by their paths. As the public registries do, it answers a conditional request."""

    request_queue_size = 1024

    def __init__(
        self, entries: Mapping[Package, Json], tarballs: Mapping[Package, Path], latency_ms: float
    ) -> None:
        super().__init__(("127.0.0.1", free_port()), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.link = Link(latency_ms)
        self.files: dict[str, Path | bytes] = {}
        self._chance = random.Random(1)
        self._link_free_at = 0.0
        self._tls: ssl.SSLContext | None = None
        self._tarballs = {package.tarball: (package, path) for package, path in tarballs.items()}
        self._listings: dict[str, Json] = {}
        for package, entry in sorted(entries.items()):
            listing = self._listings.setdefault(
                f"/{package.name}",
                {"name": package.name, "versions": {}, "modified": DATE, "time": {}},
            )
            listing["time"][package.version] = DATE
            listing["dist-tags"] = {"latest": package.version}
            listing["versions"][package.version] = {
                "name": package.name,
                "version": package.version,
                "dist": {"tarball": self.url + package.tarball, "integrity": entry["integrity"]},
                **{key: entry[key] for key in LISTED if key in entry},
            }
        self._lock = threading.Lock()
        self._traffic = Traffic()

    def use_tls(self, folder: Path) -> Path:
        """Gives the file of its certificate."""
        key, certificate = folder / "registry.key", folder / "registry.pem"
        run(
            *("openssl", "req", "-x509", "-noenc", "-keyout", key, "-out", certificate),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=registry"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        )
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)
        self.url = self.url.replace("http:", "https:")
        return certificate

    def serve_forever(self, poll_interval: float = 0.05) -> None:
        """A real registry is on another machine, so a busy fleet must not slow this one."""
        run_first()
        super().serve_forever(poll_interval)

    def get_request(self) -> tuple[socket.socket, Any]:
        client, address = super().get_request()
        if self._tls:
            client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        return client, address

    def find(self, path: str) -> Path | bytes | None:
        if path in self._tarballs:
            return self._tarballs[path][1]
        if path in self._listings:
            return json.dumps(self._listings[path]).encode()
        return self.files.get(path)

    def count(self, path: str, size: int) -> float:
        """Counts a request, and gives the seconds until its answer begins."""
        link = self.link
        with self._lock:
            self._traffic.requests += 1
            if size and path in self._tarballs:
                self._traffic.packages.add(self._tarballs[path][0])
            return (STALL_MS if self._chance.random() < link.stalls else link.latency_ms) / 1000

    def carry(self, size: int) -> float:
        """Counts a piece of a body before it is sent, so that the count is whole once a client has
        exited. Gives the seconds until it would have arrived. Pieces take turns on one link."""
        now, megabits = time.monotonic(), self.link.megabits
        with self._lock:
            self._traffic.bytes += size
            if not megabits:
                return 0
            self._link_free_at = max(now, self._link_free_at) + 8 * size / (1e6 * megabits)
            return self._link_free_at - now

    def take_traffic(self) -> Traffic:
        """What was served since the last call."""
        with self._lock:
            traffic, self._traffic = self._traffic, Traffic()
        return traffic

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients drop their connections when they exit; one that lacks a reply fails itself."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Registry

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        found = self.server.find(path)
        is_file = isinstance(found, Path)
        size = found.stat().st_size if isinstance(found, Path) else len(found or b"")
        tag = f'"{size}-{zlib.crc32(path.encode())}"'
        status = HTTPStatus.OK if found else HTTPStatus.NOT_FOUND
        if found and self.headers["If-None-Match"] == tag:
            status = HTTPStatus.NOT_MODIFIED
        body = b""
        if found and status == HTTPStatus.OK and self.command == "GET":
            body = found.read_bytes() if isinstance(found, Path) else found
        time.sleep(self.server.count(path, len(body)))
        self.send_response(status)
        kind = "octet-stream" if is_file else "json"
        self.send_header("Content-Type", "text/html" if path[-1] == "/" else f"application/{kind}")
        self.send_header("Content-Length", str(size))
        self.send_header("Cache-Control", "public, max-age=300")
        self.send_header("ETag", tag)
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        self.end_headers()
        # A client that hangs up, as a proxy may on a duplicate, is not charged for the rest.
        step = PIECE if self.server.link.megabits else len(body) + 1
        for start in range(0, len(body), step):
            piece = body[start : start + step]
            time.sleep(self.server.carry(len(piece)))
            self.wfile.write(piece)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *_: Any) -> None:
        """Requests are counted, not logged."""


@contextmanager
def serve(
    entries: Mapping[Package, Json], tarballs: Mapping[Package, Path], latency_ms: float = 0
) -> Iterator[Registry]:
    with Registry(entries, tarballs, latency_ms) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
