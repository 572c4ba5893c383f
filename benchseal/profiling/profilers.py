"""What `preset = "profile"` asks of a profiler. Each is a module of this package."""

from collections import Counter
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from benchseal.process import Command
from benchseal.readers.folded_stacks import Stack

NANOSECOND = 1e-9


@dataclass(frozen=True)
class SamplingPlan:
    """How to profile a command of some length."""

    tick: float  # seconds between samples; 0 where instructions are counted instead
    repeats: int = 1  # runs of the command in one profile
    unwind: bool = False  # perf finds callers by DWARF, and not by frame pointers


@dataclass
class Profile:
    """The weighted call stacks of one profiled run."""

    stacks: Counter[Stack]  # in nanoseconds on a CPU, or in instructions
    binaries: dict[str, str] = field(default_factory=dict)  # the file of each function, where layout counts
    libraries: set[str] = field(default_factory=set)  # the functions that lie in the system's libraries
    partial: bool = False  # most of the work was out of the profiler's sight


class Profiler(Protocol):
    """The functions that each profiler's module has."""

    def pace(self, seconds: float, *, repeatable: bool) -> SamplingPlan:
        """Choose the pace for a command of this much CPU time. If `repeatable`, it may run again at once."""

    def commands(self, command: Command, pace: SamplingPlan, out: Path) -> list[Command]:
        """Return the commands to run in order. The first fails if the profiled command does."""

    def read(self, out: Path, pace: SamplingPlan) -> Profile:
        """Read the profile that the commands left in `out`.

        Raises UnreadableProfileError. Nothing in `out` may be stored: it has paths and arguments.
        """


def profiler(tool: str) -> Profiler:
    """Import a profiler's module by the tool's name."""
    return cast(Profiler, import_module(f"benchseal.profiling.{tool.replace('-', '_')}"))
