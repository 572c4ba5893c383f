"""Timing one batch, and accounting for the CPU time that the worker uses around it."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from . import devices
from .background import Background, has_children
from .loops import Loop
from .stack import at_random_depth
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST_CHARGED = 2e-5  # seconds; less than this is the time between reading one clock and the next
_EMPTY_RUNS = 5


class Stopwatch:
    """Holds the clocks from before the user's code was loaded, where patching `time` does not reach them."""

    def __init__(self) -> None:
        self.now, self._background = time.perf_counter, Background()

    def time(
        self, loop: Loop, turns: Iterable[Any], values: Sequence[Any], reply: Message | None = None
    ) -> tuple[float, Any]:
        """Time a loop, from idle devices until they are idle again. Return its seconds and its result.

        If this thread did all the work and never slept, `reply` gets its CPU time as `on_core`, and as
        `preemptions` how often it was taken off its core. Not so with a child, which may be what took it.
        """
        background = self._background
        devices.wait()
        if reply is None:  # the system calls below would leave the caches cold for a brief call
            began, ended, result = at_random_depth(lambda: loop.run(turns, values))
            return (self.now() if devices.wait() else ended) - began, result

        def run() -> tuple[tuple[float, float, Any], float]:
            began = background.own_seconds()
            return loop.run(turns, values), background.own_seconds() - began

        before, others = background.switches(), background.thread_seconds()
        (began, ended, result), on_core = at_random_depth(run)
        if devices.wait():
            return self.now() - began, result
        after, is_alone = background.switches(), background.thread_seconds() - others < _LEAST_CHARGED
        if before and after and before[0] == after[0] and is_alone and not has_children():
            reply.update(on_core=on_core, preemptions=after[1] - before[1])
        return ended - began, result

    def time_apart(
        self, loop: Loop, turns: Iterable[Any], values: Sequence[Any], prepare: Callable[[], object]
    ) -> Iterator[tuple[float, Any]]:
        """Time each turn by itself after an untimed `prepare`, and yield its seconds and its result.

        What reading the clock costs is taken off, since there is no batch to spread it over.
        """
        empty = min(ended - began for began, ended, _ in (loop.run((), values) for _ in range(_EMPTY_RUNS)))
        for turn in turns:
            prepare()
            seconds, result = self.time(loop, (turn,), values)
            yield max(seconds - empty, 0), result

    @contextlib.contextmanager
    def untimed(self, reply: Message, own: str, others: str) -> Iterator[None]:
        """Add to two keys of a reply: this thread's CPU time meanwhile, and other threads' in its place."""
        background = self._background
        began, own_before, others_before = self.now(), background.own_seconds(), background.thread_seconds()
        yield
        used = background.own_seconds() - own_before
        displaced = min(background.thread_seconds() - others_before, self.now() - began - used)
        reply[own] = reply.get(own, 0) + used
        reply[others] = reply.get(others, 0) + (displaced if displaced > _LEAST_CHARGED else 0)

    @contextlib.contextmanager
    def watching(self, request: Message, reply: Message) -> Iterator[Callable[[], None]]:
        """Add to a reply what other threads and processes do in and after a batch that asks to `settle`.

        It yields a function to call when the clock has stopped. `after` is their CPU time from then until
        they are idle, `others` that from the start, and `own` this thread's.
        `busy` says when they never became idle.
        """
        background = self._background
        if request.get("settle") and not background.settle():
            reply["busy"] = "before"
        if not request.get("settle") or "busy" in reply:
            yield lambda: None
            return
        own, others, at_stop = background.own_seconds(), background.seconds(), list[float]()
        yield lambda: at_stop.extend((background.seconds(), background.own_seconds()))
        if not background.settle():
            reply["busy"] = "after"
        at_end = background.seconds()
        reply.update(own=at_stop[1] - own, others=at_end - others, after=max(at_end - at_stop[0], 0))


@contextlib.contextmanager
def collection(*, on: bool) -> Iterator[None]:
    """Turn garbage collection on or off for a while.

    `timeit` turns it off: a collection costs what the whole process holds, whoever sets it off.
    """
    was_on = gc.isenabled()
    (gc.enable if on else gc.disable)()
    try:
        yield
    finally:
        (gc.enable if was_on else gc.disable)()
