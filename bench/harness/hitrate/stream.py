"""Which project each agent installs, and which projects the base is warmed from."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

SEED = 1


@dataclass(frozen=True)
class Stream:
    agents: list[str]
    warmed: list[str]


def zipf_weights(count: int) -> list[float]:
    return [1 / rank for rank in range(1, count + 1)]


def make_stream(projects: Sequence[str], length: int, seed: int = SEED) -> Stream:
    """Every project once, and the other agents by Zipf's law. A random half is warmed from."""
    chance = random.Random(seed)
    ranked = chance.sample(sorted(projects), len(projects))
    repeats = chance.choices(ranked, zipf_weights(len(ranked)), k=max(0, length - len(ranked)))
    agents = chance.sample(ranked[:length] + repeats, length)
    return Stream(agents, sorted(chance.sample(ranked, max(1, len(ranked) // 2))))
