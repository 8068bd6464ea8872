"""The ways to give a fleet its packages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..context import Context
from ..system import Json, new_folder, run, timed
from ..usage import descendants_named, disk_bytes
from .proxies import proxy_for
from .tasks import Task

NO_CACHE, SHARED, PROXY = "no-cache", "shared", "proxy"
CARRELFS, WARMED, FAST = "carrelfs", "carrelfs-warmed", "carrelfs-fast"
TITLES = {
    NO_CACHE: "no cache",
    SHARED: "one shared directory",
    PROXY: "a caching proxy",
    CARRELFS: "carrelfs",
    WARMED: "carrelfs, warmed",
    FAST: "carrelfs, `leaky_fast_downloads`",
}
FAST_CONFIG = {"leaky_fast_downloads": True}


class Setup:
    """Each agent has a directory for its cache: the shared one, or a new one that goes with it."""

    def __init__(self, task: Task, folder: Path, registry: str, shared: bool = False) -> None:
        self.task, self.folder, self.registry, self.shared = task, folder, registry, shared
        self.helpers: list[int] = []

    def install(self, work: Path) -> float:
        """Gives the seconds until the agent has ended."""
        cache = self.folder if self.shared else new_folder(work, ".cache")
        words, variables = self.task.with_cache(cache)
        env = self.task.environment(self.registry) | variables
        return timed(*self.task.command(work), *words, cwd=work, env=env)

    def processes(self) -> list[int]:
        """Those that serve the cache at this moment."""
        return self.helpers

    def disk(self) -> int:
        """Once all agents have ended."""
        return disk_bytes([self.folder])


class Launched(Setup):
    """Each agent is a whole `carrelfs run --rm`, with its sandbox, view and gateway."""

    def __init__(self, task: Task, folder: Path, context: Context, config: Json) -> None:
        super().__init__(task, folder, task.registry.url)
        self.store = context.store(folder, config | task.config())
        self.store.run("key", "export")

    def install(self, work: Path) -> float:
        options = ("--rm", *self.task.sandbox_options())
        words = ("run", work.name, *options, "--", *self.task.command(work))
        env = self.store.environment(self.task.environment(self.registry))
        return timed(self.store.program, *words, cwd=work, env=env)

    def processes(self) -> list[int]:
        return descendants_named("carrelfs")


@contextmanager
def set_up(name: str, task: Task, context: Context, parent: Path) -> Iterator[Setup]:
    folder = new_folder(parent, name)
    if name == PROXY:
        with proxy_for(task.kind, context, folder, task.registry.url) as proxy:
            setup = Setup(task, folder, proxy.url)
            setup.helpers = [proxy.pid]
            yield setup
    elif name in (NO_CACHE, SHARED):
        yield Setup(task, folder, task.registry.url, name == SHARED)
    else:
        launched = Launched(task, folder, context, FAST_CONFIG if name == FAST else {})
        if name == WARMED:
            task.warm(launched.store)
        yield launched
    run("rm", "-rf", folder)
