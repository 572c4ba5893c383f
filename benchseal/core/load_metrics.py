"""A load's metrics, as a function of its requests' records alone."""

import dataclasses
import hashlib
import math
import statistics
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from benchseal.core.judgement import Reason
from benchseal.core.study import Bound, LoadPlan, Scalar

FEWEST_FOR_P99 = 100
_FLUSH = 1e-4  # seconds a token: anything quicker was generated earlier, and held back
HARMLESS_LAG = 0.05  # of the time that it is part of
_MOST_LATE, _MOST_LATE_IN_A_TAIL = 0.1, 0.01  # of the requests
_MOST_SILENT = 0.1  # a model that is made to go on may produce only tokens that have no text

_OVERLOAD = ("timed-out", "refused")  # the faults that are a result, and do not fail a trial

Status = Literal["request-failed", "timeout", "client-lagged", "no-metric"]


Seconds = Annotated[float, Field(ge=0, le=1e10)]
BatchKind = Literal["trial", "warmup", "repeat"]
Count = Annotated[int, Field(ge=0, lt=1 << 40)]


@dataclasses.dataclass(slots=True, kw_only=True)
class Request:
    """One request, timed from the trial's start. One that failed has a `fault`, and no tokens.

    One that an overloaded server did not serve has the time at which it was given up as `first` and `last`.
    """

    due: Seconds
    sent: Seconds
    first: Seconds = 0.0  # its first text
    last: Seconds = 0.0  # its last token
    lag: Seconds = 0.0  # how much of its time may be the client's own
    chunks: Count = 0  # that held text
    input_tokens: Count | None = None
    output_tokens: Count = 0
    first_tokens: Count = 0  # that had come by `first`
    cached_tokens: Count | None = None  # None when the server does not say
    prompt_sha256: str = ""
    reply_sha256: str | None = None
    stopped: bool | None = None  # the server ended the reply before the length that was asked for
    wanted_tokens: Count | None = None  # of one that was not served
    fault: Literal["failed", "stalled", "abandoned", "timed-out", "refused"] | None = None
    error: str | None = None
    prompt: str | None = None  # these two with `store_text`
    reply: str | None = None


@dataclasses.dataclass(slots=True, kw_only=True)
class Batch:
    """Requests sent together. A `repeat` is an earlier trial of the baseline, sent again for its answers."""

    kind: BatchKind
    case: dict[str, Scalar]
    variant: str
    block: int
    seed: int
    part: Count | None = None  # its place, from 1, among a trial's further batches. Each has new prompts
    rate: float | None = None  # of a probe for capacity
    model: str | None = None  # as the server names it
    requests: list[Request]


class UnusableError(Exception):
    """A trial has no figures. It gets this status, for this reason."""

    def __init__(self, status: Status, reason: Reason) -> None:
        super().__init__(reason.code)
        self.status, self.reason = status, reason


class Figure(NamedTuple):
    """One metric of one trial."""

    metric: str
    value: float
    unit: str
    better: Literal["lower", "higher"]
    mean: float | None = None  # beside a median, so that a few stalled requests still tell


def due_times(plan: LoadPlan, seed: int) -> list[float] | None:
    """Return when each request is due: a Poisson process, given that it has exactly the rate in this trial.

    Return None for a load of fixed concurrency. The draws come from the seed, by SHAKE-256.
    """
    if plan.rate is None:
        return None
    seconds = (plan.requests - 1) / plan.rate
    if plan.attainment:
        from benchseal.core.arrivals import typical_arrivals  # only here, since it imports numpy

        return [share * seconds for share in typical_arrivals(seed, plan.requests, plan.attainment)]
    draws = (
        hashlib.shake_256(f"{seed}/due/{place}".encode()).digest(6) for place in range(plan.requests - 2)
    )
    inner = sorted(int.from_bytes(each, "big") / (1 << 48) for each in draws)
    return [round(share * seconds, 6) for share in [0.0, *inner, 1.0][: plan.requests]]


def ttft(request: Request) -> float:
    """Return the time to the first token, from when the request was due."""
    return request.first - request.due


def latency(request: Request) -> float:
    """Return the time to the last token, from when the request was due."""
    return request.last - request.due


def tpot(request: Request) -> float | None:
    """Return the time per token after the first chunk, or None for a reply that was not streamed."""
    later = request.output_tokens - request.first_tokens
    pace = (request.last - request.first) / later if later > 0 else 0
    return pace if pace >= _FLUSH else None


TIMES: dict[str, Callable[[Request], float | None]] = {"ttft": ttft, "tpot": tpot, "latency": latency}
METRICS = (*TIMES, *(f"{name}_p99" for name in TIMES), "throughput", "goodput")


def times(name: str, requests: Sequence[Request]) -> list[float]:
    """Return one of `TIMES` for each request that has it, in ascending order."""
    return sorted(each for each in map(TIMES[name], requests) if each is not None)


def percentile(ordered: Sequence[float], percent: int) -> float:
    """Return a percentile by nearest rank, so that it is a time that a request had."""
    return ordered[max(0, math.ceil(percent * len(ordered) / 100) - 1)]


def served(requests: Sequence[Request]) -> list[Request]:
    """Return the requests that got their whole reply."""
    return [each for each in requests if not each.fault]


def span(requests: Sequence[Request]) -> float:
    """Return the seconds from when the first request was due to the last token."""
    return max(max(each.last for each in requests) - min(each.due for each in requests), 1e-6)


def throughput(requests: Sequence[Request]) -> float:
    """Return the output tokens a second."""
    return sum(each.output_tokens for each in requests) / span(requests)


def work(requests: Sequence[Request]) -> dict[str, float]:
    """Count the tokens, by which a guard sees that one variant did less.

    A request that was not served has paid for that in the figures, and counts as it was asked.
    """
    done: dict[str, float] = {
        "generated_tokens": sum(each.wanted_tokens or each.output_tokens for each in requests)
    }
    if all(each.input_tokens for each in requests):
        done["input_tokens"] = sum(each.input_tokens or 0 for each in requests)
    return done


def require_replies(requests: Sequence[Request]) -> None:
    """Raise unless no request failed, some were served, and nearly all of those had text."""
    replies = served(requests)
    for place, each in enumerate(requests, 1):
        if each.fault in ("failed", "stalled") or (each.fault in _OVERLOAD and not replies):
            status: Status = "timeout" if each.fault in ("stalled", "timed-out") else "request-failed"
            raise UnusableError(status, Reason("request-failed", found=place, what=each.error or ""))
    if not requests or any(each.fault == "abandoned" for each in requests):
        raise UnusableError("request-failed", Reason("requests-unfinished"))
    if (silent := sum(not each.chunks for each in replies)) > _MOST_SILENT * len(replies):
        raise UnusableError(
            "request-failed", Reason("replies-without-text", found=silent, needed=len(replies))
        )


def figures(requests: Sequence[Request], plan: LoadPlan, metrics: Sequence[str]) -> list[Figure]:
    """Compute a trial's metrics. Raise UnusableError for a trial that must not count."""
    require_replies(requests)
    if metrics:
        _require_pace(requests, plan, metrics)
    return [_figure(metric, requests, plan) for metric in metrics]


def _require_pace(requests: Sequence[Request], plan: LoadPlan, metrics: Collection[str]) -> None:
    """Raise if the client lagged so much that the times would not be the server's alone."""
    streaming = any(name.startswith("tpot") for name in (*metrics, *plan.limits))

    def is_late(each: Request) -> bool:
        shortest = min(ttft(each), each.last - each.first) if streaming else ttft(each)
        return each.lag > max(plan.max_lag, HARMLESS_LAG * shortest)

    lags = [each.lag for each in served(requests) if is_late(each)]
    allowed = max(_MOST_LATE * len(requests), len(requests) > 2)  # one among three or more is not the median
    if any(name.endswith("_p99") for name in metrics):
        allowed = _MOST_LATE_IN_A_TAIL * len(requests)
    if len(lags) > allowed or sum(lags) > HARMLESS_LAG * sum(map(latency, requests)):
        raise UnusableError(
            "client-lagged", Reason("client-lagged", found=len(lags), needed=len(requests), figure=max(lags))
        )


def _figure(metric: str, requests: Sequence[Request], plan: LoadPlan) -> Figure:
    if metric == "throughput":
        return Figure(metric, throughput(requests), "tokens/s", "higher")
    if metric == "goodput":
        good = sum(is_good(each, plan) for each in requests)
        if not (good or plan.allows_zero_goodput):
            raise UnusableError("no-metric", Reason("no-goodput"))
        return Figure(metric, good / span(requests), "requests/s", "higher")
    name = metric.removesuffix("_p99")
    found = times(name, requests)
    replies = len(served(requests))
    if (
        len(found) < (replies / 2 if name == metric else FEWEST_FOR_P99 - (len(requests) - replies))
        or not found
    ):
        raise UnusableError(
            "no-metric",
            Reason("replies-not-streamed", what=metric, found=replies - len(found), needed=replies),
        )
    if found[0] <= 0:
        raise UnusableError("no-metric", Reason("reply-not-after-due", what=metric))
    if name != metric:
        return Figure(metric, percentile(found, 99), "s", "lower")
    return Figure(metric, statistics.median(found), "s", "lower", statistics.fmean(found))


def time_bound(figure: Figure, requests: Sequence[Request]) -> Bound | None:
    """Return "at-least" for a time that a request which was not served might have raised."""
    if (time_of := TIMES.get(figure.metric.removesuffix("_p99"))) is None:
        return None
    given_up = (time_of(each) or 0 for each in requests if each.fault)
    return "at-least" if any(each <= figure.value for each in given_up) else None


def limited_time(name: str, request: Request) -> float:
    """Return the time that a limit applies to. For a reply that came at once, tpot is of its whole time."""
    if request.fault:
        return math.inf
    return TIMES[name](request) or latency(request) / max(1, request.output_tokens)


def is_good(request: Request, plan: LoadPlan) -> bool:
    """Whether a request was served, and kept to the limits."""
    return all(limited_time(name, request) <= limit for name, limit in plan.limits.items())
