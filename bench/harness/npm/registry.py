"""An npm registry on loopback that counts what it serves, and can act as a slow link."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..system import Json
from .projects import Package

# What a lockfile entry repeats from the registry's listing.
LISTED = (
    *("dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta"),
    *("bundleDependencies", "bin", "engines", "os", "cpu", "libc", "hasInstallScript"),
)


@dataclass
class Traffic:
    """`bytes` is of all bodies, listings and repeats too. `packages` has each tarball once."""

    requests: int = 0
    bytes: int = 0
    packages: set[Package] = field(default_factory=set)


class Registry(ThreadingHTTPServer):
    """Lists `entries`, and serves those of them that have a file in `tarballs`."""

    request_queue_size = 256

    def __init__(
        self, entries: Mapping[Package, Json], tarballs: Mapping[Package, Path], latency_ms: float
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency_ms = latency_ms
        self.megabits = 0.0  # A second, for all connections together; 0 is no limit.
        self._link_free_at = 0.0
        self._tarballs = {package.tarball: (package, path) for package, path in tarballs.items()}
        self._listings: dict[str, Json] = {}
        for package, entry in sorted(entries.items()):
            listing = self._listings.setdefault(
                f"/{package.name}", {"name": package.name, "versions": {}}
            )
            listing["dist-tags"] = {"latest": package.version}
            listing["versions"][package.version] = {
                "name": package.name,
                "version": package.version,
                "dist": {"tarball": self.url + package.tarball, "integrity": entry["integrity"]},
                **{key: entry[key] for key in LISTED if key in entry},
            }
        self._lock = threading.Lock()
        self._traffic = Traffic()

    def answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        """Counts before the reply is sent, so the count is whole once a client has exited."""
        package = None
        if path in self._tarballs:
            package, file = self._tarballs[path]
            reply = HTTPStatus.OK, "application/octet-stream", file.read_bytes()
        elif path in self._listings:
            reply = HTTPStatus.OK, "application/json", json.dumps(self._listings[path]).encode()
        else:
            reply = HTTPStatus.NOT_FOUND, "application/json", b""
        with self._lock:
            self._traffic.requests += 1
            self._traffic.bytes += len(reply[2])
            if package:
                self._traffic.packages.add(package)
        return reply

    def delay(self, size: int) -> float:
        """The seconds until a reply would have arrived. Replies take turns on one link."""
        now = time.monotonic()
        with self._lock:
            start = max(now + self.latency_ms / 1000, self._link_free_at)
            self._link_free_at = start + (8 * size / (1e6 * self.megabits) if self.megabits else 0)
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
        status, content_type, body = self.server.answer(unquote(urlsplit(self.path).path))
        time.sleep(self.server.delay(len(body)))
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "public, max-age=300")
        self.end_headers()
        self.wfile.write(body)

    def do_HEAD(self) -> None:
        """Prefetch asks whether the registry is up."""
        status, _, _ = self.server.answer("")
        time.sleep(self.server.delay(0))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Requests are counted, not logged."""


@contextmanager
def serve(
    entries: Mapping[Package, Json], tarballs: Mapping[Package, Path], latency_ms: float = 0
) -> Iterator[Registry]:
    with Registry(entries, tarballs, latency_ms) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
