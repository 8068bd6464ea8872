"""Runs one fleet under every set-up, and counts what reaches the registry."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from ..context import Context, fingerprint
from ..npm.chosen import chosen_projects
from ..npm.registry import LINKS
from ..stats import interleave
from ..system import Json, flush, run, run_first
from ..usage import private_bytes
from .setups import SHARED, TITLES, WARMED, Setup, set_up
from .stream import SEED
from .tasks import TASKS, Task

IN_TURN, AT_ONCE = "in-turn", "at-once"
SAMPLE_SECONDS = 1


@dataclass
class Tally:
    """`seconds` is for each agent. `warming_bytes` is not among the `bytes`."""

    seconds: list[float] = field(default_factory=list)
    requests: int = 0
    bytes: int = 0
    warming_bytes: int = 0
    memory: int = 0
    disk: int = 0


def workload(context: Context) -> str:
    """Results can be resumed only if this is the same."""
    keys = [project.key for project in chosen_projects(context)]
    return fingerprint(*keys, str((SEED, context.agents, context.latency_ms, context.quick)))


@contextmanager
def _watching_memory(setup: Setup, tally: Tally) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        run_first()  # While it has Python's lock, the registry waits for it.
        while not ended.wait(SAMPLE_SECONDS):
            total = 0
            for pid in setup.processes():
                with suppress(OSError, KeyError):  # It has just ended.
                    total += private_bytes(pid)
            tally.memory = max(tally.memory, total)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _run_together(task: Task, setup: Setup, tally: Tally, agents: Sequence[str]) -> None:
    folders = [task.prepare(name, setup.registry) for name in agents]
    flush(setup.folder)
    task.registry.take_traffic()
    with _watching_memory(setup, tally), ThreadPoolExecutor(len(folders)) as threads:
        tally.seconds += [round(seconds, 3) for seconds in threads.map(setup.install, folders)]
    traffic = task.registry.take_traffic()
    tally.requests += traffic.requests
    tally.bytes += traffic.bytes
    run("rm", "-rf", *folders)


def _fits(name: str, task: Task, mode: str) -> bool:
    """apt cannot share a directory between two installs that run at once."""
    if name == WARMED:
        return task.can_warm
    return not (name == SHARED and task.kind == "deb" and mode == AT_ONCE)


def measure(
    task_name: str, mode: str, link: str, agents: int, context: Context, folder: Path
) -> Json:
    count = context.agents or agents
    shape = replace(LINKS[link], latency_ms=context.latency_ms or LINKS[link].latency_ms)
    with TASKS[task_name](context, folder, count) as task, ExitStack() as stack:
        setups, tallies = {}, {}
        for name in (name for name in TITLES if _fits(name, task, mode)):
            task.registry.take_traffic()
            setups[name] = stack.enter_context(set_up(name, task, context, folder))
            tallies[name] = Tally(warming_bytes=task.registry.take_traffic().bytes)
        task.registry.link = shape
        groups = [[agent] for agent in task.agents] if mode == IN_TURN else [task.agents]

        def turns(name: str) -> Iterator[None]:
            for group in groups:
                _run_together(task, setups[name], tallies[name], group)
                yield

        interleave({name: partial(next, turns(name)) for name in setups}, len(groups))
        time.sleep(SAMPLE_SECONDS)  # A proxy may still be writing.
        for name, setup in setups.items():
            tallies[name].disk = setup.disk()
    return {
        "workload": workload(context),
        "kind": task.kind,
        "link": shape.title,
        "setups": {name: asdict(tally) for name, tally in tallies.items()},
    }
