"""Following a store whose folder is renamed while a phase runs."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def tracked(folder: Path) -> Iterator[Callable[[], Path | None]]:
    """Yield a function that says where the folder has gone: None if nowhere, or if that is unknown."""
    if sys.platform == "win32":  # which does not rename a folder that holds an open file
        yield lambda: None
        return
    descriptor = os.open(folder, os.O_RDONLY)

    def moved_to() -> Path | None:
        with contextlib.suppress(OSError):
            path = Path(_path_of(descriptor))
            if path != folder and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return path
        return None

    try:
        yield moved_to
    finally:
        os.close(descriptor)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
