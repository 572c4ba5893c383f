"""Profiles of Python code from py-spy.

Left to itself, py-spy misses a program's first imports, drops its exit code, and counts the time that it
waits for a CPU. `_spy_gate.py` and `_spy_launcher.py` see to the first two, and give the CPU time.
"""

import dataclasses
import os
import re
import shutil
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path

from benchseal.files import read_json
from benchseal.process import Command
from benchseal.process.supervisor import find_program
from benchseal.profiling.profilers import NANOSECOND, Profile, SamplingPlan
from benchseal.readers.folded_stacks import Stack, UnreadableProfileError

_SAMPLES, _SHORTEST_TICK = 10_000, 5e-4
_PYTHON = re.compile(r"""(^|[\s/;&|("'])(python[\d.]*|pytest|uv run)["']?(\s|$)""")
_COMPREHENSION = re.compile(r"<(listcomp|setcomp|dictcomp|genexpr)>$")


def runs_python(command: Command) -> bool:
    """Return whether a command seems to run Python. The first profile shows whether that is so."""
    if _PYTHON.search(" ".join(command.argv)):
        return True
    program = find_program(command.argv[0], command.cwd or Path(), command.env or {})
    if not (program and os.access(program, os.R_OK)):
        return False
    with program.open("rb") as stream:
        head = stream.read(4096)
    return head.startswith(b"#!") and b"python" in head


def pace(seconds: float, *, repeatable: bool) -> SamplingPlan:
    return SamplingPlan(1 / max(round(1 / max(seconds / _SAMPLES, _SHORTEST_TICK)), 1))


def commands(command: Command, pace: SamplingPlan, out: Path) -> list[Command]:
    here, env = Path(__file__).parent, dict(command.env or {})
    (out / "gate").mkdir()
    shutil.copyfile(here / "_spy_gate.py", out / "gate" / "sitecustomize.py")
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(out / "gate"), env.get("PYTHONPATH")]))
    launcher = [sys.executable, "-I", "-S", str(here / "_spy_launcher.py")]
    return [
        dataclasses.replace(
            command, argv=[*launcher, str(out), str(round(1 / pace.tick)), *command.argv], env=env
        )
    ]


@lru_cache(maxsize=4096)
def _short(file: str) -> str:
    """Return a file's path from its outermost package, which is the same in every checkout."""
    folder, name = os.path.split(file)
    while os.path.isfile(f"{folder}/__init__.py") and not os.path.exists(f"{folder}/.git"):
        folder, package = os.path.split(folder)
        if not package:
            break
        name = f"{package}/{name}"
    return name


def _stack(frames: list[tuple[str, str]]) -> Stack:
    """Turn py-spy's frames into a stack.

    A comprehension is part of its function, as it is from Python 3.12 on.
    """
    kept: list[tuple[str, str]] = []
    for function, file in frames:
        is_inner = _COMPREHENSION.search(function) and kept and kept[-1][1] == file
        if file and not is_inner:  # one without a file is a process, under its whole command line
            kept.append((function, file))
    return tuple(f"{function.replace('.<locals>', '')} ({_short(file)})" for function, file in kept)


def read(out: Path, pace: SamplingPlan) -> Profile:
    if not (out / "pid").exists():
        raise UnreadableProfileError("no Python started, or it ran with -E, -I or -S")
    if (out / "others").exists():
        raise UnreadableProfileError("the command starts Python more than once, and py-spy follows only one")
    try:
        document, process = read_json(out / "profile.json"), (out / "pid").read_text("ascii")
        frames = [(each["name"], each["file"]) for each in document["shared"]["frames"]]
        main: Counter[Stack] = Counter()
        others: Counter[Stack] = Counter()
        for thread in document["profiles"]:
            is_main = thread["name"].startswith(f"Process {process} Thread {process} ")
            for sample, count in Counter(map(tuple, thread["samples"])).items():
                if stack := _stack([frames[place] for place in sample]):
                    (main if is_main else others)[stack] += count
        cpu, wall = map(float, (out / "usage").read_text("ascii").split())
        readings = [float(each) for each in (out / "clock").read_text("ascii").split()]
    except FileNotFoundError:
        raise UnreadableProfileError("py-spy could not attach to the program") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UnreadableProfileError(f"py-spy's output cannot be read: {error!r}") from None
    # Samples are of time spent ready to run, of which a busy machine grants only a part.
    cpu, own = cpu - readings[0], readings[-1] - readings[0]
    if not own:  # it left without its exit handlers
        main, others = Counter(), main + others
    profile = Profile(Counter())
    for counts, seconds in ((main, own), (others, min(others.total() * pace.tick, max(cpu - own, 0)))):
        each = seconds / NANOSECOND / max(counts.total(), 1)
        profile.stacks.update({stack: round(count * each) for stack, count in counts.items()})
    sampled = (main.total() + others.total()) * pace.tick
    profile.partial = min(sampled, profile.stacks.total() * NANOSECOND) < min(cpu, wall) / 2
    return profile
