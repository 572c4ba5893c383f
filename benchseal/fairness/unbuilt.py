"""Finding changed sources that need a build, where nothing compiled any source of the checkout."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

from benchseal.config.portable_paths import PortablePaths
from benchseal.fairness.file_kinds import is_build_product, is_manifest, is_test, needs_build
from benchseal.fairness.usage import Pair, Usage
from benchseal.masking.names import is_example
from benchseal.process.executables import head

_INTERPRETER = re.compile(r"(python|pypy|node|deno|bun|ruby|perl|php|lua|julia|R|(ba|da|z)?sh|uv)[\d.t]*")
_EXTENSION = re.compile(rb"Python\.h|pybind11|nanobind|torch/extension|pyo3|node_api|napi|ruby\.h")
# These recipes build every source of their language below them, without naming any.
_IMPLICIT = {".rs": "Cargo.toml", ".go": "go.mod", ".java": "pom.xml", ".ts": "tsconfig.json"}
_MOST_BYTES = 1 << 20  # of each file that is searched


class UnbuiltSources:
    """The changed sources of compiled languages that one side never built."""

    def __init__(self, pair: Pair, side: Usage, places: PortablePaths) -> None:
        self._pair, self._side, self._places = pair, side, places

    @cached_property
    def names(self) -> list[str]:
        """All of them. There are none once a build, a hook or a command has compiled anything."""
        if self._side.build.read is None or any(map(needs_build, self._side.read)):
            return []
        return sorted(name for name in self._pair.changed if needs_build(name))

    def within_reach(self) -> list[str]:
        """Return those that may be part of what the trials ran, or would have run had it been built."""
        if not self.names or self._runs_native_code():
            return self.names
        shipped = (name for name in self.names if not (is_example(name) or is_test(name)))
        return list(filter(self._is_referred_to, shipped))

    def _runs_native_code(self) -> bool:
        """Whether the trials ran a compiled program that is neither the system's nor an interpreter.

        Libraries count where they lie in or near the project, and not among installed packages.
        """
        for path in filter(is_build_product, self._side.used):
            if self._places.is_system(path) or _INTERPRETER.fullmatch(os.path.basename(path)):
                continue
            is_installed = re.search(r"/(site-packages|node_modules|lib-dynload)/|/libpython", path)
            if path in self._side.ran or (self._places.is_near(path) and not is_installed):
                return True
        return False

    @cached_property
    def _folders(self) -> set[PurePosixPath]:
        """The folders that hold the scripts that the trials used, and those above them."""
        return {folder for name in self._side.own_code for folder in PurePosixPath(name).parents}

    @cached_property
    def _words(self) -> set[str]:
        """The words in the scripts that the trials used, and in the recipes in the folders above those."""
        side = self._side
        recipes = (name for name in side.build.tracked if is_manifest(name))
        near = [name for name in recipes if PurePosixPath(name).parent in self._folders]
        text = b" ".join(head(side.path_of(name), _MOST_BYTES) for name in (*side.own_code, *near))
        words = set(re.findall(r"[A-Za-z0-9]+", text.decode("latin-1")))
        return words | {word.removeprefix("lib") for word in words}

    def _mentions(self, parts: Iterable[str]) -> bool:
        pieces = (re.findall(r"[A-Za-z0-9]+", part) for part in parts)
        return any(each and self._words.issuperset(each) for each in pieces)

    def _is_referred_to(self, name: str) -> bool:
        """Whether a source is an extension, lies among the scripts that ran, or is named by them or a recipe.

        One source stands for its neighbours, since they are often built together.
        """
        source, tracked = PurePosixPath(name), self._side.build.tracked
        above = self._folders.intersection(source.parents)
        recipe = _IMPLICIT.get(source.suffix)
        if len(above) > 1 or any(recipe and str(folder / recipe) in tracked for folder in above):
            return True
        beside = [each for each in tracked if os.path.dirname(each) == os.path.dirname(name)]
        return self._mentions(source.parent.parts) or any(
            each.endswith((".pyx", ".pxd"))
            or self._mentions([PurePosixPath(each).stem])
            or _EXTENSION.search(head(self._pair.any_copy(each), _MOST_BYTES))
            for each in filter(needs_build, {name, *beside})
        )
