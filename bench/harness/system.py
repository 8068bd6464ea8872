"""Commands, scratch folders and mounts."""

import ctypes
import os
import random
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Word = str | int | Path

BENCH = Path(__file__).resolve().parents[1]
REPO = BENCH.parent
KIB = 1024
MIB = 1024 * KIB
COMMAND_TIMEOUT = 1800

libc = ctypes.CDLL(None, use_errno=True)


class BenchError(Exception):
    """A failure whose message is for the user."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(
    *command: Word,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    accept: Collection[int] = (0,),
) -> str:
    """Gives the command's output. If interrupted, ends the command and its children first."""
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    with process:
        try:
            output, errors = process.communicate(timeout=COMMAND_TIMEOUT)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"`{shlex.join(words)}` hung") from error
        finally:
            _stop(process)
    if process.returncode not in accept:
        detail = (output[-1500:] + errors[-1500:]).strip()
        raise BenchError(f"`{shlex.join(words)}` exited with {process.returncode}:\n{detail}")
    return output


def _stop(process: subprocess.Popen[str]) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is not None:
            return
        os.killpg(process.pid, signal_number)
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            continue


def timed(*command: Word, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> float:
    start = time.perf_counter()
    run(*command, cwd=cwd, env=env)
    return time.perf_counter() - start


def flush(folder: Path) -> None:
    """Writes out the folder's filesystem, so that the next run does not pay for the last."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        libc.syncfs(descriptor)
    finally:
        os.close(descriptor)


def run_first() -> None:
    """Puts this thread, and those that it starts, ahead of all that is measured."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))


def free_port() -> int:
    """Debian 12's apt-cacher-ng can use no port of five digits, such as the kernel would choose."""
    for port in random.sample(range(2000, 10000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise BenchError("there is no free port on the loopback")


def new_folder(parent: Path, name: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"{name}.", dir=parent))
    folder.chmod(0o755)
    return folder


def mounts_under(folder: Path) -> list[Path]:
    """Newest first."""
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    points = (
        Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), line.split()[1]))
        for line in reversed(lines)
    )
    return [point for point in points if point.is_relative_to(folder)]


def remove(folder: Path) -> None:
    """Unmounts all that is under the folder, and removes it."""
    for point in mounts_under(folder):
        run("umount", "--lazy", point, accept=range(256))
    # The keeper of a view that was just detached may still be saving it.
    for _ in range(100):
        run("rm", "-rf", "--one-file-system", folder, accept=(0, 1))
        if not folder.exists():
            return
        time.sleep(0.2)
    raise BenchError(f"cannot remove {folder}")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C until the block has ended."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        raise KeyboardInterrupt


@contextmanager
def scratch(parent: Path, name: str) -> Iterator[Path]:
    folder = new_folder(parent, name)
    try:
        yield folder
    finally:
        with uninterrupted():
            remove(folder)


def mount_overlay(kind: str, lower: Path, folder: Path) -> Path:
    """Mounts "overlayfs" or "fuse-overlayfs" with a new upper directory in `folder`."""
    point, upper, work = folder / "mount", folder / "upper", folder / "work"
    for path in (point, upper, work):
        path.mkdir()
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    if kind == "overlayfs":
        run("mount", "-t", "overlay", "overlay", "-o", options, point)
    else:
        run("fuse-overlayfs", "-o", options, point)
    return point


@contextmanager
def overlay(kind: str, lower: Path, parent: Path) -> Iterator[Path]:
    point = mount_overlay(kind, lower, new_folder(parent, kind))
    yield point
    run("umount", point)
