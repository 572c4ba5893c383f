"""Explain why a file is not in the state that was asked for. This reads all of /proc, so it is slow."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from benchseal.cache import kernel
from benchseal.text import size


def why_unknown(filesystem: str) -> str:
    """Return why residency cannot be counted on this kind of filesystem, and what to do."""
    if filesystem in kernel.OWN_CACHE:
        return f"{filesystem} caches files outside the page cache. Use a copy on ext4, XFS or Btrfs."
    return (
        "the kernel tells only a user who owns the file or has permission to write it, and only on a "
        "filesystem that can map it. Run as the owner, or use a copy made by `benchseal cache stage`."
    )


def why_not_cold(path: Path, filesystem: str, mappers: dict[str, list[str]]) -> str:
    """Return why a file's pages stayed, and what to do. `mappers` comes from `mapping_processes`."""
    if filesystem in kernel.IN_MEMORY:
        return f"it is on {filesystem}, where memory is the only storage. Put the task root on a disk."
    if holders := mappers.get(str(path.resolve())):
        return f"it is mapped by {', '.join(holders[:5])}, and mapped pages stay. End that process first."
    return (
        "the kernel kept its pages. A process that this user cannot see may have it mapped, something may "
        "be reading it, or the filesystem may live in memory. Stop its readers, or use another disk."
    )


def why_not_warm(filesystem: str, total_bytes: int) -> str:
    """Return why a file's pages were not kept, and what to do."""
    room = cacheable_bytes()
    if total_bytes > room * 0.9:  # the kernel starts to reclaim before memory is full
        return (
            f"there is too little memory: the files take {size(total_bytes)}, and about {size(room)} can "
            "be used for caching. Free some memory, raise the limit, or warm fewer files."
        )
    if filesystem in kernel.IN_MEMORY:
        return f"{filesystem} keeps no pages for the holes in a sparse file. Use a copy without holes."
    return (
        "its pages were gone right after they were read. Memory may be short, another process may be "
        "evicting them, or the filesystem may bypass the page cache. Try again on a quiet machine."
    )


def mapping_processes(paths: Iterable[Path]) -> dict[str, list[str]]:
    """Return, for each real path, the visible processes that have it mapped."""
    wanted = {os.fsencode(path.resolve()) for path in paths}
    found: dict[str, list[str]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # processes end, and other users' maps are closed to us
            mapped = {line.split(None, 5)[-1] for line in (process / "maps").read_bytes().splitlines()}
            for path in mapped & wanted:
                name = (process / "comm").read_bytes().decode("utf-8", "replace").strip()
                found.setdefault(os.fsdecode(path), []).append(f"process {process.name} ({name})")
    return found


def cacheable_bytes() -> int:
    """Return the bytes that the page cache could hold: available memory, within the cgroup's limits."""
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            for level in (Path(group), *Path(group).parents):
                folder = Path("/sys/fs/cgroup", controllers, *level.parts[1:])
                for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # absent, or the word "max"
                        limits.append(int((folder / name).read_bytes()))
    return min(limits)
