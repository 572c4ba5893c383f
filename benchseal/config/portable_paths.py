"""Names for files that still hold in another folder, or on another machine.

A file in or near the campaign's folder is `lib/a.py` or `../lib/a.py`. One in a Python environment is
`<python>/lib/…`, which counts from wherever PATH then finds `python`. One in the checkout of the variant
`main` is `rev:main:lib/a.py`, from the repository's top. The rest are `~/a` or `/a`.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

EXECUTABLE, LIBRARY, REVISION = "executable:", "library:", "rev:"
_SYSTEM = re.compile(
    r"/(s?bin|lib\w*|etc|run|boot|snap|(nix|gnu)/store|var/(lib|run|log|lock|cache|spool|db)|System|Library"
    r"|usr/(?!local/|src/)[^/]+|usr/local/(nvidia|share/(fonts|ca-certificates)))/"
)


def inside(path: str, folder: str) -> bool:
    """Whether a path lies somewhere under a folder."""
    return path.startswith(folder.rstrip(os.sep) + os.sep)


class PortablePaths:
    """Converts between this machine's paths and their portable names."""

    def __init__(
        self,
        root: Path,
        programs: Mapping[str, str] | None = None,
        checkouts: Mapping[str, Path] | None = None,
    ) -> None:
        """Take the campaign's folder and the checkouts.

        `programs` are files by their frozen names; those that were found on PATH anchor other names.
        """
        self.root, self.home = os.path.realpath(root), os.path.expanduser("~")
        self.temporary = {"/tmp", "/var/tmp", "/dev/shm", os.path.realpath(tempfile.gettempdir())}
        self._checkouts = (
            {
                f"{REVISION}{variant}:": str(checkouts[variant])
                for variant in sorted(checkouts, key=len, reverse=True)  # a variant's name may hold a colon
            }
            if checkouts
            else {}
        )
        self._prefixes = {
            f"<{name.removeprefix(EXECUTABLE)}>": os.path.dirname(os.path.dirname(path))
            for name, path in (programs or {}).items()
            if name.startswith(EXECUTABLE) and "/" not in name
        }

    @cached_property
    def _environments(self) -> dict[str, str]:
        """The label of each Python environment, by its folder."""
        found: dict[str, str] = {}
        for label in sorted(self._prefixes, key=lambda each: (not each.startswith("<python"), each)):
            prefix = self._prefixes[label]
            if not self.is_system(f"{prefix}/lib/") and any(Path(prefix).glob("lib/p*/site-packages")):
                found.setdefault(prefix, label)
        return found

    def is_common(self, folder: str) -> bool:
        """Whether a folder holds unrelated things, so that sharing it makes no two files neighbours."""
        above_home = inside(self.home + os.sep, folder)
        shallow = folder.count(os.sep) < 2 or folder == os.path.dirname(folder)
        return above_home or shallow or folder in self.temporary

    @cached_property
    def _neighbourhood(self) -> str:
        """The campaign's folder, or the highest above it that is likely to move with it."""
        folder = self.root
        while not (self.is_common(parent := os.path.dirname(folder)) or _SYSTEM.fullmatch(parent + "/")):
            folder = parent
        return folder

    def in_checkout(self, path: str) -> tuple[str, str] | None:
        """Split a path in a checkout into the checkout's label and the path from its top.

        None for other paths.
        """
        for label, top in self._checkouts.items():
            if inside(path + os.sep, top):
                return label, path[len(top) + 1 :].replace(os.sep, "/")
        return None

    def is_near(self, path: str) -> bool:
        """Whether a path lies in a checkout, or in a folder that is likely to move with the campaign."""
        return inside(path, self._neighbourhood) or bool(self.in_checkout(path))

    def is_system(self, path: str) -> bool:
        """Whether a file is the operating system's. A project may lie in /var/lib, and a link lead out."""
        if self.in_checkout(path):
            return False
        if not _SYSTEM.match(path) or (self.is_near(path) and _SYSTEM.match(self.root + "/")):
            return False
        return bool(_SYSTEM.match(os.path.realpath(path) + "/"))

    def name(self, path: str) -> str:
        """Return a path's portable name."""
        if halves := self.in_checkout(path):
            return "".join(halves)
        for prefix, label in self._environments.items():
            if path.startswith((f"{prefix}/lib/", f"{prefix}/lib64/")):
                return label + path.removeprefix(prefix)
        if inside(path, self.root):
            name = path.removeprefix(self.root).lstrip(os.sep)
            return f"./{name}" if name.startswith(("<", "~/", *self._checkouts)) else name
        if path == self.root or self.is_near(path + os.sep):
            return os.path.relpath(path, self.root)
        return self.fixed_name(path)

    def fixed_name(self, path: str) -> str:
        """Return a name that does not count from the campaign's folder: `~/a` or `/a`."""
        return "~" + path.removeprefix(self.home) if self.home != "/" and inside(path, self.home) else path

    def locate(self, name: str) -> str | None:
        """Return the path of a portable name.

        None if it is in a Python environment that PATH does not lead to.
        """
        for label, top in self._checkouts.items():
            if name.startswith(label):
                return os.path.normpath(os.path.join(top, name.removeprefix(label)))
        if name.startswith("<"):
            label, _, rest = name.partition("/")
            return f"{self._prefixes[label]}/{rest}" if label in self._prefixes else None
        if name.startswith("~/"):
            return self.home + name[1:]
        path = os.path.join(self.root, name)
        return os.path.normpath(path) if name.startswith(".") else path


def is_outside(name: str) -> bool:
    """Whether a name's file need not come along with a copy of the campaign's folder."""
    return name.startswith(("/", "~/", "../", "<", EXECUTABLE, LIBRARY))
