"""The hit-rate section as Markdown, and its targets."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from ..channels import leak_of
from ..results import Parts, section
from ..stats import Figure
from ..system import MIB, Json
from ..tables import number, table
from . import PARTS, proxies
from .fleet import AT_ONCE, IN_TURN
from .setups import CARRELFS, FAST, NO_CACHE, PROXY, SHARED, TITLES, WARMED
from .tasks import TASK_TITLES

HEADLINE = f"npm-unlocked/{IN_TURN}/steady"
BYTES, TIME, TIME_WARMED, TIME_FAST, DISK, UNCACHED = RATIOS = (
    "bytes",
    "time",
    "time, warmed",
    "time, fast downloads",
    "disk",
    "time against no cache",
)


@dataclass(frozen=True)
class Fleet:
    """One part: a task, a way of starting agents and a link, under every set-up."""

    name: str
    part: Json

    @property
    def setups(self) -> dict[str, Json]:
        return dict(self.part["setups"])

    @property
    def title(self) -> str:
        task, mode, _ = self.name.split("/")
        count = len(self.setups[NO_CACHE]["seconds"])
        return f"{TASK_TITLES[task]}; {count} {mode.replace('-', ' ')}; {self.part['link']}"

    def title_of(self, setup: str) -> str:
        return proxies.TITLES[self.part["kind"]] if setup == PROXY else TITLES[setup]

    def value(self, setup: str, key: str) -> float:
        found = self.setups[setup]
        if key == "seconds":
            return float(statistics.mean(found["seconds"]))
        return float(found[key] + (found["warming_bytes"] if key == "bytes" else 0))

    def ratio(self, key: str, setup: str, other: str) -> float:
        return self.value(setup, key) / self.value(other, key)

    def cells(self, setup: str) -> list[str]:
        return [
            self.title_of(setup),
            number(self.value(setup, "bytes") / MIB),
            number(self.setups[setup]["requests"]),
            number(self.value(setup, "seconds")),
            *(number(round(self.value(setup, key) / MIB)) for key in ("disk", "memory")),
        ]

    def targets(self) -> Iterator[Figure]:
        yield Figure(BYTES, self.ratio("bytes", CARRELFS, PROXY), "x", 1.02)
        yield Figure(TIME, self.ratio("seconds", CARRELFS, PROXY), "x", 1.15)
        for setup, label in ((WARMED, TIME_WARMED), (FAST, TIME_FAST)):
            if setup in self.setups:
                yield Figure(label, self.ratio("seconds", setup, PROXY), "x", under=1)
        if SHARED in self.setups:
            yield Figure(DISK, self.ratio("disk", CARRELFS, SHARED), "x", 1.1)
        half = 0.5 if self.name.endswith(f"{AT_ONCE}/shared") else None
        yield Figure(UNCACHED, self.ratio("seconds", CARRELFS, NO_CACHE), "x", half)


def fleets(parts: Parts) -> list[Fleet]:
    found = section(parts, "hit-rate")
    return [Fleet(name, found[name]) for name in PARTS if name in found]


def headline_fleet(parts: Parts) -> Fleet | None:
    return next((fleet for fleet in fleets(parts) if fleet.name == HEADLINE), None)


COSTS = ["downloaded, MiB", "requests", "each install, s", "disk, MiB", "memory, MiB"]


def headline(parts: Parts) -> str:
    fleet = headline_fleet(parts)
    if not fleet:
        return ""
    kind = fleet.part["kind"]

    def leak(setup: str) -> str:
        found = leak_of(parts, setup, kind)
        return "not measured" if found is None else number(found)

    rows = ([*fleet.cells(setup), leak(setup)] for setup in fleet.setups)
    return f"{fleet.title}.\n\n{table(['set-up', *COSTS, 'leak, bit/s'], rows)}"


def others(parts: Parts) -> str:
    rows = (
        [fleet.title if index == 0 else "", *fleet.cells(setup)]
        for fleet in fleets(parts)
        for index, setup in enumerate(fleet.setups)
        if fleet.name != HEADLINE
    )
    return table(["fleet", "set-up", *COSTS], rows)


def targets(parts: Parts) -> str:
    """A figure that misses its target is bold."""

    def cells(fleet: Fleet) -> list[str]:
        shown = {
            figure.label: f"**{figure.value:.2f}**"
            if figure.met is False
            else f"{figure.value:.2f}"
            for figure in fleet.targets()
        }
        return [fleet.title, *(shown.get(label, "") for label in RATIOS)]

    return table(["fleet", *RATIOS], map(cells, fleets(parts)))
