"""The hit-rate section and the simulation as Markdown."""

from collections import Counter
from collections.abc import Callable, Sequence

from ..results import Parts, section
from ..system import MIB, Json
from ..tables import figure_cells, number, table
from .setups import REFRESHED, TITLES
from .summary import Run, runs, targets


def _mib(count: int) -> str:
    return number(count / MIB)


def _rates(run: Run, agents: Sequence[Json]) -> str:
    if not agents:
        return "no agent"
    return f"{run.hit_rate(agents):.1f} / {run.hit_rate(agents, 'packages'):.1f}"


def _by_setup(parts: Parts, header: Sequence[str], cells: Callable[[str, Run], list[str]]) -> str:
    rows = (
        [tool, TITLES[name], *cells(name, run)]
        for tool, setups in runs(parts).items()
        for name, run in setups.items()
    )
    return table(["tool", "set-up", *header], rows)


def hit_rates(parts: Parts) -> str:
    def cells(_: str, run: Run) -> list[str]:
        groups = (run.agents, run.on_projects(True), run.on_projects(False), run.last_third)
        downloaded, warming = run.total("bytes"), run.part["warming"]["bytes"]
        return [
            *(_rates(run, agents) for agents in groups),
            *(_mib(count) for count in (downloaded, warming, downloaded + warming)),
            number(run.total("requests") + run.part["warming"]["requests"]),
        ]

    rates = ["all agents", "warmed projects", "unseen projects", "last third"]
    header = [*rates, "agents, MiB", "warming, MiB", "both, MiB", "requests"]
    lead = "Hit rates are in percent, by byte / by package. The last four columns are downloads."
    return f"{lead}\n\n{_by_setup(parts, header, cells)}"


def open_channels(parts: Parts, setup: str) -> str:
    part = section(parts, "channels").get("carrelfs" if setup.startswith("carrelfs") else setup)
    if not part:
        return "not measured"
    verdicts = Counter(channel["verdict"] for channel in part["drill"]["channels"])
    return f"{verdicts['carried']} of {verdicts['carried'] + verdicts['not_carried']}"


def costs(parts: Parts) -> str:
    def cells(name: str, run: Run) -> list[str]:
        memory = run.part["memory"]
        return [
            *(_mib(size) for size in (run.part["cache_disk"], run.total("project_disk"))),
            *(_mib(memory[key]) if key in memory else "-" for key in ("page_cache", "processes")),
            open_channels(parts, name),
        ]

    disk = ["cache disk, MiB", "projects' disk, MiB"]
    memory = ["page cache, MiB", "processes, MiB"]
    return _by_setup(parts, [*disk, *memory, "cache channels open"], cells)


def hit_targets(parts: Parts) -> str:
    rows = (
        [tool, figure.label, *figure_cells(figure)]
        for tool, setups in runs(parts).items()
        for figure in targets(setups)
    )
    return table(["tool", "figure", "measured", "target", ""], rows)


def refreshes(parts: Parts) -> str:
    rows = (
        [tool, *(number(each[k]) for k in ("after_agents", "candidates", "listed", "bound_bits"))]
        for tool, setups in runs(parts).items()
        if REFRESHED in setups
        for each in setups[REFRESHED].part["refreshes"]
    )
    return table(["tool", "after agent", "allowed, not in the base", "listed", "bound, bits"], rows)


def projects(parts: Parts) -> str:
    by_tool = [next(iter(setups.values())) for setups in runs(parts).values()]
    if not by_tool:
        return ""
    run = by_tool[0]
    turns: dict[str, list[str]] = {name: [] for name in run.part["projects"]}
    for turn, agent in enumerate(run.agents, 1):
        turns[agent["project"]].append(str(turn))
    rows = (
        [
            name,
            number(project["packages"]),
            _mib(project["bytes"]),
            "warmed" if project["warmed"] else "unseen",
            ", ".join(turns[name]),
        ]
        for name, project in run.part["projects"].items()
    )
    versions = {f"{k} {v}": None for each in by_tool for k, v in each.part["versions"].items()}
    listing = table(["project", "tarballs", "MiB", "base", "installed by agents"], rows)
    return f"{listing}\n\n{', '.join(versions)}. Added latency: {run.part['latency_ms']} ms."


def model_check(parts: Parts) -> str:
    errors = [run.simulation_error for setups in runs(parts).values() for run in setups.values()]
    if not errors:
        return ""
    return (
        f"Given the real stream, the model has every agent's missed bytes exactly right in "
        f"{errors.count(0)} of {len(errors)} real runs. Its largest error for one agent is "
        f"{max(errors):,} bytes."
    )


def simulation(parts: Parts) -> str:
    fleet = parts.get("simulation:fleet")
    if not fleet:
        return ""
    titles = {
        "shared": "one shared directory",
        "warmed": f"a base warmed from {fleet['coverage']:.0%} of the projects",
        "refreshed": f"the same, refreshed every {fleet['interval']} agents "
        f"with a threshold of {fleet['threshold']}",
    }
    rows = (
        [title, f"{fleet['overall'][name]:.1f}%", f"{fleet['last_third'][name]:.1f}%"]
        for name, title in titles.items()
    )
    lead = (
        f"**Simulated:** {fleet['agents']:,} agents on {fleet['projects']:,} projects. "
        f"Two copies of a real project agree on {fleet['agreement']:.0%} of their versions."
    )
    return f"{lead}\n\n{table(['set-up', 'byte hit rate', 'over the last third'], rows)}"
