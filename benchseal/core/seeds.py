"""Seeds and random orders that anyone can derive again from a run's frozen seed.

They come from SHA-256, not from `random`, so that they are the same in every Python and any language.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_STREAMS = ("pilot", "measurement-a", "measurement-b", "evidence")
_SEED_RANGE = 1 << 29  # four streams of these fit a signed 32-bit integer
_STRIDE = 331_804_471  # odd, so that steps visit the whole range before any repeats


def nth_seed(key: str, phase: str, index: int) -> int:
    """Return a phase's `index`-th seed. No two indexes, and no two phases, share one."""
    start = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "big")
    return _STREAMS.index(phase) * _SEED_RANGE + (start + index * _STRIDE) % _SEED_RANGE


def seed_stream(key: str, phase: str) -> Iterator[int]:
    """Yield a phase's seeds in order, without end."""
    return (nth_seed(key, phase, index) for index in itertools.count())


def shuffled(items: Iterable[T], key: str) -> list[T]:
    """Return the items in the random order that `key` determines."""
    return sorted(items, key=lambda item: hashlib.sha256(f"{key}/{item}".encode()).digest())
