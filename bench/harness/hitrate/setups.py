"""The ways to give each agent a cache."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ..npm.downloads import pnpm_prefix
from ..npm.installer import PNPM, Installer
from ..npm.projects import Project
from ..npm.registry import Traffic
from ..system import Json, mount_overlay, new_folder, run, timed
from ..usage import disk_bytes, page_cache_bytes, private_bytes, process_with_argument

SHARED, PRIVATE = "shared", "private"
OVERLAYS = ("overlayfs", "fuse-overlayfs")
NO_BASE, WARMED, REFRESHED = "carrelfs-no-base", "carrelfs-warmed", "carrelfs-refreshed"
GATEWAY, PREFETCH = "carrelfs-gateway", "carrelfs-prefetch"
TITLES = {
    SHARED: "one shared directory",
    PRIVATE: "private directories",
    "overlayfs": "overlayfs, warmed",
    "fuse-overlayfs": "fuse-overlayfs, warmed",
    NO_BASE: "carrelfs, no base",
    WARMED: "carrelfs, warmed",
    REFRESHED: "carrelfs, refreshed",
    GATEWAY: "carrelfs, gateway alone",
    PREFETCH: "carrelfs, prefetch",
}
WITH_BASE = (*OVERLAYS, WARMED, REFRESHED)


class Setup(ABC):
    def __init__(self, installer: Installer) -> None:
        self.installer = installer
        self.folder = new_folder(installer.folder, "caches")

    def warm(self, projects: Sequence[Project]) -> list[Traffic]:
        return []

    @abstractmethod
    def start_agent(self) -> Path:
        """Gives a new agent's cache."""

    def run(self, checkout: Path, cache: Path, *words: str) -> tuple[float, Traffic]:
        """Runs the tool as an agent."""
        return self.installer.run(checkout, cache, *words)

    def end_agent(self, cache: Path) -> None:
        return

    def memory(self, caches: Sequence[Path]) -> Json:
        """What serving these running agents takes."""
        return {"processes": 0, "page_cache": page_cache_bytes(caches)}

    def disk(self) -> int:
        """Once all agents have ended."""
        return disk_bytes([self.folder])


class Shared(Setup):
    def start_agent(self) -> Path:
        return self.folder


class Private(Setup):
    def start_agent(self) -> Path:
        return new_folder(self.folder, "agent")


class Overlay(Setup):
    def __init__(self, installer: Installer, kind: str) -> None:
        super().__init__(installer)
        self.kind = kind
        self.lower = new_folder(self.folder, "lower")

    def warm(self, projects: Sequence[Project]) -> list[Traffic]:
        return [self.installer.install_once(project, self.lower) for project in projects]

    def start_agent(self) -> Path:
        return mount_overlay(self.kind, self.lower, new_folder(self.folder, "agent"))

    def end_agent(self, cache: Path) -> None:
        run("umount", cache)

    def memory(self, caches: Sequence[Path]) -> Json:
        # The kernel's overlayfs has no process, and no pages apart from those of its layers.
        mounts = caches if self.kind == "fuse-overlayfs" else []
        processes = sum(private_bytes(process_with_argument(str(point))) for point in mounts)
        layers = [self.lower, *(cache.parent / "upper" for cache in caches)]
        pages = page_cache_bytes(layers) + page_cache_bytes(mounts)
        return {"processes": processes, "page_cache": pages}


class Carrelfs(Setup):
    def __init__(self, installer: Installer) -> None:
        super().__init__(installer)
        self.store = installer.context.store(self.folder)

    def warm(self, projects: Sequence[Project]) -> list[Traffic]:
        return [self.installer.warm_from(self.store, projects)]

    def refresh(self, allow_list: Path, threshold: int) -> tuple[Json, Traffic]:
        """Gives what `base suggest` said, and what warming it took."""
        options = ("--allow", str(allow_list), "--min-principals", str(threshold))
        suggested = self.store.report("base", "suggest", *options)
        if not suggested["packages"]:
            return suggested, Traffic()
        return suggested, self.installer.warm(self.store, "--suggested", *options)

    def start_agent(self) -> Path:
        point = self.store.new_point()
        self.store.mount(point)
        return point

    def end_agent(self, cache: Path) -> None:
        self.store.unmount(cache)

    def memory(self, caches: Sequence[Path]) -> Json:
        for point in caches:
            self.store.settle(point)
        processes = sum(private_bytes(pid) for c in caches for pid in self.store.processes(c))
        store = self.store.path
        own = [store / kind / point.name for point in caches for kind in ("views", "audit")]
        pages = page_cache_bytes([store / "packs", *own, *caches])
        return {"processes": processes, "page_cache": pages}

    def disk(self) -> int:
        self.store.run("gc")
        return super().disk()


class Launched(Setup):
    """Each agent is a `carrelfs run` with no network but its gateway, on a store with no base."""

    def __init__(self, installer: Installer, prefetch: bool, keep_views: bool) -> None:
        super().__init__(installer)
        self.store = installer.context.store(self.folder)
        self.options = ["--network", "packages"]
        self.options += ["--prefetch"] * prefetch + ["--rm"] * (not keep_views)
        if installer.tool is PNPM:
            self.options += ["--ro", str(pnpm_prefix(installer.context))]

    def start_agent(self) -> Path:
        return self.store.new_point()

    def launch(self, checkout: Path, agent: Path, *command: str) -> tuple[float, Traffic]:
        """The time is that of the whole command, with mounting, prefetch and unmounting."""
        env = self.installer.environment()
        settings = [f"--env={name}" for name in env if name.startswith(("npm_config_", "CI"))]
        words = ("run", agent.name, *self.options, *settings, "--", *command)
        self.installer.registry.take_traffic()
        seconds = timed(self.store.program, *words, cwd=checkout, env=self.store.environment(env))
        return seconds, self.installer.registry.take_traffic()

    def run(self, checkout: Path, cache: Path, *words: str) -> tuple[float, Traffic]:
        return self.launch(checkout, cache, self.installer.tool.name, *words)

    def memory(self, caches: Sequence[Path]) -> Json:
        """No process or mount outlasts its agent's command, so there is nothing to measure."""
        return {}

    def disk(self) -> int:
        self.store.run("gc")
        return super().disk()


def make_setup(name: str, installer: Installer, keep_views: bool = True) -> Setup:
    if name in (GATEWAY, PREFETCH):
        return Launched(installer, name == PREFETCH, keep_views)
    if name in OVERLAYS:
        return Overlay(installer, name)
    return {SHARED: Shared, PRIVATE: Private}.get(name, Carrelfs)(installer)
