"""What a gateway costs: in a launch, and in memory."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..context import Context
from ..product import Store
from ..stats import Figure, interleave, row
from ..system import MIB, BenchError, Json, new_folder, timed
from ..usage import descendants_named, peak_bytes, private_bytes

GATEWAY, STRAIGHT = "--network packages", "--network host"
PROCESSES = ("carrelfs-front", "carrelfs-fetche", "carrelfs-broker")  # As the kernel cuts them.


def _timed_run(store: Store, side: str, cwd: Path, env: dict[str, str]) -> float:
    """Times the whole of `carrelfs run` in a new view."""
    principal = store.new_point().name
    words = ("run", principal, *side.split(), "--", "true")
    seconds = timed(store.program, *words, cwd=cwd, env=store.environment(env))
    store.run("view", "rm", principal)
    return seconds


def launch(context: Context, folder: Path) -> Json:
    store, work = context.store(folder), new_folder(folder, "work")
    env = {"PATH": os.environ["PATH"], "HOME": str(work)}
    store.run("key", "export")
    sides = {s: partial(_timed_run, store, s, work, env) for s in (GATEWAY, STRAIGHT)}
    samples = interleave(sides, context.rounds(41))
    added = statistics.median(samples[GATEWAY]) - statistics.median(samples[STRAIGHT])
    figure = Figure("added by the gateway", 1000 * added, "ms", under=30)
    return {"rows": [row("`run -- true`", samples, figure)]}


class _Zeros(BaseHTTPRequestHandler):
    """Answers /big/-/big-N.0.0.tgz with N MiB."""

    def do_GET(self) -> None:
        count = int(self.path.rpartition("-")[2].partition(".")[0])
        self.send_response(200)
        self.send_header("Content-Length", str(count * MIB))
        self.end_headers()
        block = bytes(MIB)
        for _ in range(count):
            self.wfile.write(block)

    def log_message(self, *_: Any) -> None:
        """Nothing is logged."""


@contextmanager
def _after(store: Store, work: Path, url: str, script: str) -> Iterator[bytes]:
    """Gives a script's first line, while its sandbox waits."""
    words = [str(store.program), "run", store.new_point().name, *GATEWAY.split(), "--rm"]
    env = {"PATH": os.environ["PATH"], "HOME": str(work), "npm_config_registry": url}
    with subprocess.Popen(
        [*words, "--", "sh", "-c", f"{script}; cat"],
        cwd=work,
        env=store.environment(env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as sandbox:
        yield sandbox.stdout.readline().strip() if sandbox.stdout else b""


def _gateway() -> list[int]:
    found = [pid for name in PROCESSES for pid in descendants_named(name)]
    if len(found) != len(PROCESSES):
        raise BenchError("the gateway's processes were not found")
    return found


def _peaks(store: Store, work: Path, url: str, mebibytes: int) -> list[float]:
    """The peak resident MiB of each of the gateway's processes, after one download."""
    with _after(store, work, url, f"curl -sf {url}big/-/big-{mebibytes}.0.0.tgz | wc -c") as line:
        if line != b"%d" % (mebibytes * MIB):
            raise BenchError(f"a download of {mebibytes} MiB did not arrive whole")
        return [peak_bytes(pid) / MIB for pid in _gateway()]


def _idle(store: Store, work: Path, url: str, count: int) -> float:
    """The private MiB of all that carrelfs runs for a sandbox. With only one, the libraries that
    all sandboxes share would count as its own."""
    with ExitStack() as sandboxes:
        for _ in range(count):
            sandboxes.enter_context(_after(store, new_folder(work, "own"), url, "echo"))
        time.sleep(1)
        total = sum(map(private_bytes, descendants_named("carrelfs")))
    return total / MIB / count


def memory(context: Context, folder: Path) -> Json:
    store, work = context.store(folder), new_folder(folder, "work")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Zeros) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            sizes = (2, context.choose(2048, 20))
            peaks = {f"{size:,} MiB": _peaks(store, work, url, size) for size in sizes}
        finally:
            server.shutdown()
    idle = _idle(store, work, url, context.choose(8, 1))
    (_, small), (size, large) = peaks.items()
    return {
        "rows": [
            row(
                f"a gateway's peak memory for a download of {size}",
                peaks,
                Figure("resident, in its largest process", max(large), "MiB", at_most=11),
                Figure("against one of 2 MiB", sum(large) / sum(small), "x", at_most=1.1),
                unit="MiB",
            ),
            row(
                "an idle sandbox",
                {"carrelfs": [idle]},
                Figure("private memory", idle, "MiB", at_most=10),
                unit="MiB",
            ),
        ]
    }
