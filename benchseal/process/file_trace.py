"""The files that a command and its descendants were seen to touch."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from benchseal.errors import OperationError
from benchseal.process.executables import ELF_MAGIC, head
from benchseal.process.supervisor import Command, Outcome, Supervisor, find_program

_KINDS = ("ran", "read", "listed", "updatable", "written", "touched")
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_RAISERS = ("sudo", "doas", "pkexec", "podman", "singularity", "apptainer")
_FIRST_WORD = re.compile(r"""(?:^|[;&|("'`]|\b(?:then|do|else|exec|time)\b)[ \t]*([\w./+-]+)""", re.MULTILINE)
_LARGEST_SCRIPT = 1 << 18
_SLOWED = 0.02  # of a command's time, spent noting its calls


class UntraceableError(OperationError):
    """This system does not let commands be observed. The message ends a sentence that says so."""


@dataclass
class FileTrace:
    """The files that commands used, by what they did with them.

    Absolute names, with their links kept. They are what was asked for, so some name no file.
    """

    ran: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)  # folders
    updatable: set[str] = field(default_factory=set)  # opened to read, with the right to write or create
    written: set[str] = field(default_factory=set)  # also the new names of what was moved or linked
    touched: set[str] = field(default_factory=set)  # given a new time and nothing else
    gap: str = ""  # why there may be more
    hindrance: str = ""  # why the command could not do what it does unobserved
    disturbed: bool = False  # if it failed, being observed may be the cause

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        """Read the trace in the outcome of a TracingSupervisor."""
        seen: dict[str, Any] = outcome.seen or {}
        trace = cls(gap=seen.get("gap", ""), hindrance=seen.get("hindrance", ""))
        for kind in _KINDS:
            setattr(trace, kind, set(_tidy(seen.get(kind, ()))))
        for program in list(trace.ran):
            trace._follow(program)
        if outcome.ended == "exited":
            trace.disturbed = bool(trace.hindrance or seen.get("interrupted"))
        else:
            slowed = seen.get("held_seconds", 0) > _SLOWED * outcome.wall
            trace.disturbed = outcome.ended != "flood" and bool(trace.hindrance or slowed)
        return trace

    def absorb(self, other: "FileTrace") -> None:
        """Add another trace's files to this one."""
        for kind in _KINDS:
            getattr(self, kind).update(getattr(other, kind))

    def _follow(self, program: str) -> None:
        """Add a script's interpreter, which the kernel opens itself with no call to be seen."""
        start = head(program, 256)
        if start.startswith(ELF_MAGIC + b"\x01"):
            self.gap = f"{os.path.basename(program)} is a 32-bit program"
        elif (line := re.match(rb"#!\s*(/[^\s\0]+)", start)) and os.fsdecode(line[1]) not in self.ran:
            self.ran.add(os.fsdecode(line[1]))
            self._follow(os.fsdecode(line[1]))


def _tidy(names: Iterable[bytes]) -> Iterator[str]:
    """Yield traced names as normal paths, without those of /proc, /sys and /dev."""
    for name in map(os.fsdecode, names):
        before, parent, after = name.rpartition("/../")
        if parent:  # what `..` means depends on the links before it
            name = f"{os.path.realpath(before + parent)}/{after}"
        name = os.path.normpath("/" + name.lstrip("/"))
        if not name.startswith(_NO_FILES) or name.startswith("/dev/shm/"):
            yield name


def needs_privileges(command: Command) -> str | None:
    """Name a program such as `sudo` that the command, or a script that it names, seems to start."""
    if sys.platform != "linux" or os.geteuid() == 0:
        return None
    cwd, env = command.cwd or Path(), os.environ if command.env is None else command.env
    texts = [command.argv[0], *(word for word in command.argv[1:] if " " in word or word in _RAISERS)]
    for word in dict.fromkeys(re.findall(r"[\w./+-]+", " ".join(command.argv))):
        script = head(str(find_program(word, cwd, env) or cwd / word), _LARGEST_SCRIPT)
        if script.startswith(b"#!") or word.endswith((".sh", ".py")):
            lines = os.fsdecode(script).splitlines()
            texts += (line for line in lines if any(map(line.partition("#")[0].count, _RAISERS)))
    for word in dict.fromkeys(_FIRST_WORD.findall("\n".join(texts))):
        path = find_program(word, cwd, env)
        if path and (path.name in _RAISERS or path.stat().st_mode & stat.S_ISUID):
            return path.name
    return None


class TracingSupervisor(Supervisor):
    """A supervisor whose outcomes have a trace. Raises UntraceableError where the system forbids that."""

    _LINUX_HELPER = "_tracing.py"

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise UntraceableError("benchseal can observe commands only on Linux")
        super().__init__()
        try:
            refusal = self._receive()
        except OperationError:
            refusal = "this system ends a process that asks for a seccomp listener"
        except BaseException:
            self.close()
            raise
        if refusal:
            self.close()
            raise UntraceableError(refusal)
