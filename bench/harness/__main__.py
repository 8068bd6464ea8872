"""The command line of bench/run."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import channels, hitrate, replay, report, results, speed, tables
from .context import Context, Part
from .hitrate.fleet import workload
from .system import BENCH, BenchError, remove, say, scratch

SECTIONS: dict[str, dict[str, Part]] = {
    "speed": speed.PARTS,
    "hit-rate": hitrate.PARTS,
    "channels": channels.PARTS,
}
PARTS = {
    f"{section}:{name}": part for section, parts in SECTIONS.items() for name, part in parts.items()
}
# The tools that are slow to start or to install are left out.
QUICK = [
    "channels",
    *(f"speed:{name}" for name in speed.PARTS if not re.search("/pnpm-|^pace/(?!pip)", name)),
    "hit-rate:npm-unlocked/in-turn/steady,apt/at-once/shared",
]
WORK_MARK = "carrelfs-bench"


def select(choices: Sequence[str]) -> list[str]:
    """The parts that the --only options name, in the order in which they run."""
    chosen: set[str] = set()
    for choice in choices:
        section, _, names = choice.partition(":")
        for name in names.split(","):
            found = {
                f"{section}:{part}"
                for part in SECTIONS.get(section, {})
                if name in ("", part, *part.split("/"))
            }
            if not found:
                raise ValueError(f"--only {choice}: no such part; --list shows them")
            chosen |= found
    return [name for name in PARTS if name in chosen or not choices]


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).resolve()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures carrelfs against the other ways to give agents a package cache, and "
        "writes JSON, Markdown and SVG. A missed target is reported; it is not an error.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--quick", action="store_true", help="each kind of part, too small to tell anything")
    add("--only", action="append", default=[], metavar="SECTION[:PART,...]", help="repeatable")
    add("--list", action="store_true", help="name the parts")
    add("--resume", action="store_true", help="skip the parts that the results already have")
    add("--publish", action="store_true", help="rewrite docs/ from the results, after any --only")
    add("--projects", type=_path, metavar="DIR", help="measure hit rates on the lockfiles in DIR")
    add(
        "--replay", type=_path, metavar="STORE", help="the hit rate that its package logs would get"
    )
    add("--agents", type=_positive, metavar="N", help="of each fleet")
    add("--latency", type=_positive, default=0, metavar="MS", help="of each registry request")
    add("--rounds", type=_positive, metavar="N", help="rounds of each speed part")
    build = os.environ.get("CARRELFS_BUILD")
    add(
        "--carrelfs",
        type=_path,
        default=f"{build}/fs/carrelfs" if build else None,
        metavar="PATH",
        help="measure this program, and build none ($CARRELFS_BUILD/fs/carrelfs, if that is set)",
    )
    add("--output", type=_path, metavar="DIR", help="for the results (bench/results)")
    add(
        "--work",
        type=_path,
        default=Path("/var/tmp/carrelfs-bench"),
        metavar="DIR",
        help="on the disk to be measured; downloads and fixtures are kept there (%(default)s)",
    )
    add("--clean", action="store_true", help="remove the work folder")
    return parser


def _claim(work: Path) -> None:
    """Makes sure that the folder is the benchmark's own, since --clean removes it."""
    if re.search(r"[,:\\]", str(work)):
        raise BenchError(f"--work {work}: overlayfs cannot take a comma, colon or backslash")
    work.mkdir(parents=True, exist_ok=True)
    if work.stat().st_uid != os.geteuid():
        raise BenchError(f"{work} belongs to another user: choose another with --work")
    if any(work.iterdir()) and not (work / WORK_MARK).exists():
        raise BenchError(f"{work} holds other files: choose a new folder with --work")
    (work / WORK_MARK).touch()


def _measure(options: argparse.Namespace, names: Sequence[str], file: Path) -> list[str]:
    """Gives the parts that failed."""
    if os.geteuid() != 0:
        raise BenchError("run as root: the benchmark mounts overlayfs")
    _claim(options.work)
    context = Context(
        work=options.work,
        quick=options.quick,
        given_program=options.carrelfs,
        projects=options.projects,
        agents=options.agents or (2 if options.quick else None),
        latency_ms=options.latency,
        given_rounds=options.rounds,
    )
    same = workload(context)
    if options.resume:
        done = results.load(file)
        names = [n for n in names if n not in done or done[n].get("workload", same) != same]
    say(f"measuring {context.program}")
    origin = {"standard": not (options.quick or options.projects)}
    failed = []
    for name in names:
        say(name)
        try:
            with (
                results.conditions(context.work) as conditions,
                scratch(context.work, "scratch") as folder,
            ):
                part = PARTS[name](context, folder)
        except (BenchError, OSError) as error:
            say(f"{name} failed: {error}")
            failed.append(name)
            continue
        results.merge(file, {name: {**part, "conditions": conditions | origin}})
        if "rows" in part and not options.quick:
            say(f"{tables.speed_samples(part['rows'])}\n{tables.speed_targets(part['rows'])}")
        say(f"  {conditions['seconds']} s, load average {conditions['load_average']}")
    return failed


def _run(options: argparse.Namespace, names: list[str]) -> None:
    variant = "quick" if options.quick else "projects" if options.projects else ""
    output = options.output or BENCH / "results" / variant
    file = output / "results.json"
    results.load(file)  # A damaged file should stop the run before it starts.
    failed = _measure(options, names, file) if options.only or not options.publish else []
    parts = results.load(file)
    if parts:
        say(f"wrote {report.write(parts, output)}")
    if options.publish and not failed:
        say(f"rewrote {report.publish(parts)}")
    if failed:
        raise BenchError(f"failed: {', '.join(failed)}")


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.publish and (options.quick or options.projects):
        parser.error("only figures from the standard workload can be published")
    if options.projects and not options.only:
        options.only = ["hit-rate:pnpm/in-turn/steady"]
    try:
        names = select(options.only or (QUICK if options.quick else []))
    except ValueError as error:
        parser.error(str(error))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if options.list:
            print("\n".join(names))
        elif options.replay:
            print(replay.report(options.replay))
        elif options.clean:
            _claim(options.work)
            remove(options.work)
        else:
            _run(options, names)
    except (BenchError, OSError) as error:
        say(f"bench/run: {error}")
        return 1
    except KeyboardInterrupt:
        say("bench/run: interrupted; --resume goes on from the parts that were finished")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
