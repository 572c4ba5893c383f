"""The links that a build was seen to make, kept so that they can be made again."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchseal.files import read_json, write_json
from benchseal.process.file_trace import TracingSupervisor

_WRITTEN = "written"


@dataclass(frozen=True, eq=False)
class Link:
    """One run of a linker that a build was seen to make."""

    program: str
    words: list[str]  # with those of its response files
    cwd: str
    env: dict[str, str]
    output: str
    is_go: bool
    saved: dict[str, str]  # copies of its inputs, by their paths

    def input(self, name: str) -> str:
        """Return what a word stands for now: its saved copy, if the build went on to remove or change the
        file.
        """
        copy = self.saved.get(os.path.join(self.cwd, name))
        return copy if copy and os.path.isfile(copy) else name


class LinkSupervisor(TracingSupervisor):
    """A tracing supervisor that also writes each link into `folder`."""

    _LINUX_HELPER = "_linking.py"

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self._send(str(folder))


class LinkLog:
    """The recorded links of one build, and the files that it wrote."""

    def __init__(self, entry: Path) -> None:
        """Open the log in `entry`, the build's folder in the checkout cache."""
        self.folder = entry / "links"

    def clear(self) -> None:
        """Forget all that was recorded."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def links(self) -> list[Link]:
        """Return the links, the newest first. A record that a kill cut short is left out."""
        found = []
        for path in sorted(self.folder.glob("*.json"), reverse=True):
            with contextlib.suppress(OSError, ValueError, TypeError):
                found.append(Link(**read_json(path)))
        return found

    def close(self, written: set[str]) -> None:
        """Record the files that a build wrote, and drop the saved copies of the inputs that it left
        unchanged.
        """
        for path, copy in {pair for link in self.links() for pair in link.saved.items()}:
            with contextlib.suppress(OSError):
                now, then = os.stat(path), os.stat(copy)
                if (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns):
                    shutil.rmtree(os.path.dirname(copy))
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / _WRITTEN, sorted(written | (self.written() or set())))

    def written(self) -> set[str] | None:
        """Return the files that the build made, or None if it was never traced to its end."""
        try:
            return set(read_json(self.folder / _WRITTEN))
        except (OSError, ValueError):
            return None
