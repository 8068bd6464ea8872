"""Turns results into Markdown: a report of their own, or the marked blocks of the manual."""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from . import channels, results, speed, tables
from .hitrate import proxies
from .hitrate import tables as fleets
from .hitrate.setups import PROXY, TITLES
from .results import Parts, section
from .stats import Figure
from .system import REPO, BenchError, Json, run

PAGE = REPO / "docs" / "benchmark.md"
PUBLISHED = REPO / "docs" / "benchmark"
BLOCK = re.compile(r"(<!-- bench: ([\w.-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)
# The report's sections and their blocks.
OUTLINE = {
    "Cost against leak": ("headline", "costs.svg"),
    "Fleets": ("fleets", "fleet-targets"),
    "Channels": ("channels",),
    "Speed": ("speed-targets", "speed-samples"),
    "Conditions": ("conditions",),
}


def _speed_rows(parts: Parts) -> list[Json]:
    found = section(parts, "speed")
    return [row for name in speed.PARTS if name in found for row in found[name]["rows"]]


def _only_targets(row: Json) -> Json:
    """Leaves out the further comparisons of a row that has a target."""
    aimed = [figure for figure in row["figures"] if Figure(**figure).met is not None]
    return row | {"figures": aimed or row["figures"]}


def _channels(parts: Parts) -> str:
    titles = TITLES | {f"{PROXY}-{kind}": title for kind, title in proxies.TITLES.items()}
    found = section(parts, "channels")

    def cells(part: Json) -> list[str]:
        drill, rates = part["drill"], channels.carried(part)
        verdicts = [each["verdict"] for each in (*drill["channels"], *drill["network_channels"])]
        widest = sorted(rates, key=rates.__getitem__, reverse=True)[:3]
        return [
            f"{len(rates)} of {len(verdicts) - verdicts.count('not_tested')}",
            ", ".join(f"`{name}` {tables.number(rates[name])}" for name in widest),
        ]

    rows = ([titles[name], *cells(found[name])] for name in channels.PARTS if name in found)
    return tables.table(["set-up", "probes that carried", "the widest, bit/s"], rows)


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
    from . import plots

    speed_rows = _speed_rows(parts)
    drawn = plots.draw(parts, plot_folder)
    return {
        plots.NAME: f"![What each set-up costs and leaks]({link}{plots.NAME})" if drawn else "",
        "headline": fleets.headline(parts),
        "fleets": fleets.others(parts),
        "fleet-targets": fleets.targets(parts),
        "channels": _channels(parts),
        "speed-targets": tables.speed_targets(speed_rows),
        "speed-summary": tables.speed_targets(map(_only_targets, speed_rows)),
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
    parts = results.merge(file, new)
    for page in (PAGE, PUBLISHED / "fleets.md", REPO / "README.md"):
        blocks = _blocks(parts, PUBLISHED, f"{PUBLISHED.relative_to(page.parent)}/")
        page.write_text(fill(page.read_text(), blocks))
    if "channels:carrelfs" in new:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as drill:
            json.dump(new["channels:carrelfs"]["drill"], drill)
            drill.flush()
            run(REPO / "docs" / "refresh-channels", drill.name)
    return PAGE
