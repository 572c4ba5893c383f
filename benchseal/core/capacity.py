"""Finding a server's capacity: the highest rate at which enough of its requests keep to the limits.

One trial sends a few batches, the *probes*, at the rates of a fixed ladder. It starts at the rate that the
pilot froze, and moves up or down until two neighbouring rates lie on either side of the limits. All its
probes have one pattern of arrivals, stretched to their rate, so the crossing can be read off between the two.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from benchseal.core.judgement import Reason
from benchseal.core.load_metrics import (
    HARMLESS_LAG,
    Figure,
    Request,
    UnusableError,
    latency,
    limited_time,
    require_replies,
    served,
)
from benchseal.core.study import Bound, LoadPlan

CAPACITY = "capacity"
TOLERANCE = 0.01  # by which reading between two rates may miss a ratio in every block alike
Send = Callable[[LoadPlan], Sequence[Request]]  # sends one batch, and returns once the server is idle again

_RUNGS_AN_OCTAVE = 6  # so that neighbouring rates are 12% apart
_TOP_RUNG = 12 * _RUNGS_AN_OCTAVE
_IDLE_LOAD = 0.02  # requests under way on average, below which they hardly ever meet
_TURNOVERS = 10  # a probe has this many times the requests that are being served at once
_ROUGH_TURNOVERS = 4
_ALONE_REQUESTS, _ROUGH_REQUESTS, _MOST_REQUESTS = 16, 32, 20_000
_FALLING_BEHIND = 0.05  # of the rate: a server that completes so much less has a growing queue
_BURST = 4  # requests by which one may fall behind anyway, if a short probe ends on a burst
_MOST_TRIES = 3  # of a probe that the client spoils


class Probe:
    """What one batch of requests shows of a server at one rate, or with one request at a time."""

    def __init__(self, load: LoadPlan, requests: Sequence[Request]) -> None:
        require_replies(requests)
        self.load, self.requests = load, requests
        self._times = {name: [limited_time(name, each) for each in requests] for name in load.limits}
        self.missing = {  # for each limit, the places of the requests that missed it
            name: {place for place, time in enumerate(self._times[name]) if time > limit}
            for name, limit in load.limits.items()
        }
        self.misses = len(set().union(*self.missing.values()))
        self.allowed = math.floor((1 - (load.attainment or 1)) * len(requests) + 1e-9)

    @cached_property
    def latency(self) -> float:
        """The mean time that a served request took."""
        return statistics.fmean(map(latency, served(self.requests)))

    @cached_property
    def _paces(self) -> tuple[float, float]:
        """The requests a second that were due, and that ended, by straight lines through their times."""
        places = range(len(self.requests))
        dues, ends = [each.due for each in self.requests], [each.last for each in self.requests]
        arriving, ending = (statistics.linear_regression(places, each).slope for each in (dues, ends))
        return 1 / arriving, 1 / max(arriving, ending)

    @property
    def kept_up(self) -> bool:
        """Whether requests ended about as fast as they came, so that no queue grew."""
        if self.load.rate is None:
            return True
        arriving, ending = self._paces
        return ending >= (1 - max(_FALLING_BEHIND, _BURST / len(self.requests))) * arriving

    @property
    def sustained(self) -> float:
        """The rate at which requests ended. It falls short of the rate sent while a queue grows."""
        if self.load.rate is None:
            return 1 / self.latency
        arriving, ending = self._paces
        # A saturated server ends requests at its own pace, however the pattern of arrivals drifted.
        return self.load.rate * ending / arriving if self.kept_up else min(self.load.rate, ending)

    @property
    def passed(self) -> bool:
        """Whether enough requests kept to the limits, and the server kept up."""
        return self.misses <= self.allowed and self.kept_up

    @cached_property
    def late(self) -> list[float]:
        """The client's lags that were large beside the limits, or beside the length of the probe."""
        length = max(each.due for each in self.requests) / 2

        def matters(each: Request) -> bool:
            tokens = max(1, each.output_tokens)
            spans = (limit * (tokens if name == "tpot" else 1) for name, limit in self.load.limits.items())
            return each.lag > max(self.load.max_lag, HARMLESS_LAG * min(length, *spans))

        return [each.lag for each in self.requests if each.lag and matters(each)]

    @property
    def spoiled(self) -> bool:
        """Whether it failed while the client lagged, so that the failure may not be the server's."""
        return not self.passed and len(self.late) > max(1, self.allowed / 2)

    def time_at(self, name: str, misses: int) -> float:
        """Return the limit on one of the times that exactly this many requests would have missed."""
        return sorted(self._times[name])[-1 - misses]


def _crossing(good: Probe, bad: Probe) -> float:
    """Return the rate between two probes at which the first limit is reached."""
    shares = []
    for name, limit in good.load.limits.items():
        # The requests that miss only another limit leave fewer that may miss this one.
        others = good.misses - len(good.missing[name])
        low, high = (each.time_at(name, good.allowed - others) for each in (good, bad))
        if limit < high < math.inf:
            shares.append(math.log(limit / low) / math.log(high / low))
    by_count = (good.allowed - good.misses) / (bad.misses - good.misses) if bad.misses > bad.allowed else 1
    share = min(shares, default=by_count)
    return float(good.sustained ** (1 - share) * bad.sustained**share)


def _rung_of(rate: float) -> int:
    return min(round(_RUNGS_AN_OCTAVE * math.log2(rate)), _TOP_RUNG)


def _rate_of(rung: int) -> float:
    return float(f"{2 ** (rung / _RUNGS_AN_OCTAVE):.4g}")


def nearest_rate(rate: float) -> float:
    """Return the rate of the ladder that is nearest to this one."""
    return _rate_of(_rung_of(rate))


def _capacity(rate: float, bound: Bound | None = None) -> tuple[Figure, Bound | None]:
    return Figure(CAPACITY, rate, "requests/s", "higher"), bound


class CapacitySearch:
    """One trial's search. Measuring gives it a `send` that sends, and `verify` one that reads the record."""

    def __init__(self, plan: LoadPlan, send: Send) -> None:
        self._plan, self._send = plan, send
        self._streaming = 0.0  # the mean time from first to last token, in the last short probe that passed

    def run(self, start: float | None) -> tuple[Figure, Bound | None]:
        """Return the capacity, and on which side it is only a bound, if any.

        Without a rate to `start` from, short probes first find one, and how long a probe must be.
        """
        requests = self._plan.requests
        if start is None:
            if self._is_hopeless():
                return _capacity(self._idle_rate, "at-most")
            strides = itertools.repeat(_RUNGS_AN_OCTAVE)
            rough, bound = self._walk(_rung_of(self._alone.sustained), strides, _RUNGS_AN_OCTAVE, None)
            if bound == "at-most":
                return rough, bound
            start, requests = rough.value, self._length(rough.value, requests, _TURNOVERS)
        strides_up_close = itertools.chain([1, 1, 2, 4], itertools.repeat(_RUNGS_AN_OCTAVE))
        return self._walk(_rung_of(start), strides_up_close, 1, requests)

    def _length(self, rate: float, least: int, turnovers: int) -> int:
        """Return the requests of a probe that lasts long enough for a growing queue to show."""
        under_way = rate * max(self._alone.latency, self._streaming)
        return max(least, min(math.ceil(turnovers * under_way), _MOST_REQUESTS))

    def _walk(
        self, rung: int, strides: Iterator[int], width: int, requests: int | None
    ) -> tuple[Figure, Bound | None]:
        """Probe from a rung on, until one that passes and one that fails are at most `width` apart."""
        probes: dict[int, Probe] = {}
        while True:
            rate = _rate_of(rung)
            length = requests or self._length(rate, _ROUGH_REQUESTS, _ROUGH_TURNOVERS)
            probes[rung] = probe = self._probe(replace(self._plan, rate=rate, requests=length))
            if probe.passed and not requests:
                self._streaming = statistics.fmean(each.last - each.first for each in probe.requests)
            good = max((place for place, each in probes.items() if each.passed), default=None)
            bad = min((place for place, each in probes.items() if not each.passed), default=None)
            if good is None:
                if len(probes) >= 3 and (self._is_hopeless() or rate <= self._idle_rate):
                    _require_pace(probe)
                    return _capacity(min(rate, self._idle_rate), "at-most")
                rung -= next(strides)
            elif bad is None and rung < _TOP_RUNG:
                rung = min(rung + next(strides), _TOP_RUNG)
            elif bad is not None and bad - good > width:
                rung = (good + bad) // 2
            elif bad is None or probes[bad].spoiled:
                return _capacity(probes[good].sustained, "at-least")
            else:
                return _capacity(_crossing(probes[good], probes[bad]))

    def _probe(self, load: LoadPlan) -> Probe:
        """Send a probe, and again if the client spoils it."""
        for _ in range(_MOST_TRIES):
            if not (probe := Probe(load, self._send(load))).spoiled:
                break
        return probe

    @cached_property
    def _alone(self) -> Probe:
        """The probe that sends one request at a time, which is the lightest load that there is."""
        return self._probe(replace(self._plan, concurrency=1, requests=_ALONE_REQUESTS))

    @property
    def _idle_rate(self) -> float:
        """The rate at which requests are all but served alone, so that no lower one would fare better."""
        return _IDLE_LOAD / self._alone.latency

    def _is_hopeless(self) -> bool:
        """Whether even requests that are served alone miss the limits more often than chance explains."""
        share = 1 - (self._plan.attainment or 1)
        expected = _ALONE_REQUESTS * share
        if self._alone.misses <= expected + 3 * math.sqrt(expected * (1 - share)) + 1:
            return False
        _require_pace(self._alone)
        return True


def _require_pace(probe: Probe) -> None:
    """Raise UnusableError if the client spoiled a probe."""
    if probe.spoiled:
        late, count = probe.late, len(probe.requests)
        raise UnusableError(
            "client-lagged", Reason("client-lagged", found=len(late), needed=count, figure=max(late))
        )
