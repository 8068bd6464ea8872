"""Pulling a base from an OCI registry, against `curl | tar` from the same registry."""

import hashlib
import http.client
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ..context import Context, Files
from ..stats import against, interleave, row
from ..system import KIB, BenchError, Json, flush, new_folder, run, timed

BASELINE = "curl | tar"


@contextmanager
def _oci_registry(folder: Path) -> Iterator[str]:
    """Gives the address of a new registry on loopback."""
    config, log = folder / "registry.yml", folder / "registry.log"
    settings = {
        "version": "0.1",
        "log": {"level": "info", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "http": {"addr": "127.0.0.1:0"},
    }
    config.write_text(json.dumps(settings))
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["docker-registry", "serve", config], stdout=output, stderr=output
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while not (match := re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"docker-registry did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield match[1]
        finally:
            server.terminate()


def _upload(address: str, archive: Path) -> str:
    """Gives the URL of the archive as a blob."""
    content = archive.read_bytes()
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v2/archive/blobs/uploads/")
        response = connection.getresponse()
        response.read()
        place = urlsplit(response.headers["Location"])
        connection.request("PUT", f"{place.path}?{place.query}&digest={digest}", content)
        if (status := connection.getresponse().status) != http.client.CREATED:
            raise BenchError(f"docker-registry answered {status} to an upload")
    return f"http://{address}/v2/archive/blobs/{digest}"


def pull(context: Context, folder: Path) -> Json:
    files = Files(context.choose(100_000, 500), 2 * KIB)
    tree = context.tree(files)
    publisher = context.store(folder)
    publisher.run("base", "import", tree)
    key, archive = folder / "publisher.pem", folder / "tree.tar.zst"
    key.write_text(publisher.run("key", "export"))
    run("tar", "--zstd", "--sort=name", "-cf", archive, "-C", tree, ".")

    with _oci_registry(folder) as address:
        reference = f"{address}/base:latest"
        publisher.run("base", "push", reference, "--plain-http")
        url = _upload(address, archive)

        def with_carrelfs() -> float:
            store = context.store(folder)
            store.run("key", "trust", key)
            flush(folder)
            command = (store.program, "base", "pull", reference, "--plain-http")
            seconds = timed(*command, env=store.environment())
            with store.new_view() as point:
                context.probe("read", point, Files(100, files.size))
            return seconds

        def with_tar() -> float:
            target = new_folder(folder, "unpacked")
            flush(folder)
            pipeline = 'set -o pipefail; curl -fsS --noproxy "*" "$0" | tar --zstd -xf -'
            return timed("bash", "-c", pipeline, url, cwd=target)

        samples = interleave({"carrelfs": with_carrelfs, BASELINE: with_tar}, context.rounds(3))
    title = f"pulling a base of {files.count:,} 2 KiB files"
    return {"rows": [row(title, samples, against(samples, BASELINE, 2))]}
