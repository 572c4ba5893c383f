"""Recognising a tool's output in whatever a command wrote."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from benchseal.files import marked_encoding
from benchseal.sanitizers.logs import chunks
from benchseal.schemas.evidence import MAX_FINDINGS, MAX_KERNELS, EvidenceReading

TOOLS = ("compute-sanitizer", "valgrind", "sanitizer", "ncu", "nsys")
_WORST_FIRST = ("findings", "unavailable", "clean", "recorded")
_LOG_SUFFIXES = (".stdout", ".stderr", ".log", ".txt")


class Reader(Protocol):
    """The functions that each tool's module has."""

    def present(self, text: str) -> bool:
        """Whether these lines hold the tool's output."""

    def read(self, paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
        """Read the files of one run. With no sign of the tool in them, it was unavailable."""


def reader(tool: str) -> Reader:
    """Import the module that reads a tool's output."""
    return cast(Reader, import_module(f"benchseal.sanitizers.{tool.replace('-', '_')}"))


def detect(paths: Sequence[Path], returncode: int | None) -> EvidenceReading | None:
    """Read the output of every tool found in `paths`; None when there is none. The worst status wins."""
    found: dict[str, list[Path]] = {}
    for path in filter(_may_be_a_log, paths):
        absent = list(TOOLS)
        for text in chunks(path):
            for tool in [tool for tool in absent if reader(tool).present(text)]:
                found.setdefault(tool, []).append(path)
                absent.remove(tool)
    readings = [reader(tool).read(files, returncode) for tool, files in found.items()]
    if len(readings) <= 1:
        return next(iter(readings), None)
    readings.sort(key=lambda reading: _WORST_FIRST.index(reading.status))
    kernels = [kernel for reading in readings for kernel in reading.kernels]
    return EvidenceReading(
        format="+".join(reading.format for reading in readings),
        status=readings[0].status,
        errors=sum(reading.errors for reading in readings),
        warnings=sum(reading.warnings for reading in readings),
        findings=[finding for reading in readings for finding in reading.findings][:MAX_FINDINGS],
        kernels=kernels[:MAX_KERNELS],
        kernels_omitted=len(kernels[MAX_KERNELS:]) + sum(reading.kernels_omitted for reading in readings),
        problems=list(dict.fromkeys(problem for reading in readings for problem in reading.problems)),
    )


def _may_be_a_log(path: Path) -> bool:
    """Leave out pipes, and binary files: a profile or a program can hold a tool's own messages."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            head = stream.read(4096)
    except OSError:
        return False
    return b"\0" not in head or path.suffix in _LOG_SUFFIXES or marked_encoding(head) == "utf-16"
