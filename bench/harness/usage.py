"""What files and processes take of the disk, the page cache and memory."""

import ctypes
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from .system import KIB, libc

libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

Inodes = set[tuple[int, int]]


def walk(folder: Path | str, seen: Inodes) -> Iterator[tuple[str, os.stat_result]]:
    """All that is under the folder and not in `seen`, to which it is added: each inode once."""
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            continue
        if (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            yield entry.path, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(entry.path, seen)


def disk_bytes(folders: Iterable[Path], seen: Inodes) -> int:
    return sum(status.st_blocks * 512 for folder in folders for _, status in walk(folder, seen))


def _open_files(folder: Path, seen: Inodes) -> Iterator[tuple[int, int]]:
    for path, status in walk(folder, seen):
        if stat.S_ISREG(status.st_mode) and status.st_size > 0:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                yield descriptor, status.st_size
            finally:
                os.close(descriptor)


def page_cache_bytes(folders: Iterable[Path], seen: Inodes) -> int:
    """How much of the files' data is in memory. Asking reads none of it."""
    pages = 0
    for folder in folders:
        for descriptor, size in _open_files(folder, seen):
            address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
            resident = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
            if libc.mincore(address, size, resident) != 0:
                raise OSError(ctypes.get_errno(), f"mincore on a file in {folder}")
            libc.munmap(address, size)
            pages += len(resident.raw) - resident.raw.count(0)
    return pages * mmap.PAGESIZE


def evict(folder: Path) -> None:
    """Takes these files' written-out data out of the page cache. Their inodes stay cached."""
    for descriptor, _ in _open_files(folder, set()):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _numbers(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def parent_of(pid: int) -> int:
    return _numbers(Path(f"/proc/{pid}/status"))["PPid"]


def private_bytes(pid: int) -> int:
    """Pages that only this process has, and its part of those that it shares through fork."""
    sizes = _numbers(Path(f"/proc/{pid}/smaps_rollup"))
    return KIB * sum(sizes[name] for name in ("Pss_Anon", "Pss_Shmem", "Private_Clean", "Swap"))


def peak_bytes(pid: int) -> int:
    return KIB * _numbers(Path(f"/proc/{pid}/status"))["VmHWM"]


def context_switches(pid: int) -> int:
    threads = (_numbers(path) for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(t["voluntary_ctxt_switches"] + t["nonvoluntary_ctxt_switches"] for t in threads)
