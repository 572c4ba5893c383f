"""Makes Python import a project from its checkout, wherever else it is installed.

benchseal copies this file to `sitecustomize.py` on a revision's PYTHONPATH, and appends a call to
`install`. It runs in the user's Python, which may be old, and imports nothing that start-up has not.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


class _Finder:
    """An import finder that prefers the checkout's copy of a module to the user's own."""

    def __init__(self, repository: str, checkout: str, roots: "list[str]") -> None:
        self.repository, self.checkout, self.roots = repository, checkout, roots
        self.at_start = set(map(os.path.realpath, sys.path))
        self.standard = os.path.realpath(os.path.dirname(os.__file__))
        self.paths: Any = next(
            each for each in sys.meta_path if getattr(each, "__name__", "") == "PathFinder"
        )
        self.asking: set[str] = set()

    def _usual(self, name: str, path: "Any", target: "Any") -> "Any":
        """Return the spec that the other finders give. One of them may ask all the others too."""
        self.asking.add(name)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            return next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        finally:
            self.asking.discard(name)

    def _mirrored(self, path: str) -> str:
        """Return the checkout's path for a file of the user's repository, or "" for any other."""
        mine = _inside(path, self.repository) and not _installed(path)
        return self.checkout + path[len(self.repository) :] if mine else ""

    def _is_the_benchmarks(self, folder: str) -> bool:
        """Return whether a script lies in the folder or added it, and it holds no project code."""
        if folder in self.at_start or self._mirrored(folder) in self.roots or _installed(folder):
            return False
        return folder in map(os.path.realpath, sys.path)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name in self.asking or (path and not any(_inside(each, self.checkout) for each in path)):
            return None
        spec = self._usual(name, path, target)
        if not (spec and spec.has_location) or _inside(spec.origin, self.checkout):
            return spec
        origin = os.path.realpath(spec.origin)
        place = os.path.dirname(origin) if spec.submodule_search_locations else origin
        folder, mirrored = os.path.dirname(place), self._mirrored(origin)
        if _inside(origin, self.standard) and not _installed(origin):
            return spec
        if not path and self._is_the_benchmarks(folder):
            return spec
        for each in filter(None, [self._mirrored(folder), *(path or self.roots)]):
            own = self.paths.find_spec(name, [each]) if _inside(each, self.checkout) else None
            if own and own.has_location:
                return own
        if mirrored and os.path.isfile(mirrored):  # installed under another name than its folder's
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, mirrored)
        if mirrored and path and all(_inside(each, self.checkout) for each in path):
            raise ModuleNotFoundError("No module named " + repr(name) + " in this revision", name=name)
        return spec


def install(repository: str, checkout: str, roots: "list[str]") -> None:
    """Install the finder.

    The roots go last on the path, behind the standard library and a checkout's own environment.
    """
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if each != here and each not in roots] + roots
    finder, mine = _Finder(repository, checkout, roots), sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the one that this one hides
    except ImportError:
        sys.modules[__name__] = mine
    finally:
        sys.meta_path.insert(0, finder)
