"""A named pipe that a thread reads while commands print into it, so that their output needs no room."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_LAST_BYTES_SECONDS = 5.0  # in case a process that is none of ours was handed the pipe, and keeps it open


def _discard(pipe: BinaryIO) -> None:
    while os.read(pipe.fileno(), 1 << 16):
        pass


class Drain:
    """Makes a named pipe, and has a thread call `read` on it. By default that throws everything away."""

    def __init__(self, path: Path, read: Callable[[BinaryIO], object] = _discard) -> None:
        assert sys.platform != "win32"
        os.mkfifo(path)
        self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(path, os.O_WRONLY)  # so that the pipe has no end between two commands
        os.set_blocking(self._reader, True)
        self.path, self._thread = path, threading.Thread(target=self._read, args=(read,), daemon=True)
        self._thread.start()

    def _read(self, read: Callable[[BinaryIO], object]) -> None:
        with open(self._reader, "rb") as pipe:
            read(pipe)

    def close(self) -> None:
        """End the pipe, and wait until all that was printed has been read."""
        os.close(self._writer)
        self.path.unlink(missing_ok=True)
        self._thread.join(_LAST_BYTES_SECONDS)
