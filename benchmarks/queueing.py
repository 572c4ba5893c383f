"""A simulated server that queues its requests, and its capacity in the steady state."""

import heapq
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class QueueingServer(NamedTuple):
    """Serves `slots` requests at a time, in order of arrival. The fields are those of the scripted server."""

    slots: int
    ttft: float
    tpot: float
    noise: float = 0.0  # the standard deviation of the log of a request's delays

    def serve(
        self, dues: Iterable[float], tokens: int, draws: random.Random, pace: float = 1
    ) -> Iterator[tuple[float, float]]:
        """Yield the times of each request's first and last token."""
        free = [0.0] * self.slots
        for due in dues:
            own = pace * draws.lognormvariate(0, self.noise) if self.noise else pace
            first = max(due, free[0]) + own * self.ttft
            last = first + own * self.tpot * (tokens - 1)
            heapq.heapreplace(free, last)
            yield first, last

    def capacity(
        self, tokens: int, ttft_limit: float, attainment: float = 0.9, requests: int = 200_000
    ) -> float:
        """Find the highest Poisson rate that keeps to the limit, by bisection on one very long trial."""
        draws = random.Random(0)
        arrivals = sorted(draws.random() * requests for _ in range(requests))
        high = self.slots / (self.ttft + self.tpot * (tokens - 1))
        low = high / 2
        for _ in range(10):
            rate = (low + high) / 2
            dues = [each / rate for each in arrivals]
            times = zip(dues, self.serve(dues, tokens, random.Random(1)), strict=True)
            kept = sum(first - due <= ttft_limit for due, (first, _) in times)
            low, high = (rate, high) if kept >= attainment * requests else (low, rate)
        return (low + high) / 2
