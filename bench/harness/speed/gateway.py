"""What a gateway costs: in an install, in a launch, and in memory."""

import os
import statistics
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..context import Context
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, installing
from ..product import Store
from ..stats import Figure, against, interleave, row
from ..system import MIB, BenchError, Json, Word, flush, new_folder, run, timed
from ..usage import peak_bytes

GATEWAY, STRAIGHT = "--network packages", "--network host"


def _timed_run(store: Store, side: str, cwd: Path, env: dict[str, str], *command: str) -> float:
    """Times the whole of `carrelfs run` in a new view."""
    principal = store.new_point().name
    passed = [word for name in env if name.startswith("npm_") for word in ("--env", name)]
    words: tuple[Word, ...] = (
        store.program,
        "run",
        principal,
        *side.split(),
        *passed,
        "--",
        *command,
    )
    seconds = timed(*words, cwd=cwd, env=store.environment(env))
    store.run("view", "rm", principal)
    return seconds


def install(latency_ms: float, context: Context, folder: Path) -> Json:
    project = max(chosen_projects(context), key=lambda project: len(project.packages))
    with installing(replace(context, latency_ms=latency_ms), folder, NPM, [project]) as installer:
        needed = len(installer.needs(project))

        def measure(side: str) -> float:
            # A new store, so that neither side finds its content already deduplicated.
            store, checkout = context.store(folder), installer.check_out(project)
            store.run("key", "export")
            flush(checkout)
            installer.registry.take_traffic()
            seconds = _timed_run(store, side, checkout, installer.environment(), "npm", "ci")
            if len(installer.registry.take_traffic().packages) != needed:
                raise BenchError(f"`npm ci` with {side} did not download {needed} packages")
            run("rm", "-rf", checkout, store.folder)
            return seconds

        sides = {"carrelfs": partial(measure, GATEWAY), STRAIGHT: partial(measure, STRAIGHT)}
        samples = interleave(sides, context.rounds(5))
    title = f"cold `npm ci` through a gateway at {latency_ms:g} ms, {needed} packages"
    return {"rows": [row(title, samples, against(samples, STRAIGHT, 1.1))]}


def launch(context: Context, folder: Path) -> Json:
    store, work = context.store(folder), new_folder(folder, "work")
    env = {"PATH": os.environ["PATH"], "HOME": str(work)}
    store.run("key", "export")
    sides = {s: partial(_timed_run, store, s, work, env, "true") for s in (GATEWAY, STRAIGHT)}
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


def _gateway_peak(store: Store, work: Path, url: str, mebibytes: int) -> float:
    """The peak resident MiB of the front and the fetcher together, after one download."""
    script = f"curl -sf {url}big/-/big-{mebibytes}.0.0.tgz | wc -c; cat"
    words = [str(store.program), "run", store.new_point().name, *GATEWAY.split(), "--rm"]
    env = {"PATH": os.environ["PATH"], "HOME": str(work), "npm_config_registry": url}
    with subprocess.Popen(
        [*words, "--", "sh", "-c", script],
        cwd=work,
        env=store.environment(env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as sandbox:
        if not sandbox.stdout or sandbox.stdout.readline().strip() != b"%d" % (mebibytes * MIB):
            raise BenchError(f"a download of {mebibytes} MiB did not arrive whole")
        children = run("pgrep", "-P", sandbox.pid, "-f", "^carrelfs-(front|fetcher)$").split()
        peaks = [peak_bytes(int(pid)) for pid in children]
    if len(peaks) != 2:
        raise BenchError("the gateway's two processes were not found")
    return sum(peaks) / MIB


def memory(context: Context, folder: Path) -> Json:
    store, work = context.store(folder), new_folder(folder, "work")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Zeros) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            sizes = (2, context.choose(2048, 20))
            peaks = {f"{size} MiB": [_gateway_peak(store, work, url, size)] for size in sizes}
        finally:
            server.shutdown()
    (small,), (large,) = peaks.values()
    figure = Figure("larger against smaller", large / small, "x", at_most=1.1)
    return {"rows": [row("a gateway's peak memory for one download", peaks, figure, unit="MiB")]}
