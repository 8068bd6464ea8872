"""The hit-rate section's figures, from what each agent did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..npm.installer import TOOLS
from ..results import Parts, section
from ..stats import Figure
from ..system import BenchError, Json
from .setups import PREFETCH, REFRESHED, SHARED, TITLES, WARMED


@dataclass(frozen=True)
class Run:
    """One tool on one set-up."""

    part: Json

    @property
    def agents(self) -> list[Json]:
        return list(self.part["agents"])

    @property
    def last_third(self) -> list[Json]:
        return self.agents[-max(1, len(self.agents) // 3) :]

    def on_projects(self, warmed: bool) -> list[Json]:
        return [a for a in self.agents if self.part["projects"][a["project"]]["warmed"] == warmed]

    def needed(self, agents: Sequence[Json], unit: str = "bytes") -> int:
        return sum(self.part["projects"][agent["project"]][unit] for agent in agents)

    def total(self, key: str) -> int:
        return sum(agent[key] for agent in self.agents)

    def hit_rate(self, agents: Sequence[Json], unit: str = "bytes") -> float:
        missed: int = sum(agent[f"missed_{unit}"] for agent in agents)
        return 100 - 100 * missed / self.needed(agents, unit)

    @property
    def downloaded(self) -> int:
        """By agents, prefetch and warming together."""
        return self.total("bytes") + int(self.part["warming"]["bytes"])

    @property
    def simulation_error(self) -> int:
        """The most bytes by which the model is wrong about any agent."""
        pairs = zip(self.agents, self.part["simulated_missed_bytes"], strict=True)
        return int(max(abs(agent["missed_bytes"] - simulated) for agent, simulated in pairs))


def runs(parts: Parts) -> dict[str, dict[str, Run]]:
    """By tool, then by set-up."""
    found = section(parts, "hit-rate")
    if len({part["workload"] for part in found.values()}) > 1:
        raise BenchError(
            "the hit-rate results are of different projects, agents or latencies: "
            "--only hit-rate --resume measures the others again, and --output keeps runs apart"
        )
    by_tool = {
        tool.name: {s: Run(found[key]) for s in TITLES if (key := f"{tool.name}/{s}") in found}
        for tool in TOOLS
    }
    return {tool: setups for tool, setups in by_tool.items() if setups}


def targets(setups: dict[str, Run]) -> Iterator[Figure]:
    shared, warmed, refreshed = (setups.get(name) for name in (SHARED, WARMED, REFRESHED))
    if warmed and (agents := warmed.on_projects(warmed=True)):
        yield Figure(
            "byte hit rate on warmed lockfiles", warmed.hit_rate(agents), "%", at_least=100
        )
    if shared and refreshed:
        gap = shared.hit_rate(shared.last_third) - refreshed.hit_rate(refreshed.last_third)
        label = "refreshed, behind the shared directory over the last third"
        yield Figure(label, gap, "points", at_most=5)
    if shared and PREFETCH in setups:
        ratio = setups[PREFETCH].downloaded / shared.downloaded
        yield Figure(
            "downloads with prefetch, against the shared directory's", ratio, "x", at_most=1.02
        )
    for name, run in setups.items():
        if shared and name.startswith("carrelfs"):
            ratio = run.part["cache_disk"] / shared.part["cache_disk"]
            label = f"cache disk against the shared directory's: {TITLES[name]}"
            yield Figure(label, ratio, "x", at_most=1.2)
