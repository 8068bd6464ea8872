"""A seeded fleet of 10,000 agents, modelled on the real projects."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..context import Context
from ..npm.chosen import chosen_projects
from ..npm.installer import NPM, installing
from ..npm.projects import Package
from ..system import Json
from .model import Outcome, Policy, bound_bits, replay
from .stream import SEED, zipf_weights

COVERAGE, INTERVAL, THRESHOLD = 0.1, 100, 3
COVERAGES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)
INTERVALS = (10, 30, 100, 300, 1000, 3000)
THRESHOLDS = (1, 3, 10, 30)
ALLOW_LISTS = (3, 10, 30, 100, 300, 1000, 3000, 10_000)

# A real package, and which of the versions that are made up for it.
Version = tuple[Package, int]


def agreement(projects: Sequence[Mapping[Package, int]]) -> float:
    """How often a package of one project is at the same version in another that has its name."""
    shared = equal = 0
    for one, other in itertools.permutations(projects, 2):
        names = {package.name for package in other}
        shared += sum(package.name in names for package in one)
        equal += len(one.keys() & other.keys())
    return equal / shared if shared else 1


def vary(
    templates: Sequence[Mapping[Package, int]], count: int, same: float, chance: random.Random
) -> list[frozenset[Version]]:
    """Copies of the templates, any two of which agree on a version with probability `same`.

    Each package's versions follow a Chinese restaurant process: the more copies have a version,
    the likelier the next is to take it.
    """
    novelty = 1 / max(same, 0.01) - 1
    taken: defaultdict[Package, list[int]] = defaultdict(list)

    def version(package: Package) -> Version:
        earlier = taken[package]
        seat = int(chance.random() * (len(earlier) + novelty))
        earlier.append(earlier[seat] if seat < len(earlier) else len(earlier))
        return package, earlier[-1]

    return [frozenset(map(version, sorted(chance.choice(templates)))) for _ in range(count)]


@dataclass
class Fleet:
    """Packages are numbered, which makes sets of them fast."""

    projects: list[frozenset[int]]
    agents: list[frozenset[int]]
    sizes: dict[int, int]
    needed: list[int]

    def base(self, coverage: float) -> frozenset[int]:
        return frozenset().union(*self.projects[: round(coverage * len(self.projects))])

    def run(self, policy: Policy[int]) -> Outcome:
        return replay(self.agents, self.sizes, policy)

    def hit_rate(self, outcome: Outcome, start: int = 0, end: int | None = None) -> float:
        return round(
            100 - 100 * sum(outcome.downloaded[start:end]) / sum(self.needed[start:end]), 2
        )


def make_fleet(templates: Sequence[Mapping[Package, int]], projects: int, agents: int) -> Fleet:
    chance = random.Random(SEED)
    copies = vary(templates, projects, agreement(templates), chance)
    numbers = {version: number for number, version in enumerate(sorted(set().union(*copies)))}
    real = {package: size for template in templates for package, size in template.items()}
    sizes = {number: real[package] for (package, _), number in numbers.items()}
    ranked = [frozenset(numbers[version] for version in copy) for copy in copies]
    stream = chance.choices(ranked, zipf_weights(projects), k=agents)
    needed = [sum(sizes[package] for package in needs) for needs in stream]
    # A base is warmed from projects in this order, which is blind to how popular they are.
    return Fleet(chance.sample(ranked, projects), stream, sizes, needed)


def _signalling(fleet: Fleet, policy: Policy[int]) -> list[list[float]]:
    """The largest bound of any refresh, and the hit rate, for allow-lists of what saves most."""
    uses = Counter(package for needs in fleet.agents for package in needs - policy.base)
    best = sorted(uses, key=lambda package: (-uses[package] * fleet.sizes[package], package))
    points = []
    for length in sorted({min(length, len(best)) for length in ALLOW_LISTS}):
        outcome = fleet.run(replace(policy, allowed=frozenset(best[:length])))
        bits = max(bound_bits(*refresh) for refresh in outcome.refreshes)
        points.append([round(bits, 2), fleet.hit_rate(outcome), length])
    return points


def curves(fleet: Fleet) -> Json:
    """Each curve is a list of points, whose second number is the byte hit rate in percent."""
    warmed = Policy(base=fleet.base(COVERAGE))
    refreshed = replace(
        warmed, interval=INTERVAL, threshold=THRESHOLD, allowed=frozenset(fleet.sizes)
    )
    policies = {"shared": Policy[int](shared=True), "warmed": warmed, "refreshed": refreshed}
    outcomes = {name: fleet.run(policy) for name, policy in policies.items()}
    count = len(fleet.agents)
    ends = [round(count ** (step / 12)) for step in range(3, 13)]

    def rate(policy: Policy[int]) -> float:
        return fleet.hit_rate(fleet.run(policy))

    return {
        "overall": {name: fleet.hit_rate(outcome) for name, outcome in outcomes.items()},
        "last_third": {
            name: fleet.hit_rate(outcome, count - count // 3) for name, outcome in outcomes.items()
        },
        "by_agents": {
            name: [[end, fleet.hit_rate(outcome, end=end)] for end in ends]
            for name, outcome in outcomes.items()
        },
        "by_coverage": {
            name: [[100 * c, rate(replace(policies[name], base=fleet.base(c)))] for c in COVERAGES]
            for name in ("warmed", "refreshed")
        },
        "by_interval": {
            str(k): [[n, rate(replace(refreshed, interval=n, threshold=k))] for n in INTERVALS]
            for k in THRESHOLDS
        },
        "by_bits": {
            str(k): _signalling(fleet, replace(refreshed, threshold=k)) for k in THRESHOLDS
        },
    }


def simulate(context: Context, folder: Path) -> Json:
    real = chosen_projects(context)
    with installing(context, folder, NPM, real) as installer:
        templates = [installer.needs(project) for project in real]
    projects, agents = context.choose((1_000, 10_000), (50, 500))
    return {
        "simulated": True,
        "agents": agents,
        "projects": projects,
        "agreement": round(agreement(templates), 3),
        "coverage": COVERAGE,
        "interval": INTERVAL,
        "threshold": THRESHOLD,
        **curves(make_fleet(templates, projects, agents)),
    }
