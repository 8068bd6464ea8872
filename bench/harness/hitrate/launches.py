"""The time from an agent's launch to the end of its install, with the set-ups taking turns."""

import random
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..context import Context, Part
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, installing
from ..npm.projects import Package, Project
from ..results import Parts, section
from ..stats import Figure, interleave
from ..system import MIB, Json, run
from ..tables import figure_cells, number, table
from .setups import GATEWAY, PREFETCH, PRIVATE, SHARED, TITLES, Launched, Setup, make_setup
from .stream import SEED, make_stream, zipf_weights

SETUPS = (SHARED, PRIVATE, GATEWAY, PREFETCH)
# Latency in milliseconds, and bandwidth in megabits a second.
LINKS = {"loopback": (0, 0), "distant": (30, 100)}
ADDS_EVERY, ADDS, EXTRAS = 5, 2, 6


def choose_additions(
    projects: Mapping[str, Project], agents: Sequence[str], every: int = ADDS_EVERY
) -> list[list[Package]]:
    """For each agent, what it adds: a few popular packages that its lockfile does not name."""
    chance = random.Random(SEED)
    leaves = {
        package
        for project in projects.values()
        for package, entry in project.packages.items()
        if not entry.keys() & {"dependencies", "peerDependencies", "os", "optional"}
    }
    popular = chance.sample(sorted(leaves), min(EXTRAS, len(leaves)))
    additions = []
    for turn, key in enumerate(agents, 1):
        names = {package.name for package in projects[key].packages}
        offered = [package for package in popular if package.name not in names]
        adds = offered and turn % every == 0
        chosen = chance.choices(offered, zipf_weights(len(offered)), k=ADDS) if adds else []
        additions.append(sorted({package.name: package for package in chosen}.values()))
    return additions


def _agent(setup: Setup, project: Project, additions: Sequence[Package]) -> Json:
    checkout, cache = setup.installer.check_out(project), setup.start_agent()
    seconds, traffic = setup.run(checkout, cache, *NPM.install)
    agent = {"seconds": round(seconds, 3), "bytes": traffic.bytes}
    if additions:
        names = [f"{package.name}@{package.version}" for package in additions]
        seconds, traffic = setup.run(checkout, cache, "install", *names)
        agent |= {"added_seconds": round(seconds, 3), "added_bytes": traffic.bytes}
    setup.end_agent(cache)
    run("rm", "-rf", checkout)
    return agent


def stream(link: str, context: Context, folder: Path) -> Json:
    latency_ms, megabits = LINKS[link]
    projects = {project.name: project for project in chosen_projects(context)}
    agents = make_stream(list(projects), context.agents).agents
    additions = choose_additions(projects, agents, context.choose(ADDS_EVERY, len(agents)))
    distant = replace(context, given_program=context.program, latency_ms=latency_ms)
    with installing(distant, folder, NPM, list(projects.values())) as installer:
        installer.registry.megabits = megabits

        def each_agent(name: str) -> Iterator[Json]:
            setup = make_setup(name, installer, keep_views=False)
            for key, added in zip(agents, additions, strict=True):
                yield _agent(setup, projects[key], added)

        turns = interleave({name: each_agent(name).__next__ for name in SETUPS}, len(agents))
    return {"latency_ms": latency_ms, "megabits": megabits, "setups": turns}


def full_pool(context: Context, folder: Path) -> Json:
    """What --prefetch adds to a launch when it has nothing to download."""
    project = max(chosen_projects(context), key=lambda project: len(project.packages))
    with installing(context, folder, NPM, [project]) as installer:
        checkout = installer.check_out(project)
        setups = {n: Launched(installer, n == PREFETCH, False) for n in (GATEWAY, PREFETCH)}
        _, traffic = setups[PREFETCH].launch(checkout, Path("filler"), "true")
        sides = {n: partial(s.launch, checkout, Path("agent"), "true") for n, s in setups.items()}
        samples = interleave(sides, context.rounds(15))
    seconds = {name: [round(s, 4) for s, _ in each] for name, each in samples.items()}
    return {"packages": len(traffic.packages), "seconds": seconds}


PARTS: dict[str, Part] = {link: partial(stream, link) for link in LINKS} | {"full-pool": full_pool}


def _total(agents: Sequence[Json], key: str) -> float:
    return float(sum(agent.get(key, 0) for agent in agents))


def _streams(parts: Parts) -> dict[str, Json]:
    found = section(parts, "launches")
    streams = {}
    for link, (latency_ms, megabits) in LINKS.items():
        if link in found:
            title = f"{latency_ms} ms, {megabits} Mbit/s" if latency_ms else link
            streams[f"{title}; {len(found[link]['setups'][SHARED])} agents"] = found[link]
    return streams


def times(parts: Parts) -> str:
    def cells(setups: Json, name: str) -> list[str]:
        agents = setups[name]
        seconds = _total(agents, "seconds")
        adders = max(1, sum("added_seconds" in agent for agent in agents))
        return [
            f"{seconds / len(agents):.2f}",
            *(f"{seconds / _total(setups[other], 'seconds'):.2f}x" for other in (SHARED, PRIVATE)),
            number(_total(agents, "bytes") / MIB),
            f"{_total(agents, 'added_seconds') / adders:.2f}",
            number(round(_total(agents, "added_bytes") / 1024)),
        ]

    rows = (
        [title, TITLES[name], *cells(part["setups"], name)]
        for title, part in _streams(parts).items()
        for name in SETUPS
    )
    locked = ["mean launch and install, s", "against shared", "against private", "downloads, MiB"]
    return table(["link", "set-up", *locked, "mean addition, s", "additions, KiB"], rows)


def targets(parts: Parts) -> Iterator[Figure]:
    found = section(parts, "launches")
    if setups := found.get("distant", {}).get("setups"):
        ratio = _total(setups[PREFETCH], "seconds") / _total(setups[PRIVATE], "seconds")
        yield Figure("prefetch at 30 ms, against private directories", ratio, "x", at_most=1)
    if pool := found.get("full-pool"):
        medians = {name: statistics.median(each) for name, each in pool["seconds"].items()}
        label = f"what a full pool adds to a launch of {pool['packages']} packages"
        yield Figure(label, 1000 * (medians[PREFETCH] - medians[GATEWAY]), "ms", under=300)


def headline(parts: Parts) -> Iterator[str]:
    if setups := section(parts, "launches").get("distant", {}).get("setups"):
        ours, shared, private = (_total(setups[n], "seconds") for n in (PREFETCH, SHARED, PRIVATE))
        yield (
            f"Launch and `npm ci` with prefetch at 30 ms, {len(setups[SHARED])} agents: "
            f"{ours / shared:.2f}x against the shared directory, "
            f"and {ours / private:.2f}x against private ones."
        )


def target_table(parts: Parts) -> str:
    rows = ([figure.label, *figure_cells(figure)] for figure in targets(parts))
    return table(["figure", "measured", "target", ""], rows)
