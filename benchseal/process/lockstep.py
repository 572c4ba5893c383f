"""Running several commands at once on one core, taking turns. Linux only.

Each has a supervisor of its own, so deadlines and clean-up are those of any command. This process only
stops and continues their process groups, which gives the same turns on every kernel. A descendant that
leaves its group stays on the core, where the kernel alternates it.
"""

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Sequence

from benchseal.process.activity import is_asleep
from benchseal.process.supervisor import WAITING_INTERVAL, Command, Outcome, Supervisor, Variation

assert sys.platform == "linux"


def current_core(allowed: Sequence[int]) -> int:
    """Return the core that the kernel has put this thread on, or else the last that is allowed."""
    cores = list(allowed) or sorted(os.sched_getaffinity(0))
    with open("/proc/thread-self/stat", "rb") as stat:
        here = int(stat.read().rpartition(b")")[2].split()[36])
    return here if here in cores else cores[-1]


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def take_turns(
    supervisors: Sequence[Supervisor],
    commands: Sequence[Command],
    *,
    turn: float,
    timeout: float,
    variation: Variation,
    waiting: Callable[[], None],
) -> list[Outcome]:
    """Run the commands in turns of `turn` seconds, until all have ended.

    The commands name the core. Each outcome's `wall` is the time for which it was that command's turn.
    Its `waited` is how long it slept, going by a look at the end of each turn.
    """
    groups: dict[int, int] = {}
    for place, (supervisor, command) in enumerate(zip(supervisors, commands, strict=True)):
        if pid := supervisor.try_start(command, timeout, variation):
            groups[place] = pid
            _signal(pid, signal.SIGSTOP)
    queue, held, waited = list(groups), [0.0] * len(commands), [0.0] * len(commands)
    asleep_at: dict[int, float] = {}  # the last look at each command, if that found it asleep
    since = told = time.monotonic()
    if queue:
        _signal(groups[queue[0]], signal.SIGCONT)
    while queue:
        place = queue.pop(0)
        ended = select.select([supervisors[place]], [], [], turn)[0]
        if not ended and is_asleep(groups[place]):  # a sleep goes on during the others' turns
            looked = time.monotonic()
            waited[place] += looked - asleep_at.get(place, looked - turn)
            asleep_at[place] = looked
        else:
            asleep_at.pop(place, None)
        if queue:  # the next goes first, so that the core never idles
            _signal(groups[queue[0]], signal.SIGCONT)
        if queue and not ended:
            _signal(groups[place], signal.SIGSTOP)
        queue += [] if ended else [place]
        now = time.monotonic()
        held[place], since = held[place] + now - since, now
        if now - told >= WAITING_INTERVAL:
            told = now
            waiting()
    outcomes = [supervisor.outcome() for supervisor in supervisors]
    for outcome, seconds, slept in zip(outcomes, held, waited, strict=True):
        outcome.wall, outcome.waited = min(outcome.wall, seconds), round(slept, 6)
    return outcomes
