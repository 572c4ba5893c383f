"""The content that this machine has received, kept by hash so that it is fetched once."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from benchseal.files import replace, sha256_file, temporary_beside
from benchseal.folders import work_subfolder

# A large file is hard-linked into a run's folder. This time of change shows that no command wrote to it.
_UNTOUCHED = 10**9
_KEPT_SECONDS = 30 * 86400


class ContentCache:
    """A folder of files that are named by their SHA-256."""

    def __init__(self) -> None:
        self._folder = work_subfolder("sent", "files")

    def path(self, sha256: str) -> Path:
        return self._folder / sha256

    def has(self, sha256: str, size: int) -> bool:
        """Whether the content is here, and unchanged. Asking counts as using it."""
        with contextlib.suppress(FileNotFoundError):
            status = self.path(sha256).stat()
            if (status.st_size, status.st_mtime) == (size, _UNTOUCHED):
                os.utime(self.path(sha256), (time.time(), _UNTOUCHED))
                return True
        return False

    def add(self, sha256: str, write: Callable[[Path], object]) -> bool:
        """Keep the file that `write` makes, if it has this hash. Return whether it has."""
        temporary = temporary_beside(self.path(sha256))
        try:
            write(temporary)
            if sha256_file(temporary) != sha256:
                return False
            os.utime(temporary, (time.time(), _UNTOUCHED))
            replace(temporary, self.path(sha256))
        finally:
            temporary.unlink(missing_ok=True)
        return True

    def drop_unused(self) -> None:
        """Delete what no package has needed for 30 days."""
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_atime < time.time() - _KEPT_SECONDS:
                    path.unlink()
