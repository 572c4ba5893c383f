"""Putting other files in the place of built ones, for a while.

A file that is replaced at its own path is reached however a command finds it, and the command is the same
for every layout. The original keeps its inode and its time under another name. A process of its own session
puts it back if this one is killed, and a journal lets the next run do so if both are.
"""

import contextlib
import os
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from benchseal.errors import OperationError
from benchseal.files import write_json
from benchseal.layouts import _restore
from benchseal.layouts._restore import ASIDE, NEXT, beside, link_or_copy

_JOURNAL = "swapped"


@contextlib.contextmanager
def _locked(entry: Path) -> Iterator[int]:
    """Lock a build's journal of swaps.

    A guardian inherits the lock, so that whoever comes next waits for it to finish.
    """
    if sys.platform == "win32":
        raise OperationError("Layouts need Linux.")
    import fcntl

    with (entry / f"{_JOURNAL}.lock").open("a") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield stream.fileno()


def recover(entry: Path) -> None:
    """Undo the swaps that a killed run left of a build. The caller holds its entry in the checkout cache."""
    if (entry / _JOURNAL).exists():
        with _locked(entry):
            _restore.undo(str(entry / _JOURNAL))


def _identity(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class FileSwap:
    """Sets built files aside for the length of a `with` block, so that others can take their places."""

    def __init__(self, entry: Path, paths: Sequence[str], *, hidden: bool = False) -> None:
        """Prepare to set `paths` aside.

        With `hidden` the files are taken away, so that a build makes them again.
        """
        self._journal, self._paths, self._hidden = entry / _JOURNAL, paths, hidden
        self._stack = contextlib.ExitStack()
        self._placed: dict[str, tuple[int, int, int] | None] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context(_locked(self._journal.parent))
            guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", _restore.__file__, self._journal],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
            )
            stack.enter_context(guardian)
            assert guardian.stdout
            guardian.stdout.read(1)  # its start must not overlap a trial
            for path in self._paths:
                _restore.put_back(path, hidden=False)
            write_json(self._journal, {"paths": list(self._paths), "hidden": self._hidden})
            stack.callback(_restore.undo, str(self._journal))
            for place, path in enumerate(self._paths):
                os.rename(path, beside(path, ASIDE))
                if self._hidden:
                    link_or_copy(beside(path, ASIDE), _restore.spare(str(self._journal), place))
                else:
                    self._place(path, beside(path, ASIDE))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def is_intact(self, path: str) -> bool:
        """Whether what was last put there is still there."""
        return _identity(path) == self._placed[path]

    def put(self, path: str, source: Path | None) -> None:
        """Put `source` in the place of the file at `path`.

        None is the original. A stand-in gets its time, so that no `make` takes it for new or stale.
        """
        if source:
            original = os.stat(beside(path, ASIDE))
            os.chmod(source, stat.S_IMODE(original.st_mode))
            os.utime(source, ns=(original.st_atime_ns, original.st_mtime_ns))
        self._place(path, source or beside(path, ASIDE))

    def _place(self, path: str, source: str | Path) -> None:
        if _identity(path) != _identity(str(source)):
            link_or_copy(str(source), beside(path, NEXT))
            os.replace(beside(path, NEXT), path)
        self._placed[path] = _identity(path)
