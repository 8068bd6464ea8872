"""What the questions about packages cost on a host that has had very many principals."""

import base64
import hashlib
import json
import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..context import Context
from ..product import Store
from ..stats import Figure, interleave, ratio_of_medians, row
from ..system import KIB, BenchError, Json, Word, flush, scratch, timed

PACKAGES_EACH = 10
MOUNTED_PRINCIPALS = 5
# The slowest package to ask about is one that every principal got.
POPULAR = "pkg:npm/package-0@1.0.0"
COMMANDS = {
    "stats": ("stats",),
    "trace PURL": ("trace", POPULAR),
    "revoke --dry-run": ("revoke", "--dry-run", POPULAR),
}


def _add_package(tree: Path, number: int) -> Path:
    """Writes a package as npm caches it, and gives the path of its tarball in the tree."""

    def put(folder: str, digest: str, content: bytes) -> Path:
        path = Path("npm/_cacache", folder, digest[:2], digest[2:4], digest[4:])
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_bytes(content)
        return path

    name = f"package-{number}"
    tarball = random.Random(number).randbytes(KIB)
    digest = hashlib.sha512(tarball)
    key = f"make-fetch-happen:request-cache:https://registry.test/{name}/-/{name}-1.0.0.tgz"
    integrity = f"sha512-{base64.b64encode(digest.digest()).decode()}"
    entry = json.dumps({"key": key, "integrity": integrity, "size": len(tarball)})
    line = f"\n{hashlib.sha1(entry.encode()).hexdigest()}\t{entry}"
    put("index-v5", hashlib.sha256(key.encode()).hexdigest(), line.encode())
    return put("content-v2/sha512", digest.hexdigest(), tarball)


def _add_past_principal(store: Store, number: int, packages: int) -> None:
    """Writes the package log that a `run --rm` behind a gateway leaves."""
    chance = random.Random(number)
    mount: Json = {"time": time.time_ns(), "base_name": "current"}
    chosen = [0, *chance.sample(range(1, 2 * packages), PACKAGES_EACH - 1)]
    uses: Iterator[Json] = (
        {
            "purl": f"pkg:npm/package-{each}@1.0.0",
            "size": KIB,
            "from": "base" if each < packages else "upstream",
        }
        for each in chosen
    )
    lines = "".join(json.dumps(line) + "\n" for line in [mount, *(mount | use for use in uses)])
    (store.path / "packages/logs" / f"past-{number}").write_text(lines)
    (store.path / "packages/pending" / f"past-{number}").touch()


def _busy_host(context: Context, folder: Path, principals: int, packages: int) -> Store:
    store = context.store(folder)
    with scratch(folder, "tree") as tree:
        tarballs = [_add_package(tree, number) for number in range(packages)]
        store.run("base", "import", tree)
    for _ in range(MOUNTED_PRINCIPALS):
        with store.new_view() as point:
            (point / tarballs[0]).read_bytes()
        store.run("view", "rm", point.name)
    for number in range(principals - MOUNTED_PRINCIPALS):
        _add_past_principal(store, number, packages)
    return store


def questions(context: Context, folder: Path) -> Json:
    most_principals, most_packages = context.choose((100_000, 20_000), (200, 100))
    stores: dict[str, Store] = {}
    indexing: dict[str, list[float]] = {}
    for share in (10, 1):
        principals, packages = most_principals // share, most_packages // share
        side = f"{principals:,} principals, {packages:,} packages"
        store = stores[side] = _busy_host(context, folder, principals, packages)
        indexing[side] = [timed(store.program, "stats", env=store.environment())]
        if len(store.report("trace", POPULAR)["readers"]) != principals:
            raise BenchError(f"trace does not list all {principals:,} principals")
    flush(folder)

    def measure(store: Store, words: tuple[str, ...]) -> tuple[float, int]:
        """The seconds and the peak memory."""
        peak = store.folder / "peak"
        command: tuple[Word, ...] = ("time", "-f", "%M", "-o", peak, store.program, *words)
        return timed(*command, env=store.environment()), int(peak.read_text()) * KIB

    rows = []
    largest = list(stores)[-1]
    for title, words in COMMANDS.items():
        sides = {side: partial(measure, store, words) for side, store in stores.items()}
        rounds = interleave(sides, context.rounds(5))
        seconds = {side: [cost[0] for cost in costs] for side, costs in rounds.items()}
        memory = {side: [float(cost[1]) for cost in costs] for side, costs in rounds.items()}
        figures = (
            Figure(f"at {largest}", statistics.median(seconds[largest]), "s", at_most=2),
            *(
                Figure(label, ratio_of_medians(*reversed(costs.values())), "x", at_most=12)
                for label, costs in (
                    ("time, against a tenth of both", seconds),
                    ("peak memory, against a tenth of both", memory),
                )
            ),
        )
        rows.append({**row(f"`{title}`", seconds, *figures), "bytes": memory})
    from_nothing = Figure(f"at {largest}", indexing[largest][0], "s")
    return {"rows": [*rows, row("making the package index from nothing", indexing, from_nothing)]}
