"""Files that the pilot's commands made and then used, such as a program that `prepare` builds if it must.

They cannot be frozen, since any trial may make them again. But one that something else changed between
two phases, and that the later phase's trials then left alone, was swapped.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchseal.files import read_json, sha256_file, signature
from benchseal.freeze.policy import is_code
from benchseal.store.run import Run

_NOTE = "generated.json"


class Generated:
    """Notices generated files that something other than the trials replaced between two phases."""

    def __init__(self, run: Run) -> None:
        """Note how the generated files stand. Call it at the start of a phase."""
        self._run, note = run, run.state / _NOTE
        self._left = dict(read_json(note)) if note.exists() else {}  # by the last phase that ran trials here
        self._at_start = {path: signature(path) for path in self._left}

    def swapped(self, paths: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Return the names of the programs that were replaced, and those of the data files."""
        code, data = [], []
        for name, path in paths.items():
            if path in self._left and os.path.isfile(path):
                digest, then = self._left[path]
                if then[:3] != (now := signature(path))[:3] and now == self._at_start[path]:
                    if not digest:
                        data.append(name)
                    elif digest != _digest(path):
                        code.append(name)
        return code, data

    def remember(self, paths: Iterable[str]) -> None:
        """Note how the phase left these files, for the next phase on this machine."""
        left = {path: [_digest(path), signature(path)] for path in paths if os.path.isfile(path)}
        if left != self._left:
            self._run.remember(_NOTE, left)


def _digest(path: str) -> str | None:
    return sha256_file(Path(path)) if os.access(path, os.R_OK) and is_code(path) else None
