"""Numbers and tables as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence

from .stats import Figure
from .system import Json


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there is no row."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    lines = [line(cells) for cells in rows]
    return "\n".join([line(header), "|" + "---|" * len(header), *lines]) if lines else ""


def number(value: float) -> str:
    """Three significant digits, and never fewer than the whole part has."""
    if isinstance(value, int) or value == 0:
        return f"{value:,.0f}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def _with_unit(text: str, unit: str) -> str:
    return text + {"x": "x", "%": "%", "": ""}.get(unit, f" {unit}")


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return _with_unit(number(value), unit)


def figure_cells(figure: Figure) -> list[str]:
    """What was measured, the target and the verdict."""
    limits = {"at most": figure.at_most, "under": figure.under, "at least": figure.at_least}
    targets = [
        _with_unit(f"{words} {limit:g}", figure.unit)
        for words, limit in limits.items()
        if limit is not None
    ]
    verdict = {True: "met", False: "**missed**", None: ""}[figure.met]
    return [amount(figure.value, figure.unit), "".join(targets) or "none", verdict]


def speed_targets(rows: Iterable[Json]) -> str:
    lines = (
        [row["title"] if index == 0 else "", figure["label"], *figure_cells(Figure(**figure))]
        for row in rows
        for index, figure in enumerate(row["figures"])
    )
    return table(["work", "figure", "measured", "target", ""], lines)


def speed_samples(rows: Iterable[Json]) -> str:
    lines = (
        [
            row["title"] if index == 0 else "",
            side,
            *(
                amount(v, row["unit"])
                for v in (statistics.median(values), min(values), max(values))
            ),
            str(len(values)),
        ]
        for row in rows
        for index, (side, values) in enumerate(row["samples"].items())
    )
    return table(["work", "side", "median", "least", "most", "samples"], lines)
