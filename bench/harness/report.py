"""Turns results into Markdown: a report of their own, or the marked blocks of the manual."""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from . import channels, results, speed, tables
from .hitrate import launches
from .hitrate import tables as hit_tables
from .hitrate.setups import GATEWAY, PREFETCH, REFRESHED, SHARED, TITLES, WARMED
from .hitrate.summary import runs
from .results import Parts, section
from .stats import Figure
from .system import REPO, BenchError, Json, run

PAGE = REPO / "docs" / "benchmark.md"
PUBLISHED = REPO / "docs" / "benchmark"
BLOCK = re.compile(r"(<!-- bench: ([\w.-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)
# The report's sections and their blocks.
OUTLINE = {
    "Hit rate": ("hit-rates", "hit-rate.svg", "hit-targets", "projects", "refreshes"),
    "Launch and install": ("launches", "launch-targets"),
    "Disk and memory": ("costs", "costs.svg"),
    "Channels": ("channels",),
    "Simulation": ("simulation", "model-check", "simulation.svg", "signalling.svg"),
    "Speed": ("speed-targets", "speed.svg", "speed-samples"),
    "Conditions": ("conditions",),
}


def _speed_rows(parts: Parts) -> list[Json]:
    found = section(parts, "speed")
    return [row for name in speed.PARTS if name in found for row in found[name]["rows"]]


def _still_open(parts: Parts) -> str:
    """What the count of channels leaves out. The headline must not stand without it."""
    drill = section(parts, "channels").get("carrelfs", {}).get("drill")
    if not drill:
        return ""
    outside = [*drill["host_channels"], *drill.get("network_channels", [])]
    names = [f"`{each['name']}`" for each in outside if each["verdict"] == "carried"]
    return (
        f"The last column counts channels through the cache. {len(names)} others stay open beside "
        f"it, between any two sandboxes on one host or one registry: {', '.join(names) or 'none'}. "
        "One timing probe, `read_back_time`, passes a few bits a second through the disk's own "
        "cache. That takes more trials to show than the drill's default, so the column may not "
        "count it."
    )


def _headline(parts: Parts) -> str:
    header = [
        "set-up",
        "npm hit rate by byte",
        "all downloads",
        "cache disk",
        "cache channels open",
    ]
    rows = (
        [
            TITLES[name],
            f"{each.hit_rate(each.agents):.0f}%",
            *(f"{size / 2**20:,.0f} MiB" for size in (each.downloaded, each.part["cache_disk"])),
            hit_tables.open_channels(parts, name),
        ]
        for name, each in runs(parts).get("npm", {}).items()
        if name in (SHARED, "private", "overlayfs", WARMED, REFRESHED, GATEWAY, PREFETCH)
    )
    speed_rows = _speed_rows(parts)
    verdicts = [Figure(**figure).met for row in speed_rows for figure in row["figures"]]
    sentences = [
        f"{re.sub('^(warm|cold)', lambda word: word[0].title(), row['title'])}: "
        f"{row['figures'][0]['value']:.2f}x {row['figures'][0]['label']}."
        for row in speed_rows
        if row.get("headline") or "npm ci`" in row["title"] or "`pnpm" in row["title"]
    ]
    sentences[:0] = launches.headline(parts)
    if verdicts:
        met, missed = verdicts.count(True), verdicts.count(False)
        sentences.append(f"Of {met + missed} speed figures with a target, {met} meet it.")
    return "\n\n".join(
        filter(
            None,
            [
                tables.table(header, rows),
                _still_open(parts),
                "\n".join(f"- {s}" for s in sentences),
            ],
        )
    )


def _channels(parts: Parts) -> str:
    def named(drill: Json, verdict: str) -> str:
        names = [each["name"] for each in drill["channels"] if each["verdict"] == verdict]
        return ", ".join(names) or "none"

    found = section(parts, "channels")
    rows = (
        [
            TITLES.get(name, name),
            *(named(found[name]["drill"], v) for v in ("carried", "not_tested")),
        ]
        for name in channels.PARTS
        if name in found
    )
    return tables.table(["set-up", "carried a token", "not tested"], rows)


def _conditions(parts: Parts) -> str:
    groups: defaultdict[tuple[str, ...], list[Json]] = defaultdict(list)
    for name, part in sorted(parts.items()):
        found = part["conditions"]
        key = (name.partition(":")[0], found["date"], found["commit"], found["machine"])
        groups[key].append(found | {"name": name.partition(":")[2]})
    rows = (
        [
            f"{section_name}: {', '.join(each['name'] for each in group)}",
            *rest,
            " to ".join(
                dict.fromkeys(f"{f(g['load_average'] for g in group)}" for f in (min, max))
            ),
        ]
        for (section_name, *rest), group in groups.items()
    )
    return tables.table(["parts", "date", "commit", "machine", "load average"], rows)


def _blocks(parts: Parts, plot_folder: Path, link: str) -> dict[str, str]:
    """Draws the plots too. A block with no results behind it is empty."""
    # Only here, so that --help and --list need no matplotlib.
    from .plots import draw

    speed_rows = _speed_rows(parts)
    plots = {name: f"![{name[:-4]}]({link}{name})" for name in draw(parts, speed_rows, plot_folder)}
    return {name: "" for names in OUTLINE.values() for name in names} | {
        **plots,
        "headline": _headline(parts),
        "hit-rates": hit_tables.hit_rates(parts) if runs(parts) else "",
        "hit-targets": hit_tables.hit_targets(parts),
        "projects": hit_tables.projects(parts),
        "refreshes": hit_tables.refreshes(parts),
        "launches": launches.times(parts),
        "launch-targets": launches.target_table(parts),
        "costs": hit_tables.costs(parts),
        "channels": _channels(parts),
        "simulation": hit_tables.simulation(parts),
        "model-check": hit_tables.model_check(parts),
        "speed-targets": tables.speed_targets(speed_rows),
        "speed-samples": tables.speed_samples(speed_rows),
        "conditions": _conditions(parts),
    }


def write(parts: Parts, folder: Path) -> Path:
    blocks = _blocks(parts, folder, "")
    paragraphs = ["# carrelfs benchmark", "docs/benchmark.md gives the method."]
    for title, names in OUTLINE.items():
        if texts := [blocks[name] for name in names if blocks[name]]:
            paragraphs += [f"## {title}", *texts]
    (folder / "report.md").write_text("\n\n".join(paragraphs) + "\n")
    return folder / "report.md"


def fill(page: str, blocks: Mapping[str, str]) -> str:
    """Replaces what stands between `<!-- bench: NAME -->` and `<!-- /bench -->`."""

    def replace(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            raise BenchError(f"the benchmark has no block named {match[2]}")
        return f"{match[1]}\n{blocks[match[2]] or 'Not measured.'}\n\n{match[3]}"

    return BLOCK.sub(replace, page)


def publish(new: Parts) -> Path:
    """Parts that were not measured again keep their published figures."""
    if not all(part["conditions"].get("standard", True) for part in new.values()):
        raise BenchError("results from --quick or --projects cannot be published")
    file = PUBLISHED / "results.json"
    PUBLISHED.mkdir(exist_ok=True)
    blocks = _blocks(results.load(file) | new, PUBLISHED, f"{PUBLISHED.name}/")
    results.merge(file, new)
    for page in (PAGE, REPO / "README.md"):
        if page.exists():
            page.write_text(fill(page.read_text(), blocks))
    if "channels:carrelfs" in new:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as drill:
            json.dump(new["channels:carrelfs"]["drill"], drill)
            drill.flush()
            run(REPO / "docs" / "refresh-channels", drill.name)
    return PAGE
