"""Interleaved rounds, medians and targets."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

from .system import Json

T = TypeVar("T")


def interleave(sides: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs every side once a round, each round starting one side later than the last."""
    names = list(sides)
    samples: dict[str, list[T]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(sides[name]())
    return samples


@dataclass(frozen=True)
class Figure:
    """A measured value, with its target if it has one."""

    label: str
    value: float
    unit: str
    at_most: float | None = None
    under: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.value <= self.at_most
        if self.under is not None:
            return self.value < self.under
        if self.at_least is not None:
            return self.value >= self.at_least
        return None

    def to_json(self) -> Json:
        return {key: value for key, value in asdict(self).items() if value is not None}


def ratio_of_medians(samples: Sequence[float], others: Sequence[float]) -> float:
    return statistics.median(samples) / statistics.median(others)


def against(
    samples: Mapping[str, Sequence[float]],
    other: str,
    at_most: float | None = None,
    under: float | None = None,
) -> Figure:
    """carrelfs's time over another side's."""
    value = ratio_of_medians(samples["carrelfs"], samples[other])
    return Figure(f"against {other}", value, "x", at_most, under)


def row(
    title: str, samples: Mapping[str, Sequence[float]], *figures: Figure, unit: str = "s"
) -> Json:
    """One line of the speed table."""
    return {
        "title": title,
        "unit": unit,
        "samples": {side: [round(v, 6) for v in values] for side, values in samples.items()},
        "figures": [figure.to_json() for figure in figures],
    }
