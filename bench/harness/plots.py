"""The SVG plots. A plot whose results are missing is left out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure as Sheet  # type: ignore[import]

from .hitrate.setups import REFRESHED, SHARED, TITLES, WARMED
from .hitrate.summary import Run, runs
from .results import Parts
from .stats import Figure
from .system import MIB, Json

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#666666"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "carrelfs",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
HIT_RATE = "byte hit rate, %"
COLOURS = {"shared": GREY, "warmed": ORANGE, "refreshed": BLUE}
Runs = dict[str, dict[str, Run]]


def _sheet(rows: int, columns: int, height: float, **sharing: str) -> tuple[Any, Any]:
    sheet = Sheet(figsize=(9, height), layout="constrained")
    return sheet, sheet.subplots(rows, columns, squeeze=False, **sharing)


def _stacked(axes: Any, names: Sequence[str], layers: dict[str, list[float]]) -> None:
    left = [0.0] * len(names)
    for (label, values), colour in zip(layers.items(), (BLUE, ORANGE), strict=False):
        bars = axes.barh(names, values, left=left, color=colour, label=label)
        left = [start + value for start, value in zip(left, values, strict=True)]
    axes.bar_label(bars, [f"{total:,.0f}" for total in left], padding=3)
    axes.set_xlim(0, 1.15 * (max(left) or 1))
    axes.set_ylim(len(names) - 0.5, -0.5)


def _costs(by_tool: Runs) -> Any:
    sheet, grid = _sheet(len(by_tool), 3, 0.6 + 2.8 * len(by_tool), sharey="row")
    for row, (tool, setups) in zip(grid, by_tool.items(), strict=True):
        each = setups.values()
        panels = {
            "downloaded": {
                "by agents": [run.total("bytes") for run in each],
                "by warming": [run.part["warming"]["bytes"] for run in each],
            },
            "disk": {
                "cache": [run.part["cache_disk"] for run in each],
                "projects": [run.total("project_disk") for run in each],
            },
            "memory": {
                "page cache": [run.part["memory"].get("page_cache", 0) for run in each],
                "processes": [run.part["memory"].get("processes", 0) for run in each],
            },
        }
        for axes, (title, layers) in zip(row, panels.items(), strict=True):
            mebibytes = {label: [size / MIB for size in sizes] for label, sizes in layers.items()}
            _stacked(axes, [TITLES[name] for name in setups], mebibytes)
            axes.set_title(f"{tool}: {title}, MiB")
    for axes in grid[-1]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, columnspacing=1)
    return sheet


def _stream(by_tool: Runs) -> Any:
    sheet, grid = _sheet(1, len(by_tool), 3.2, sharey="row")
    for axes, (tool, setups) in zip(grid[0], by_tool.items(), strict=True):
        for name, colour in ((SHARED, GREY), (WARMED, ORANGE), (REFRESHED, BLUE)):
            if run := setups.get(name):
                counts = range(1, len(run.agents) + 1)
                rates = [run.hit_rate(run.agents[:count]) for count in counts]
                axes.plot(counts, rates, ".-", color=colour, label=TITLES[name])
        axes.set(title=f"{tool}, measured", xlabel="agents so far", ylim=(-2, 102))
    grid[0][0].set_ylabel(HIT_RATE)
    if grid[0][0].lines:
        grid[0][0].legend(loc="lower right")
    return sheet


def _curves(axes: Any, curves: Json, **settings: str) -> None:
    """Curves are named for a set-up, or for a threshold."""
    for (name, points), spare in zip(curves.items(), (GREEN, BLUE, ORANGE, RED), strict=False):
        xs, ys, *_ = zip(*points, strict=True)
        label = name if name in COLOURS else f"threshold {name}"
        axes.plot(xs, ys, ".-", color=COLOURS.get(name, spare), label=label)
    axes.set(**settings)


def _shared_line(axes: Any, fleet: Json) -> None:
    axes.axhline(fleet["overall"]["shared"], color=GREY, linestyle="--", label="shared")
    axes.legend(loc="lower right")


def _simulation(fleet: Json) -> Any:
    sheet, [[growth, coverage, interval]] = _sheet(1, 3, 3.3)
    sheet.suptitle(f"Simulated: {fleet['agents']:,} agents")
    _curves(growth, fleet["by_agents"], xlabel="agents so far", ylabel=HIT_RATE, xscale="log")
    growth.legend(loc="lower right")
    _curves(coverage, fleet["by_coverage"], xlabel="projects that the base is warmed from, %")
    _curves(interval, fleet["by_interval"], xlabel="agents between refreshes", xscale="log")
    for axes in (coverage, interval):
        _shared_line(axes, fleet)
    low, high = interval.get_ylim()
    interval.set_ylim(low - 0.6 * (high - low), high)  # Room for the legend.
    return sheet


def _signalling(fleet: Json) -> Any:
    sheet, [[axes]] = _sheet(1, 1, 3.5)
    xlabel = "bound on what colluding agents can signal in one refresh, bits"
    _curves(axes, fleet["by_bits"], xlabel=xlabel, ylabel=HIT_RATE)
    axes.plot(0, fleet["overall"]["warmed"], "ko", label="no refresh", clip_on=False)
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xlim(left=0)
    axes.set_title(
        f"Simulated: a refresh every {fleet['interval']} agents, as the allow-list grows"
    )
    _shared_line(axes, fleet)
    return sheet


def _speed(figures: dict[str, Figure]) -> Any:
    sheet, [[axes]] = _sheet(1, 1, 0.9 + 0.36 * len(figures))
    limits = [figure.at_most or figure.under or 1 for figure in figures.values()]
    shares = [f.value / limit for f, limit in zip(figures.values(), limits, strict=True)]
    colours = [BLUE if figure.met else RED for figure in figures.values()]
    bars = axes.barh(list(figures), shares, color=colours)
    labels = [
        f"{figure.value:.2f}x, target {limit:g}x{'' if figure.met else ': missed'}"
        for figure, limit in zip(figures.values(), limits, strict=True)
    ]
    axes.bar_label(bars, labels, padding=7, backgroundcolor="white")
    axes.axvline(1, color=GREY, linestyle="--")
    axes.set(xlabel="measured ratio over its target", xlim=(0, 1.5 * max(1, *shares)))
    axes.set_ylim(len(figures) - 0.5, -0.5)
    return sheet


def draw(parts: Parts, speed_rows: Sequence[Json], folder: Path) -> list[str]:
    """Gives the names of the files."""
    ratios = {
        f"{row['title'].replace('`', '')}\n{figure.label}": figure
        for row in speed_rows
        for figure in (Figure(**fields) for fields in row["figures"])
        if figure.unit == "x" and figure.met is not None
    }
    by_tool, fleet = runs(parts), parts.get("simulation:fleet")
    plots: dict[str, tuple[Any, Any]] = {
        "hit-rate.svg": (_stream, by_tool),
        "costs.svg": (_costs, by_tool),
        "simulation.svg": (_simulation, fleet),
        "signalling.svg": (_signalling, fleet),
        "speed.svg": (_speed, ratios),
    }
    with matplotlib.rc_context(STYLE):
        for name, (plot, data) in plots.items():
            if data:
                plot(data).savefig(folder / name, metadata={"Date": None, "Creator": None})
    return [name for name, (_, data) in plots.items() if data]
