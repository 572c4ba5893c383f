"""The `[environment]` table: the Python packages that the measuring machine installs for a campaign."""

import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from benchseal.config.fields import Table, Text, either
from benchseal.files import read_lines, sha256_file, work_folder

_INCLUDES = re.compile(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)")
_LOCAL_PATH = re.compile(
    r"(?:(?:-e|--editable)[\s=]*)?(?:[\w.\[\],-]+\s*@\s*)?(?:file:(?://)?)?"
    r"([./~][^\s\[;]*|[\w.-]+/[^\s\[;]*|[\w.+-]+\.whl)"
)


class Environment(Table):
    """A Python environment, which the measuring machine builds with uv and puts first on `PATH`.

    It is kept until this table or the files that it names change.
    """

    requirements: Annotated[Text | list[Text], either("a file's name, or a list of requirements")] = []
    """A list of packages, or a file such as `requirements.txt` or `pyproject.toml`. A wheel in your project
    is allowed, and a folder such as `-e .` is not."""
    python: Text | None = None
    """A version of Python, such as `"3.12"`. Default: the one that runs benchseal on that machine."""


@dataclass
class EnvironmentPlan:
    """What an `[environment]` comes to in one campaign's folder."""

    table: Environment
    root: Path
    files: list[Path] = field(default_factory=list)  # of requirements, and the wheels that those name
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(given := self.table.requirements, str):
            self._add_file(self.root / given)
        else:
            self._add_lines(given, self.root)
        wanted = self.table.python or platform.python_version()
        key = [self.table.requirements, wanted, platform.machine(), list(map(sha256_file, self.files))]
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        self.folder = work_folder().absolute() / "environments" / name

    @property
    def marker(self) -> Path:
        """The file that is written once the environment is whole."""
        return self.folder / "benchseal-installed"

    def activated(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return a command's variables with the environment's programs first on PATH."""
        programs = self.folder / ("Scripts" if sys.platform == "win32" else "bin")
        path = os.pathsep.join(filter(None, [str(programs), variables.get("PATH")]))
        return {**variables, "PATH": path, "VIRTUAL_ENV": str(self.folder)}

    def _add_file(self, given: Path) -> None:
        if not (path := Path(os.path.abspath(given))).is_file():
            self.problems.append(
                f"environment.requirements: there is no file {path}; for packages, write a list"
            )
        elif path not in self.files:
            self.files.append(path)
            if path.suffix not in (".toml", ".py", ".cfg"):
                self._add_lines(list(read_lines(path)), path.parent)

    def _add_lines(self, lines: list[str], folder: Path) -> None:
        """Add the files that requirements name. A folder is refused, since a kept install would go stale."""
        for line in (each.partition(" #")[0].strip() for each in lines):
            if included := _INCLUDES.fullmatch(line):
                if "://" not in included[1]:
                    self._add_file(folder / included[1])
            elif local := _LOCAL_PATH.match(line):
                if (path := Path(os.path.abspath(self.root / local[1]))).is_file():
                    self.files.append(path)
                else:
                    self.problems.append(
                        f"environment.requirements: {line!r} is not a package or a wheel. An environment is "
                        "kept, so a folder's code would go stale in it; remove the line, and use PYTHONPATH "
                        "or a build for your own code"
                    )
