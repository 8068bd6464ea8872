"""What agents would download, worked out from sets of packages alone."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

P = TypeVar("P", bound=Hashable)


@dataclass(frozen=True)
class Policy(Generic[P]):
    """The default is a private cache for each agent."""

    shared: bool = False
    base: frozenset[P] = frozenset()
    # After every `interval` agents, the base gains what `threshold` agents have downloaded, of the
    # packages in `allowed`.
    interval: int | None = None
    threshold: int = 3
    allowed: frozenset[P] = frozenset()


@dataclass
class Outcome:
    downloaded: list[int] = field(default_factory=list)
    # For each refresh: the packages that could have been listed, and how many were.
    refreshes: list[tuple[int, int]] = field(default_factory=list)


def bound_bits(candidates: int, listed: int) -> float:
    """The most that a choice of up to `listed` packages out of `candidates` can say."""
    choices = ways = 1
    for size in range(1, listed + 1):
        ways = ways * (candidates - size + 1) // size
        choices += ways
    return math.log2(choices)


def replay(agents: Iterable[frozenset[P]], sizes: Mapping[P, int], policy: Policy[P]) -> Outcome:
    """`agents` is the packages that each needs, in turn."""
    outcome = Outcome()
    present = set(policy.base)
    candidates = len(policy.allowed - present)
    downloads: Counter[P] = Counter()
    listed: set[P] = set()
    for index, needs in enumerate(agents):
        if policy.interval and index > 0 and index % policy.interval == 0:
            outcome.refreshes.append((candidates, len(listed)))
            candidates -= len(listed)
            present |= listed
            listed.clear()
        missing = needs - present
        outcome.downloaded.append(sum(map(sizes.__getitem__, missing)))
        if policy.shared:
            present |= missing
        for package in missing & policy.allowed:
            downloads[package] += 1
            if downloads[package] == policy.threshold:
                listed.add(package)
    return outcome
