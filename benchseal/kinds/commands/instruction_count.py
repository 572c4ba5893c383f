"""Counting the instructions that a command and its children execute in user space."""

import dataclasses
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from shutil import which
from typing import NamedTuple

from benchseal.errors import OperationError
from benchseal.process import Command, Outcome

_PERF = ["perf", "stat", "--field-separator", ",", "--event", "instructions:u"]
# A hybrid CPU has a row for each kind of core. The fifth field is the share of the time that was counted.
_PERF_ROW = re.compile(r"^(\d+),[^,]*,[^,]*instructions[^,]*,\d+,([\d.]+)", re.MULTILINE)
_CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--branch-sim=no", "--trace-children=yes"]
_SUMMARY = re.compile(rb"^summary: (\d+)", re.MULTILINE)


class UncountedError(Exception):
    """A trial's count cannot be trusted. The message says why."""


class InstructionCounter(NamedTuple):
    """A tool that counts instructions: how to start a command under it, and how to read its total."""

    unit: str  # it names the counter, since two counters' figures cannot be compared
    prefix: Callable[[Path], list[str]]  # given a folder to write in
    total: Callable[[Path, Outcome], float]

    def wrap(self, command: Command, folder: Path) -> Command:
        """Return the command as run under the counter, which writes into `folder`."""
        return dataclasses.replace(command, argv=[*self.prefix(folder), *command.argv])


def _perf_total(folder: Path, outcome: Outcome) -> float:
    """Read perf's count, and refuse one that covers only part of the work."""
    if outcome.lingered:
        raise UncountedError(
            "the command left processes running, which are not counted; have it wait for them"
        )
    rows = _PERF_ROW.findall((folder / "counts").read_text("utf-8", "replace"))
    if len(rows) != 1 or float(rows[0][1]) < 100:
        raise UncountedError(
            "the hardware counted only part of the time; stop other profilers, or pin it with `cpus` to "
            "cores of one kind"
        )
    return float(rows[0][0])


def _cachegrind_total(folder: Path, outcome: Outcome) -> float:
    """Sum cachegrind's counts of all processes, and refuse if one is missing."""
    counts = [_SUMMARY.search(path.read_bytes()) for path in folder.glob("counts.*")]
    if outcome.leftovers or not all(counts) or len(counts) < len(list(folder.glob("log.*"))):
        raise UncountedError(
            "one of the command's processes was killed before it was counted; have it wait for them"
        )
    return float(sum(int(found[1]) for found in counts if found))


def _cachegrind_prefix(folder: Path) -> list[str]:
    """Return the words that start a command under cachegrind."""
    place = str(folder).replace("%", "%%")
    return [*_CACHEGRIND, f"--cachegrind-out-file={place}/counts.%p", f"--log-file={place}/log.%p", "--"]


HARDWARE = InstructionCounter(
    "instructions (hardware)", lambda folder: [*_PERF, "--output", str(folder / "counts"), "--"], _perf_total
)
CACHEGRIND = InstructionCounter("instructions (cachegrind)", _cachegrind_prefix, _cachegrind_total)


@cache
def has_hardware_counters() -> bool:
    """Whether perf can count instructions here.

    Most virtual machines have no counters, and many systems keep them from users.
    """
    if not which("perf"):
        return False
    tried = subprocess.run([*_PERF, "true"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return bool(_PERF_ROW.search(tried.stderr.decode("utf-8", "replace")))


def find_counter() -> InstructionCounter:
    """Return the hardware's counter if there is one, and else cachegrind."""
    if has_hardware_counters():
        return HARDWARE
    if not which("valgrind"):
        raise OperationError(
            "Counting instructions needs valgrind, since perf has no hardware counters here. Install it."
        )
    return CACHEGRIND
