"""Inspect, through /proc, a process that may be the proxy."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchseal.errors import OperationError

MEMFD_NAME = "/memfd:dsv41-remote-dspark"
DEFAULT_STATS_FILE = "/tmp/dsv41-remote-dspark.json"
STATS_FILE_VARIABLE = b"VLLM_DSPARK_REMOTE_STATS_FILE"

_ENGINE_LIBRARY = re.compile(rb"/(lib(?:torch|c10|cuda)[^/\n]*)$", re.MULTILINE)  # libcudart too


class ProxyGoneError(OperationError):
    """The process has ended, or another has taken over its control page."""


def unsupported_system_error() -> OperationError:
    """Return the error for a system other than Linux."""
    return OperationError(f"Proxy stats need Linux's /proc and memfd, and this system is {sys.platform}.")


def channel_of(found: os.stat_result) -> str:
    """Return the id of a shared memory file, which outlives a respawn of the proxy."""
    return f"{found.st_dev}:{found.st_ino}"


class Process:
    """One process, reached through its open /proc folder so that a reused pid is never mistaken for it."""

    def __init__(self, pid: int, folder: int) -> None:
        self.pid = pid
        self._folder = Path(f"/proc/self/fd/{folder}")

    def _status(self, key: bytes) -> list[bytes]:
        for line in (self._folder / "status").read_bytes().splitlines():
            if line.startswith(key + b":"):
                return line.split()[1:]
        return []

    def own_pid(self) -> int:
        """Return the pid that the process sees for itself, which differs inside a container."""
        nested = self._status(b"NSpid")
        return int(nested[-1]) if nested else self.pid

    def is_alive(self) -> bool:
        try:
            return self._status(b"State")[0] not in (b"Z", b"X")
        except (FileNotFoundError, ProcessLookupError):
            return False

    def is_suspended(self) -> bool:
        return self._status(b"State")[0] in (b"T", b"t")

    def refuse_engine(self) -> None:
        """Raise if the process maps torch or CUDA, and so is the engine and not the proxy."""
        if library := _ENGINE_LIBRARY.search((self._folder / "maps").read_bytes()):
            raise OperationError(
                f"Process {self.pid} maps {library[1].decode('utf-8', 'replace')}, so it is the engine and "
                "not the proxy. Nothing was written. Give the proxy's pid; it loads neither torch nor CUDA."
            )

    @contextmanager
    def shared_memory(self) -> Iterator[Path]:
        """Yield a path that opens the process's one proxy memfd, even if it later closes its own."""
        if sys.platform != "linux":
            raise unsupported_system_error()
        with ExitStack() as handles:
            found: dict[str, Path] = {}
            for link in (self._folder / "fd").iterdir():
                with suppress(FileNotFoundError):  # closed since the listing
                    if not os.readlink(link).startswith(MEMFD_NAME):
                        continue
                    # The number may have been reused since: O_PATH pins the file without opening it.
                    handle = os.open(link, os.O_PATH)
                    handles.callback(os.close, handle)
                    pinned = Path(f"/proc/self/fd/{handle}")
                    if os.readlink(pinned).startswith(MEMFD_NAME):
                        found[channel_of(os.fstat(handle))] = pinned
            if not found:
                raise OperationError(
                    f"Process {self.pid} has no {MEMFD_NAME} open, so it is not a proxy. "
                    "Nothing was written. Check the pid."
                )
            if len(found) > 1:
                raise OperationError(
                    f"Process {self.pid} has {len(found)} different {MEMFD_NAME} files open, and a proxy "
                    "has one. Nothing was written. Check the pid."
                )
            yield next(iter(found.values()))

    def stats_file(self) -> tuple[Path, str]:
        """Return the stats file's path from outside the container, and the proxy's own name for it."""
        name = DEFAULT_STATS_FILE
        for entry in (self._folder / "environ").read_bytes().split(b"\0"):
            key, _, value = entry.partition(b"=")
            if key == STATS_FILE_VARIABLE and value:
                name = os.fsdecode(value)
                break
        return self._folder / ("root" if name.startswith("/") else "cwd") / name.lstrip("/"), name


@contextmanager
def open_process(pid: int) -> Iterator[Process]:
    """Open the live process `pid`. Whatever fails because it has ended is reported as that."""
    gone = ProxyGoneError(
        f"Process {pid} is not running: the proxy has died, or the pid is wrong. "
        "A respawned proxy has a new pid."
    )
    denied = OperationError(
        f"There is no permission to inspect process {pid}. Nothing was written. Run as the proxy's user."
    )
    try:
        folder = os.open(f"/proc/{pid}", os.O_RDONLY)
    except (FileNotFoundError, ProcessLookupError):
        raise gone from None
    except PermissionError:
        raise denied from None
    process = Process(pid, folder)
    try:
        yield process
    except (OSError, OperationError) as error:
        if not process.is_alive():
            raise gone from None
        if isinstance(error, PermissionError):
            raise denied from None
        if isinstance(error, OSError):
            raise OperationError(
                f"Process {pid} or its shared memory could not be opened: {error.strerror}. Check the pid."
            ) from error
        raise
    finally:
        os.close(folder)


def processes_holding(channel: str) -> Iterator[int]:
    """Yield the visible processes that have this very memfd open: the engine and its current proxy."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(_is_channel(link, channel) for link in (folder / "fd").iterdir()):
                yield int(folder.name)


def _is_channel(link: Path, channel: str) -> bool:
    try:
        return os.readlink(link).startswith(MEMFD_NAME) and channel_of(link.stat()) == channel
    except FileNotFoundError:
        return False
