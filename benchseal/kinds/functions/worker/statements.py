"""Timing a statement in a loop, as the standard library's `timeit` does, but with its setup run only once."""

from __future__ import annotations

import itertools
import linecache
import textwrap

from .faults import UsageError, describe
from .stack import at_random_depth
from .stopwatch import Stopwatch, no_collection
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A generator keeps the setup's names as fast locals from one batch to the next.
_TEMPLATE = """\
def _statement(_now):
{setup}
    _turns = yield
    while True:
        _began = _now()
        for _turn in _turns:
{statement}
            pass
        _turns = yield _now() - _began
"""


class Statements:
    """Serves the requests for statements."""

    def __init__(self) -> None:
        self._watch = Stopwatch()
        self._loops: dict[tuple[str, str, str], Any] = {}

    def _loop(self, request: Message) -> Any:
        """Return the generator that times a statement, compiling it and running its setup the first time."""
        setup, statement = request["setup"], request["statement"]
        key = (setup, statement, repr(request["case"]))
        if key not in self._loops:
            name = f"<timeit-{len(self._loops)}>"
            names: Message = {}
            source = _TEMPLATE.format(
                setup=textwrap.indent(setup, " " * 4), statement=textwrap.indent(statement, " " * 12)
            )
            linecache.cache[name] = (len(source), None, source.splitlines(True), name)
            try:
                compile(setup, "<setup>", "exec")  # a `return` or a `break` would leave the loop
                compile(statement, "<statement>", "exec")
                exec(compile(source, name, "exec"), names)
            except SyntaxError as error:
                raise UsageError(describe(error)) from None
            loop = names["_statement"](self._watch.now)
            next(loop)
            self._loops[key] = loop
        return self._loops[key]

    def batch(self, request: Message) -> Message:
        """Time the statement so many times in a row."""
        loop, calls = self._loop(request), request["calls"]
        self._watch.wait_for_device()
        with no_collection():
            seconds = at_random_depth(lambda: loop.send(itertools.repeat(None, calls)))
            seconds += self._watch.wait_for_device()
        return {"seconds": seconds, "calls": calls}

    def alone(self, work: Message) -> None:
        """Run the batches for a profiler."""
        for _ in range(work["batches"]):
            self.batch(work)
