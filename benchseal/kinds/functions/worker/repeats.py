"""Timing code that gets the same values at every call: a statement, or a test's benchmark."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .devices import wait_for_cuda
from .loops import Loop
from .state import State
from .stopwatch import Stopwatch
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Repeated:
    """Times a loop's batches. If its first calls change their data, that is put back before each call."""

    def __init__(
        self, watch: Stopwatch, loop: Loop, values: Sequence[Any], data: Sequence[Any], turn: object = None
    ) -> None:
        """Take the values of the loop's names, the data to watch, and what the loop gets at each turn."""
        self._watch, self._loop, self._values, self._data, self._turn = watch, loop, values, data, turn
        self._is_new = True
        self._state: State | None = None
        self._obstacle: str | None = None

    def _first_call(self) -> tuple[float, Any]:
        """Make one call, or two if the first may only have filled a cache. Keep the data if it changes."""
        for is_last in (False, True):
            state = State(self._data)
            timed = self._watch.time(self._loop, [self._turn], self._values)
            if not (changes := state.changes()):
                break
            if is_last or not all(each.is_warming() for each in changes):
                self._obstacle = state.obstacle()
                self._state = None if self._obstacle else state
                break
        return timed

    def restore(self) -> None:
        """Put back the data that the calls change."""
        if self._state:
            self._state.restore()

    def batch(self, request: Message) -> tuple[Message, Any]:
        """Time as many calls as a request asks for, and return the reply and the last result."""
        watch, calls, reply = self._watch, request["calls"], Message()
        with watch.watching(request, reply) as stopped:
            # A process that has waited launches its first kernel late, so one untimed call comes first.
            if not self._is_new and wait_for_cuda():
                self.restore()
                watch.time(self._loop, [self._turn], self._values)
            seconds, result = self._first_call() if self._is_new else (0.0, None)
            turns, self._is_new = itertools.repeat(self._turn, calls - self._is_new), False
            if self._state or request.get("apart"):
                self.restore()
                prepare = self._state.restore_volatile if self._state else lambda: None
                for taken, last in watch.time_apart(self._loop, turns, self._values, prepare):
                    seconds, result = seconds + taken, last
                reply["apart"] = True
            elif turns.__length_hint__():
                taken, result = watch.time(self._loop, turns, self._values, None if seconds else reply)
                seconds += taken
            stopped()
        if self._state:
            reply["restored"] = True
        if self._obstacle:
            reply["used_up"] = self._obstacle
        return reply | {"seconds": seconds, "calls": calls}, result
