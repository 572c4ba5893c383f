"""A named pipe whose contents are thrown away, for programs that take a shortcut on the null device."""

import os
import sys
import threading
from pathlib import Path

assert sys.platform != "win32"


class Drain:
    """Makes a named pipe, and reads it empty from a thread until `close`."""

    def __init__(self, path: Path) -> None:
        os.mkfifo(path)
        self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(path, os.O_WRONLY)  # so that the pipe has no end between two commands
        os.set_blocking(self._reader, True)
        self.path = path
        threading.Thread(target=self._discard, daemon=True).start()

    def _discard(self) -> None:
        while os.read(self._reader, 1 << 16):
            pass
        os.close(self._reader)

    def close(self) -> None:
        os.close(self._writer)
        self.path.unlink(missing_ok=True)
