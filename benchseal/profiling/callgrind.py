"""Profiling with callgrind, which counts instructions.

It needs no permission, and is some 50 times slower.
"""

import dataclasses
import re
from collections import Counter
from pathlib import Path

from benchseal.process import Command
from benchseal.profiling.profilers import Profile, SamplingPlan
from benchseal.readers.folded_stacks import Stack, UnreadableProfileError
from benchseal.readers.symbols import UNKNOWN, demangled, function_name
from benchseal.sanitizers.logs import lines

_FLAGS = (
    "--tool=callgrind --trace-children=yes --separate-callers=16 --separate-recs=1 --dump-line=no "
    "--dump-before=fork"  # or each child would count its parent's work again
)
_POSITION = re.compile(r"(c?ob|[cj]?fn)=(?:\((\d+)\))? ?(.*)")
_BETWEEN_CALLERS = re.compile(r"(?<![<&( ])'")  # as against a Rust lifetime's quote


def pace(seconds: float, *, repeatable: bool) -> SamplingPlan:
    return SamplingPlan(0)


def commands(command: Command, pace: SamplingPlan, out: Path) -> list[Command]:
    place = str(out).replace("%", "%%")
    files = [f"--callgrind-out-file={place}/counts.%p", f"--log-file={place}/log.%p"]
    env = {**(command.env or {}), "DEBUGINFOD_URLS": ""}
    return [
        dataclasses.replace(command, argv=["valgrind", *_FLAGS.split(), *files, "--", *command.argv], env=env)
    ]


def read(out: Path, pace: SamplingPlan) -> Profile:
    files = sorted(out.glob("counts.*"))
    last = [path for path in files if len(path.suffixes) == 1]  # those before a fork have a second number
    if not last or len(last) < len(list(out.glob("log.*"))):
        raise UnreadableProfileError("one of the command's processes was killed before it was counted")
    return Profile(sum((read_callgrind(path)[1] for path in files), Counter()))


def looks_like_callgrind(head: str) -> bool:
    """Return whether a file's first lines are those of callgrind's format."""
    has_header = re.search(r"^events: *\S", head, re.MULTILINE) and re.search(r"^fn=", head, re.MULTILINE)
    return head.startswith("# callgrind format") or bool(has_header)


def read_callgrind(path: Path) -> tuple[str, Counter[Stack]]:
    """Return the name of a file's first event, and each function's own count of it under its callers."""
    try:
        event, costs = _costs(path)
    except ValueError as error:
        raise UnreadableProfileError(f"it is damaged: {error}") from None
    chains = {function: _BETWEEN_CALLERS.split(function) for function, _ in costs}
    readable = demangled(name for chain in chains.values() for name in chain)
    stacks: Counter[Stack] = Counter()
    for (function, binary), cost in costs.items():
        leaf, *above = (readable.get(name, name) for name in chains[function])
        callers = [function_name(name) for name in above if not name.isdigit()]  # a depth of recursion
        stacks[(*(name for name in reversed(callers) if name != UNKNOWN), function_name(leaf, binary))] += (
            cost
        )
    return event, +stacks


def _costs(path: Path) -> tuple[str, Counter[tuple[str, str]]]:
    costs: Counter[tuple[str, str]] = Counter()
    names: dict[tuple[str, str], str] = {}
    current = {"fn": "", "ob": ""}
    header: dict[str, str] = {}
    positions, stated, is_call = 1, 0, False
    for line in lines(path):
        if line[:1].isdigit() or line.startswith(("+", "-", "*")):
            if not is_call and (cost := line.split()[positions : positions + 1]):
                costs[current["fn"], current["ob"]] += int(cost[0], 16 if "x" in cost[0] else 10)
            is_call = False
        elif line.startswith("calls="):
            is_call = True  # the next line is what the callee cost
        elif found := _POSITION.match(line):
            kind, number, name = found.groups()
            if number and name:
                names[kind[-2:], number] = name
            elif number and (kind[-2:], number) not in names:
                raise ValueError(f"{line} refers to a name that was never given")
            current[kind] = name or names.get((kind[-2:], number), "")
        elif found := re.match(r"(events|positions|totals|creator): *(\S.*)", line):
            header[found[1]] = found[2]
            positions = len(header.get("positions", "line").split())
            stated += int(found[2].split()[0]) if found[1] == "totals" else 0
    if "events" not in header:
        raise ValueError("it has no line of events")
    if "totals" not in header and header.get("creator", "").startswith("callgrind"):
        raise ValueError("it ends before its totals")
    if stated and stated != costs.total():
        raise ValueError(f"its functions add up to {costs.total():,}, and its totals say {stated:,}")
    return header["events"].split()[0], costs
