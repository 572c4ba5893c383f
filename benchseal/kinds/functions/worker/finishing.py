"""Finishing what a call returns: awaiting coroutines, consuming iterators, and waiting for the rest."""

from __future__ import annotations

import contextlib
import io
import itertools
import warnings
from collections.abc import Coroutine

from .faults import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_ITEMS = 5_000_000  # of an iterator, which is then taken to be endless
_DEPTH = 3  # of the containers in which unfinished values are looked for
_SHORT = 256  # members. A longer container is taken to be like its first member
SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None)})
# By package and class: the method that waits for the value, and returns it.
_WAITS = {
    ("concurrent", "Future"): "result",
    ("multiprocessing", "ApplyResult"): "get",
    ("torch", "Future"): "wait",
}
# Likewise, plans of work. Only the user can say how much of one is to be carried out.
_PLANS = {
    ("polars", "LazyFrame"): "Call its .collect()",
    ("dask", "DaskMethodsMixin"): "Call its .compute()",
    ("pyspark", "DataFrame"): "Call its .collect()",
    ("django", "QuerySet"): "Pass it to list()",
    ("ibis", "Expr"): "Call its .execute()",
    ("mlx", "array"): "Pass it to mlx.core.eval()",
}


def _event_loop() -> Any:
    """Return the event loop that the user's code has set, or else a new one that is kept for all calls."""
    import asyncio

    if asyncio._get_running_loop():
        raise UsageError(
            "a coroutine cannot be timed from inside a running event loop. Call benchmark from a plain test"
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            if not (loop := asyncio.get_event_loop()).is_closed():
                return loop
        except RuntimeError:
            pass
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


def complete(coroutine: Coroutine[Any, Any, Any], *, in_event_loop: bool) -> Any:
    """Run a coroutine to its end. Code that awaits nothing gets no event loop, so that it may start one."""
    if in_event_loop:
        with contextlib.closing(coroutine):
            return _event_loop().run_until_complete(coroutine)
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("only a coroutine in an event loop is ever suspended")


async def _awaited(value: Any) -> Any:
    """Await a value, or collect an asynchronous iterator's items."""
    if hasattr(type(value), "__await__"):
        return await value
    items = []
    async for each in value:
        items.append(each)
        _check_length(value, items)
    return items


def _check_length(iterator: object, items: list[Any]) -> None:
    """Refuse an iterator that seems to have no end."""
    if len(items) > MOST_ITEMS:
        raise UsageError(
            f"the code returns a {type(iterator).__name__} of over {MOST_ITEMS:,} items, which may never "
            "end. Consume what you need of it in the timed code, as with sum() or itertools.islice()"
        )


def _classes(kind: type) -> list[tuple[str, str]]:
    """Return the package and the name of a class and of each of its bases."""
    return [(str(each.__module__).partition(".")[0], each.__name__) for each in kind.__mro__]


class Finisher:
    """Finishes the values from one place in the timed code, and learns what they need.

    A timed loop leaves out a finisher that `is_idle`. It awaits values of the type `awaited`, and consumes
    those of the type `consumed`, by itself, since a call of `finish` costs as much as a small coroutine.
    """

    __slots__ = (
        "_is_nested",
        "_kinds",
        "_steps",
        "awaited",
        "awaits",
        "consumed",
        "in_event_loop",
        "is_idle",
    )

    def __init__(self) -> None:
        self.is_idle = self.awaits = False
        self.in_event_loop = False  # whether the timed loop runs in one
        self.awaited: type | None = None
        self.consumed: type | None = None
        self._steps, self._is_nested = 0, True
        self._kinds: dict[type, str] = {}

    async def finish(self, value: Any) -> Any:
        """Return a value with all its work done. An iterator becomes a list."""
        if self.is_idle:
            return value
        is_first = not self._steps
        finished = await self._finish(value, _DEPTH if self._is_nested else 0)
        if is_first:
            step = self._step(type(value))
            self.is_idle, self._is_nested = not self._steps, self._steps > bool(step)
            if not self._is_nested:
                self.awaited = type(value) if step == "await" else None
                self.consumed = type(value) if step == "consume" else None
        return finished

    def _step(self, kind: type) -> str:
        """Return how a type's values are finished, or an empty string if they need nothing."""
        if kind in self._kinds:
            return self._kinds[kind]
        classes = _classes(kind)
        for advice in filter(None, map(_PLANS.get, classes)):
            raise UsageError(
                f"the code returns a {kind.__name__}, whose work is yet to be done and cannot be waited for. "
                f"{advice} in the timed code"
            )
        if hasattr(kind, "__await__"):
            step = "await"
        elif hasattr(kind, "__anext__"):
            step = "collect"
        elif hasattr(kind, "__next__") and hasattr(kind, "__iter__") and not issubclass(kind, io.IOBase):
            step = "consume"
        elif hasattr(kind, "block_until_ready"):
            step = "block_until_ready"
        else:
            step = next(filter(None, map(_WAITS.get, classes)), "")
        self._kinds[kind] = step
        return step

    async def _finish(self, value: Any, depth: int) -> Any:
        """Finish a value, and what it gives or holds, down to `depth`."""
        if not (step := self._step(type(value))):
            return await self._finish_members(value, depth - 1) if depth else value
        self._steps += 1
        if step == "block_until_ready":
            return value.block_until_ready()
        if step == "consume":
            _check_length(value, result := list(itertools.islice(value, MOST_ITEMS + 1)))
        elif step in ("await", "collect"):
            self.awaits = True
            waiting = _awaited(value)
            result = await waiting if self.in_event_loop else complete(waiting, in_event_loop=True)
        else:
            result = getattr(value, step)()
        return await self._finish(result, depth) if depth else result

    async def _finish_members(self, value: Any, depth: int) -> Any:
        """Finish the members of a container or a dataclass, and return a copy if any had to be replaced."""
        if issubclass(type(value), dict):
            members = list(dict.values(value))
        elif issubclass(type(value), (list, tuple)):
            members = list((list if issubclass(type(value), list) else tuple).__iter__(value))
        elif hasattr(type(value), "__dataclass_fields__"):
            members = list(getattr(value, "__dict__", {}).values())
        else:
            return value
        steps, finished = self._steps, []
        for each in members:
            finished.append(each if type(each) in SCALARS else await self._finish(each, depth))
            if len(members) > _SHORT and self._steps == steps:
                return value
        if all(new is old for new, old in zip(finished, members)):
            return value
        if issubclass(type(value), (list, tuple)):
            return finished
        return dict(zip(value if issubclass(type(value), dict) else vars(value), finished))
