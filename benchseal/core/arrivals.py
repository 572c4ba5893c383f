"""Choosing the arrivals of a probe for capacity, so that a short one queues as endless Poisson traffic does.

A few hundred arrivals at exactly their rate are calmer than a long stream, and overstated a simulated
server's capacity by 6%. So many patterns are drawn, and the one is kept whose queue is most like the steady
state's, at light and heavy loads alike. The choice depends on the seed alone, and never on a server.
"""

import hashlib
import math
from functools import cache, lru_cache

import numpy as np

_LOADS = (0.5, 0.7, 0.8, 0.87, 0.93)  # of a server that takes one request at a time, each for the same time
_MOST_PATTERNS, _MOST_DRAWS = 128, 1 << 18


@cache
def _steady_wait(load: float, attainment: float) -> float:
    """Return the wait, in service times, that this share of requests keeps to in an M/D/1 queue.

    The share that waits longer than w is close to scale × exp(-decay × w).
    """
    decay = 2.0
    for _ in range(50):  # Newton's method
        decay -= (load * math.expm1(decay) - decay) / (load * math.exp(decay) - 1)
    scale = (1 - load) / (load * math.exp(decay) - 1)
    return max(0.0, math.log(scale / (1 - attainment)) / decay)


@lru_cache(maxsize=16)
def typical_arrivals(seed: int, requests: int, attainment: float) -> tuple[float, ...]:
    """Return the times of the arrivals, as shares of the probe's length."""
    patterns = min(_MOST_PATTERNS, max(1, _MOST_DRAWS // requests))
    data = hashlib.shake_256(f"{seed}/arrivals".encode()).digest(4 * patterns * requests)
    shares = np.frombuffer(data, ">u4").reshape(patterns, requests) / (1 << 32)
    shares[:, 0], shares[:, 1] = 0, 1
    shares.sort()
    rank, errors = math.ceil(attainment * requests - 1e-9) - 1, np.zeros(patterns)
    for load in _LOADS:
        ahead = np.arange(requests) - shares * ((requests - 1) / load)  # the work sent, less the time passed
        waits = np.sort(ahead - np.minimum.accumulate(ahead, axis=1))[:, rank]
        # A wait that is off by a tenth moves the capacity by about a tenth of the idle share.
        errors += ((1 - load) * ((waits + 1) / (_steady_wait(load, attainment) + 1) - 1)) ** 2 / load**2
    return tuple(shares[int(errors.argmin())].tolist())
