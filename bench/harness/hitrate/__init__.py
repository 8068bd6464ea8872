"""The hit-rate section: a part for each kind of task, way of starting agents, and link."""

from functools import partial

from ..context import Part
from ..npm.registry import LINKS
from .fleet import AT_ONCE, IN_TURN, measure


def _agents(mode: str, link: str) -> int:
    """The bytes depend on the number of agents and not on the link, so one link has them all."""
    return 16 if mode == AT_ONCE else 30 if link == "steady" else 8


# npm takes several times as long as pnpm, so it has only two fleets.
FLEETS = {
    ("npm-unlocked", IN_TURN, "steady"): 8,
    ("npm", AT_ONCE, "shared"): 16,
    **{
        (task, mode, link): _agents(mode, link)
        for task in ("pnpm-unlocked", "pnpm", "apt")
        for mode in (IN_TURN, AT_ONCE)
        for link in LINKS
    },
}
PARTS: dict[str, Part] = {
    "/".join(fleet): partial(measure, *fleet, count) for fleet, count in FLEETS.items()
}
