"""Profiles from `perf record`, on the CPU clock, which needs no hardware counters."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchseal.process import Command
from benchseal.profiling.profilers import NANOSECOND, Profile, SamplingPlan
from benchseal.readers.folded_stacks import UnreadableProfileError
from benchseal.readers.symbols import IN_KERNEL, UNKNOWN, demangled, function_name
from benchseal.sanitizers.logs import lines

_WORTH_STARTING = 0.25  # seconds of work in a profile: perf takes about as long to start
_MOST_REPEATS = 200
_SAMPLES, _SHORTEST_TICK = 4000, 2.5e-4  # in a profile; each costs the command some microseconds
_RECORD = "record --quiet --event cpu-clock --user-callchains --no-buildid --no-buildid-cache --no-bpf-event"
_STACK_BYTES = 16384  # copied with each sample, for DWARF
_SCRIPT = "script --fields pid,misc,period,ip,sym,dso --no-inline --show-lost-events --kallsyms=/dev/null"
_REPEAT = 'echo $$ >"$0"; n=$1; shift; while [ $((n -= 1)) -ge 0 ]; do (exec "$@") || exit; done'
_SAMPLE = re.compile(r" *(-?\d+) +([A-Za-z]*) +(\d+) *")
_FRAME = re.compile(r"\s+[0-9a-f]+ (.*?) \(([/\[].*)\)")
_SYSTEM_LIBRARY = re.compile(r"(/usr)?/lib(32|64)?/([\w.]+-linux-\w+/)?[^/]+\.so[.\d]*|\[vdso\]")

Frame = tuple[str, str]  # a symbol and its binary


def pace(seconds: float, *, repeatable: bool) -> SamplingPlan:
    repeats = min(math.ceil(_WORTH_STARTING / max(seconds, 1e-6)), _MOST_REPEATS) if repeatable else 1
    return SamplingPlan(round(max(seconds / _SAMPLES, _SHORTEST_TICK), 6), repeats)


def commands(command: Command, pace: SamplingPlan, out: Path) -> list[Command]:
    data = str(out / "perf.data")
    stacks = f"--call-graph=dwarf,{_STACK_BYTES}" if pace.unwind else "-g"
    period = f"--count={round(pace.tick / NANOSECOND)}"
    record = ["perf", *_RECORD.split(), stacks, period, f"--output={data}", "--"]
    loop = ["/bin/sh", "-c", _REPEAT, str(out / "loop"), str(pace.repeats)] if pace.repeats > 1 else []
    # Ubuntu's profile names a server, which perf would ask about every binary that has no symbols.
    offline = {**(command.env or {}), "DEBUGINFOD_URLS": ""}
    return [
        dataclasses.replace(command, argv=[*record, *loop, *command.argv]),
        Command(["perf", *_SCRIPT.split(), f"--input={data}"], command.cwd, offline, stdout=out / "samples"),
    ]


def _samples(path: Path, *, may_lose: bool) -> Iterator[tuple[str, bool, int, list[Frame]]]:
    """Yield each sample's process, whether it was in the kernel, its nanoseconds, and its frames.

    The innermost frame comes first.
    """
    sample: tuple[str, bool, int, list[Frame]] | None = None
    for line in lines(path):
        if sample and (frame := _FRAME.fullmatch(line)):
            sample[3].append((frame[1], frame[2]))
        elif head := _SAMPLE.fullmatch(line):
            if sample:
                yield sample
            sample = (head[1], "K" in head[2], int(head[3]), [])
        elif "PERF_RECORD_LOST" in line:
            if not may_lose:
                raise UnreadableProfileError("perf lost samples, as it does on a very busy machine")
        elif line.strip() and not line.startswith("\t"):
            raise UnreadableProfileError("this version of perf script prints what benchseal cannot read")
    if sample:
        yield sample


def read(out: Path, pace: SamplingPlan) -> Profile:
    loop = (out / "loop").read_text("ascii").strip() if pace.repeats > 1 else None
    raw: Counter[tuple[bool, tuple[Frame, ...]]] = Counter()
    for process, in_kernel, period, seen in _samples(out / "samples", may_lose=pace.unwind):
        if process != loop:
            raw[in_kernel, tuple(seen)] += period
    readable = demangled(symbol for _, frames in raw for symbol, _ in frames)
    profile = Profile(Counter())
    for (in_kernel, frames), weight in raw.items():
        names = [function_name(readable.get(name, name), binary) for name, binary in frames]
        profile.libraries.update(
            name for name, (_, binary) in zip(names, frames, strict=True) if _SYSTEM_LIBRARY.fullmatch(binary)
        )
        leaf, *callers = names or [UNKNOWN]
        # Without frame pointers, the walk up the stack soon leaves the code.
        callers = callers[: callers.index(UNKNOWN)] if UNKNOWN in callers else callers
        if in_kernel:
            leaf = IN_KERNEL.strip() if leaf == UNKNOWN else leaf + IN_KERNEL
        elif frames:
            profile.binaries[leaf] = frames[0][1]
        profile.stacks[(*reversed(callers), leaf)] += weight
    return profile
