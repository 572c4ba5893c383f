"""A trial's values: from the supervisor, from a pattern, or from a known format."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchseal.campaign.model import TIMED_METRICS, Metric
from benchseal.files import open_text
from benchseal.process import TIMER, Outcome
from benchseal.readers import read_samples
from benchseal.store.samples import Value, usable
from benchseal.text import SECONDS_PER, plain

_GROUPED = re.compile(r"\d{1,3}((,\d{3}){2,}(\.\d*)?|(,\d{3})+\.\d*)")  # the commas can only be thousands


class NoValueError(Exception):
    """Why a trial has no usable value of a metric."""


def read_metric(name: str, metric: Metric, outcome: Outcome, sources: list[Path]) -> Iterator[Value]:
    """`sources` is the metric's file, or else the trial's stdout and stderr."""
    if metric.is_timed(name):
        values = [Value(name, _timed(name, outcome), TIMED_METRICS[name], metric.better or "lower")]
    elif metric.pattern:
        values = [Value(name, _matched(metric.pattern, sources), metric.unit or "", metric.better or "lower")]
    else:
        values = list(_formatted(name, metric, sources[0]))
    for value in values:
        if not usable(value.value):
            raise NoValueError(f"it is {value.value:g}, and a ratio needs a finite value above zero")
        yield value


def _timed(name: str, outcome: Outcome) -> float:
    if name == "wall":
        return outcome.wall
    if name == "peak_rss" and TIMER != "wait4":
        raise NoValueError("only Linux gives a command's exact peak memory; measure it there")
    if name == "peak_rss" and outcome.peak_rss_is_upper_bound:
        raise NoValueError(
            "the command is smaller than benchseal's supervisor, so only an upper bound is known"
        )
    cpu = None if outcome.user is None or outcome.system is None else round(outcome.user + outcome.system, 6)
    value = {"user": outcome.user, "system": outcome.system, "cpu": cpu, "peak_rss": outcome.peak_rss_bytes}[
        name
    ]
    if value is None:
        raise NoValueError("this system does not report it")
    return float(value)


def _matched(pattern: str, sources: list[Path]) -> float:
    """Several matches are inner repetitions, and count once, by their median."""
    for path in sources:
        if path.is_file():
            with open_text(path) as stream:
                if found := re.findall(pattern, plain(stream.read()), re.MULTILINE):
                    return statistics.median(map(_number, found))
    raise NoValueError(f"nothing in the output matches {pattern!r}")


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "") if _GROUPED.fullmatch(text.strip()) else text)
    except ValueError:
        advice = (
            "its comma could be a decimal point or a separator, so set LC_ALL=C"
            if "," in text
            else "narrow the pattern's group"
        )
        raise NoValueError(f"the pattern found {text[:40]!r}, which is not a number; {advice}") from None
    if not usable(number):
        raise NoValueError(f"it is {text.strip()}, and a ratio needs a finite value above zero")
    return number


def _formatted(name: str, metric: Metric, path: Path) -> Iterator[Value]:
    reading = read_samples(path, select=metric.select, format=metric.format)
    if not reading.ok:
        raise NoValueError("; ".join(reading.problems).replace(str(path), metric.file or "stdout"))
    for sample in reading.samples:
        value, unit = sample.value, sample.unit or metric.unit or ""
        if metric.unit in SECONDS_PER and unit in SECONDS_PER:
            value, unit = value * (SECONDS_PER[unit] / SECONDS_PER[metric.unit]), metric.unit
        better = metric.better or sample.better or ("lower" if unit in SECONDS_PER else None)
        if better is None:
            raise NoValueError(
                f"the output does not say which way is better; set metrics.{name}.better to "
                '"lower" or "higher"'
            )
        yield Value(name, value, unit, better, sample.name if len(reading.samples) > 1 else None)
