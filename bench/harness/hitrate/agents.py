"""Runs the stream of agents with one tool on one set-up."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..context import Context, fingerprint
from ..npm.chosen import chosen_projects
from ..npm.installer import Tool, installing
from ..npm.projects import Package, Project
from ..npm.registry import Traffic
from ..system import Json, run
from ..usage import unshared_disk_bytes
from .model import Policy, replay
from .setups import PREFETCH, REFRESHED, SHARED, WITH_BASE, Carrelfs, make_setup
from .stream import SEED, Stream, make_stream

Needs = Mapping[str, Mapping[Package, int]]

# Memory is measured at the end, with this many agents still running.
RUNNING = 5


def workload(context: Context) -> str:
    """Results can be compared, or resumed, only if this is the same."""
    keys = [project.key for project in chosen_projects(context)]
    return fingerprint(*keys, str((SEED, context.agents, context.latency_ms, context.quick)))


def _policy(context: Context, name: str, stream: Stream, needs: Needs) -> Policy[Package]:
    interval, threshold = context.choose((5, 3), (2, 1))
    warmed = stream.warmed if name in WITH_BASE else []
    return Policy(
        shared=name in (SHARED, PREFETCH),
        base=frozenset(package for project in warmed for package in needs[project]),
        interval=interval if name == REFRESHED else None,
        threshold=threshold,
        allowed=frozenset(package for packages in needs.values() for package in packages),
    )


def _total(traffic: Iterable[Traffic]) -> Json:
    counts = [(each.requests, each.bytes) for each in traffic]
    return {"requests": sum(n for n, _ in counts), "bytes": sum(n for _, n in counts)}


def _agent(project: str, needs: Mapping[Package, int], seconds: float, traffic: Traffic) -> Json:
    missed = traffic.packages & needs.keys()
    return {
        "project": project,
        "seconds": round(seconds, 3),
        "missed_packages": len(missed),
        "missed_bytes": sum(needs[package] for package in missed),
        **_total([traffic]),
    }


def _projects(projects: Sequence[Project], stream: Stream, needs: Needs) -> Json:
    return {
        project.name: {
            "warmed": project.name in stream.warmed,
            "packages": len(needs[project.name]),
            "bytes": sum(needs[project.name].values()),
        }
        for project in projects
    }


def measure(tool: Tool, name: str, context: Context, folder: Path) -> Json:
    projects = {project.name: project for project in chosen_projects(context)}
    stream = make_stream(list(projects), context.agents)
    with installing(context, folder, tool, list(projects.values())) as installer:
        needs = {key: installer.needs(project) for key, project in projects.items()}
        policy = _policy(context, name, stream, needs)
        allow_list = folder / "allowed.txt"
        allow_list.write_text("".join(f"pkg:npm/{p.name}@{p.version}\n" for p in policy.allowed))

        setup = make_setup(name, installer)
        warming = setup.warm([projects[key] for key in stream.warmed]) if policy.base else []
        agents, refreshes, running = [], [], []
        for index, key in enumerate(stream.agents):
            due = policy.interval and index > 0 and index % policy.interval == 0
            if due and isinstance(setup, Carrelfs):
                suggested, traffic = setup.refresh(allow_list, policy.threshold)
                warming.append(traffic)
                counts = {"after_agents": index, "listed": len(suggested["packages"])}
                refreshes.append(counts | {k: suggested[k] for k in ("candidates", "bound_bits")})
            checkout, cache = installer.check_out(projects[key]), setup.start_agent()
            agent = _agent(key, needs[key], *setup.run(checkout, cache, *tool.install))
            agents.append(agent | {"project_disk": unshared_disk_bytes(checkout)})
            run("rm", "-rf", checkout)
            if index < len(stream.agents) - RUNNING:
                setup.end_agent(cache)
            else:
                running.append(cache)
        memory = setup.memory(running) | {"agents": len(running)}
        for cache in running:
            setup.end_agent(cache)
        versions = installer.versions()

    sizes = {package: size for packages in needs.values() for package, size in packages.items()}
    simulated = replay((frozenset(needs[key]) for key in stream.agents), sizes, policy)
    return {
        "workload": workload(context),
        "versions": versions,
        "latency_ms": context.latency_ms,
        "interval": policy.interval,
        "threshold": policy.threshold,
        "projects": _projects(list(projects.values()), stream, needs),
        "warming": _total(warming),
        "refreshes": refreshes,
        "agents": agents,
        "simulated_missed_bytes": simulated.downloaded,
        "cache_disk": setup.disk(),
        "memory": memory,
    }
