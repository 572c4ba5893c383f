"""The proxy's control page: its guards, and the flush handshake."""

import mmap
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from benchseal.errors import OperationError
from benchseal.proxy.process import Process, ProxyGoneError, channel_of, unsupported_system_error
from benchseal.text import duration

PAGE_OFFSET = 65536
MAGIC = 0x31565344
LAYOUT_VERSION = 1
POLL_SECONDS = 0.01

_WRAP = 1 << 32
_RUNNING = 1
_STATES = {
    0: ("is still starting", "Try again once it runs."),
    2: ("has stopped", "Start it again."),
    3: ("has failed", "Look in the engine's log for the cause."),
}


class Word(IntEnum):
    """Byte offsets of little-endian u32 words."""

    MAGIC = 0
    VERSION = 4
    STATE = 192
    STOP = 256
    PID = 320
    REQUEST = 448
    SERVED = 512
    HEARTBEAT = 832


_MAPPED_BYTES = Word.HEARTBEAT + 4


def has_reached(counter: int, goal: int) -> bool:
    """Whether a 32-bit counter is at or past `goal`, also across its wrap (RFC 1982)."""
    return (counter - goal) % _WRAP < _WRAP // 2


def _little_endian(value: int) -> int:
    return int.from_bytes(value.to_bytes(4, sys.byteorder), "little")


class ControlPage:
    """The mapped control page of a proxy.

    Words are loaded and stored whole: `struct.pack_into` would let the proxy see half a number.
    """

    def __init__(self, process: Process, descriptor: int, words: memoryview) -> None:
        self._process, self._descriptor, self._words = process, descriptor, words
        self.own_pid = process.own_pid()
        self.channel = channel_of(os.fstat(descriptor))

    def __getitem__(self, word: Word) -> int:
        return _little_endian(self._words[word // 4])

    def check(self) -> None:
        """Raise unless this is the page of a running proxy, and that proxy is our process."""
        pid = self._process.pid
        if (magic := self[Word.MAGIC]) != MAGIC:
            raise OperationError(
                f"The control page of process {pid} has the magic number {magic:#010x}, not {MAGIC:#010x}, "
                "so it is not a proxy's. Check the pid."
            )
        if (version := self[Word.VERSION]) != LAYOUT_VERSION:
            raise OperationError(
                f"Proxy {pid} has layout version {version}, and benchseal knows only {LAYOUT_VERSION}. "
                "Use a proxy and a benchseal that agree."
            )
        if (state := self[Word.STATE]) != _RUNNING:
            finding, advice = _STATES.get(state, ("is in an unknown state", "Check its version."))
            raise OperationError(f"Proxy {pid} {finding} (state {state}), so it cannot flush. {advice}")
        if self[Word.STOP]:
            raise OperationError(f"Proxy {pid} has been asked to stop, so it may not flush. Start it again.")
        if (owner := self[Word.PID]) != self.own_pid:
            named = f"names pid {owner} as the proxy" if owner else "names no proxy, as during a respawn"
            raise ProxyGoneError(
                f"The control page {named}, and process {pid} is pid {self.own_pid} in its own namespace. "
                "Give the current proxy's pid."
            )

    def flush(self, timeout: float) -> None:
        """Ask for a flush and wait for its acknowledgement. This is benchseal's only write."""
        deadline = time.monotonic() + timeout
        # The engine counts for itself and may have set the request back. Until the proxy has followed,
        # the served word is ahead and would pass for the answer to a request that it has not seen.
        settled = time.monotonic() + timeout / 4
        while not has_reached(self[Word.REQUEST], self[Word.SERVED]) and time.monotonic() < settled:
            time.sleep(POLL_SECONDS)
        with self._write_lock(deadline):
            self.check()
            request = (self[Word.REQUEST] + 1) % _WRAP
            self._words[Word.REQUEST // 4] = _little_endian(request)
        while True:
            served = self[Word.SERVED]
            self.check()  # after the load: a respawn zeroes the served word, which can look like an answer
            if has_reached(served, request):
                return
            if not self._process.is_alive():
                raise ProxyGoneError(f"Proxy {self._process.pid} died before it answered.")
            if time.monotonic() >= deadline:
                raise self._timeout_error(timeout)
            time.sleep(POLL_SECONDS)

    @contextmanager
    def _write_lock(self, deadline: float) -> Iterator[None]:
        """Keep two benchseals from losing an increment, or setting the counter back, between them."""
        if sys.platform != "linux":
            raise unsupported_system_error()
        import fcntl

        while True:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise OperationError(
                        f"Another process keeps proxy {self._process.pid}'s shared memory locked. "
                        "Nothing was written. Resume or end the other flusher."
                    ) from None
                time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _timeout_error(self, timeout: float) -> OperationError:
        heartbeat = self[Word.HEARTBEAT]
        age = (int(time.monotonic() * 1000) - heartbeat) % _WRAP / 1000
        if self._process.is_suspended():
            cause = "It is suspended by a signal or a debugger: resume it."
        elif age > max(timeout, 1):
            cause = f"Its last heartbeat was {duration(age)} ago, so it seems hung: look in the engine's log."
        else:
            cause = f"Its last heartbeat was {duration(age)} ago: try again with a longer timeout."
        return OperationError(
            f"Proxy {self._process.pid} did not acknowledge the flush within {duration(timeout)}. {cause}"
        )


@contextmanager
def open_control_page(process: Process) -> Iterator[ControlPage]:
    """Map the control page of a process, which must pass every guard. No tensor byte is even mapped."""
    process.refuse_engine()
    with process.shared_memory() as path, path.open("r+b", buffering=0) as memory:
        if (length := os.fstat(memory.fileno()).st_size) < PAGE_OFFSET + _MAPPED_BYTES:
            raise OperationError(
                f"The shared memory of process {process.pid} has {length:,} bytes, too few to hold a control "
                "page. Nothing was written. Check the pid, or try again once the proxy has started."
            )
        with (
            mmap.mmap(memory.fileno(), _MAPPED_BYTES, offset=PAGE_OFFSET) as mapping,
            memoryview(mapping) as view,
            view.cast("I") as words,
        ):
            page = ControlPage(process, memory.fileno(), words)
            page.check()
            yield page
