"""The hit-rate section: a part for each tool and set-up."""

from functools import partial

from ..context import Part
from ..npm.installer import TOOLS
from .agents import measure
from .setups import TITLES

PARTS: dict[str, Part] = {
    f"{tool.name}/{setup}": partial(measure, tool, setup) for tool in TOOLS for setup in TITLES
}
