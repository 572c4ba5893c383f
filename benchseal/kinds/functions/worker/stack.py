"""Timing each batch at another place on the C stack.

Where the stack lies is drawn once for a process, and at a few places the same code runs up to 30% slower.
Drawn for each batch, that luck is noise, which the median of a process's batches leaves out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from os import urandom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


def _outcome(work: Callable[[], T]) -> Iterator[T | StopIteration]:
    """Yield the work's result, or the StopIteration that it raised."""
    try:
        result = work()
    except StopIteration as stop:  # which would pass for the end of the chain
        yield stop
    else:
        yield result


def at_random_depth(work: Callable[[], T]) -> T:
    """Do the work at a random depth of the C stack.

    Each link is a C frame of 32 bytes or more, and none counts towards Python's recursion limit.
    """
    links = _outcome(work)
    for _ in range(urandom(1)[0] // 2):
        links = chain(links)
    outcome = next(links)
    if isinstance(outcome, StopIteration):
        raise outcome
    return outcome
