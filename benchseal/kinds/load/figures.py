"""A trial's metrics, as a function of its requests' records alone. `verify` asks again."""

import math
import statistics
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from benchseal.kinds.load.records import Request
from benchseal.kinds.load.workload import Workload
from benchseal.text import duration

FEWEST_FOR_P99 = 100
_FLUSH = 1e-4  # seconds a token: anything quicker was generated earlier, and held back
_HARMLESS_LAG = 0.05  # of the time that it is part of
_MOST_LATE, _MOST_LATE_IN_A_TAIL = 0.1, 0.01  # of the requests
_MOST_SILENT = 0.1  # a model that is made to go on may produce only tokens that have no text

Status = Literal["request-failed", "timeout", "client-lagged", "no-metric"]


class UnusableError(Exception):
    """Why a trial has no figures."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Figure(NamedTuple):
    metric: str
    value: float
    unit: str
    better: Literal["lower", "higher"]
    mean: float | None = None  # beside a median, so that a few stalled requests still tell


def ttft(request: Request) -> float:
    return request.first - request.due


def latency(request: Request) -> float:
    return request.last - request.due


def tpot(request: Request) -> float | None:
    """Over the tokens that came after the first chunk. None for a reply that was not streamed."""
    later = request.output_tokens - request.first_tokens
    pace = (request.last - request.first) / later if later > 0 else 0
    return pace if pace >= _FLUSH else None


TIMES: dict[str, Callable[[Request], float | None]] = {"ttft": ttft, "tpot": tpot, "latency": latency}
METRICS = (*TIMES, *(f"{name}_p99" for name in TIMES), "throughput", "goodput")


def times(name: str, requests: Sequence[Request]) -> list[float]:
    return sorted(each for each in map(TIMES[name], requests) if each is not None)


def percentile(ordered: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is a time that a request had."""
    return ordered[max(0, math.ceil(percent * len(ordered) / 100) - 1)]


def span(requests: Sequence[Request]) -> float:
    return max(max(each.last for each in requests) - min(each.due for each in requests), 1e-6)


def throughput(requests: Sequence[Request]) -> float:
    return sum(each.output_tokens for each in requests) / span(requests)


def work(requests: Sequence[Request]) -> dict[str, float]:
    done: dict[str, float] = {"generated_tokens": sum(each.output_tokens for each in requests)}
    if all(each.input_tokens for each in requests):
        done["input_tokens"] = sum(each.input_tokens or 0 for each in requests)
    return done


def _require_replies(requests: Sequence[Request]) -> None:
    for place, each in enumerate(requests, 1):
        if each.fault in ("failed", "stalled"):
            status: Status = "timeout" if each.fault == "stalled" else "request-failed"
            raise UnusableError(status, f"request {place} {each.error}")
    if not requests or any(each.fault for each in requests):
        raise UnusableError("request-failed", "the requests did not all end")
    if (silent := sum(not each.chunks for each in requests)) > _MOST_SILENT * len(requests):
        raise UnusableError(
            "request-failed",
            f"{silent} of {len(requests)} replies had no text; ask for more output_tokens, or other prompts",
        )


def figures(requests: Sequence[Request], workload: Workload, metrics: Sequence[str]) -> list[Figure]:
    """Raises UnusableError for a trial that must not count."""
    _require_replies(requests)
    if metrics:
        _require_pace(requests, workload, metrics)
    return [_figure(metric, requests, workload) for metric in metrics]


def _require_pace(requests: Sequence[Request], workload: Workload, metrics: Collection[str]) -> None:
    streaming = any(name.startswith("tpot") for name in (*metrics, *workload.limits))

    def is_late(each: Request) -> bool:
        shortest = min(ttft(each), each.last - each.first) if streaming else ttft(each)
        return each.lag > max(workload.max_lag, _HARMLESS_LAG * shortest)

    lags = [each.lag for each in requests if is_late(each)]
    share = _MOST_LATE_IN_A_TAIL if any(name.endswith("_p99") for name in metrics) else _MOST_LATE
    if len(lags) > share * len(requests) or sum(lags) > _HARMLESS_LAG * sum(map(latency, requests)):
        raise UnusableError(
            "client-lagged",
            f"benchseal's client lagged on {len(lags)} of {len(requests)} requests, by up to "
            f"{duration(max(lags))}, so the times would not be the server's alone. Leave the client a core "
            "(`cpus` pins the server), lighten the load, or raise load.max_lag",
        )


def _figure(metric: str, requests: Sequence[Request], workload: Workload) -> Figure:
    if metric == "throughput":
        return Figure(metric, throughput(requests), "tokens/s", "higher")
    if metric == "goodput":
        if not (good := sum(_is_good(each, workload) for each in requests)):
            raise UnusableError(
                "no-metric",
                "no request kept to load.limits, and a ratio needs a goodput above zero; raise the limits, "
                "or lighten the load",
            )
        return Figure(metric, good / span(requests), "requests/s", "higher")
    name = metric.removesuffix("_p99")
    found = times(name, requests)
    if len(found) < (len(requests) / 2 if name == metric else FEWEST_FOR_P99):
        raise UnusableError(
            "no-metric",
            f"there is no {metric}: {len(requests) - len(found)} of {len(requests)} replies came at once. "
            "Turn off any buffering before the server, ask for more output_tokens, or judge latency",
        )
    if found[0] <= 0:
        raise UnusableError("no-metric", f"there is no {metric}: a reply came no later than it was due")
    if name != metric:
        return Figure(metric, percentile(found, 99), "s", "lower")
    return Figure(metric, statistics.median(found), "s", "lower", statistics.fmean(found))


def _is_good(request: Request, workload: Workload) -> bool:
    """A reply that came at once keeps to a limit on tpot only if its whole time a token does."""
    whole = latency(request) / max(1, request.output_tokens)
    return all((TIMES[name](request) or whole) <= limit for name, limit in workload.limits.items())
