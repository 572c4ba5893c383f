"""A trial's values: from the supervisor, from a pattern, or from a known format."""

from collections.abc import Iterator
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.tables import TIMED_METRICS, Metric
from benchseal.core.trials import Value, usable
from benchseal.kinds.commands.benchmark_names import Naming
from benchseal.kinds.commands.instruction_count import UncountedError, find_counter
from benchseal.process import TIMER, Outcome
from benchseal.readers import Reading, read_samples
from benchseal.readers.pattern import read_pattern
from benchseal.text import SECONDS_PER


class NoValueError(Exception):
    """Why a trial has no usable value of a metric."""


class Metrics:
    def __init__(self, context: PhaseContext) -> None:
        self._context, self._naming = context, Naming(context)

    def read(
        self, name: str, metric: Metric, recipe: VariantCommands, outcome: Outcome, sources: list[Path]
    ) -> list[Value]:
        """`sources` is the metric's file or its counter's folder, or else the trial's stdout and stderr."""
        if metric.count:
            values = [Value(name, _counted(sources[0], outcome), find_counter().unit, "lower")]
        elif metric.is_timed(name):
            values = [Value(name, _timed(name, outcome), TIMED_METRICS[name], metric.better or "lower")]
        else:
            reading = (
                read_pattern(sources, metric.pattern, metric.unit)
                if metric.pattern
                else read_samples(sources[0], select=metric.select, format=metric.format)
            )
            if not reading.ok:
                raise NoValueError(
                    "; ".join(reading.problems).replace(str(sources[0]), metric.file or "stdout")
                )
            if self._context.phase == "pilot":
                self._point_out(reading, recipe)
            values = list(_values(name, metric, reading))
            self._naming.name(recipe.case, values)
        for value in values:
            if not usable(value.value):
                raise NoValueError(f"it is {value.value:g}, and a ratio needs a finite value above zero")
        return values

    def _point_out(self, reading: Reading, recipe: VariantCommands) -> None:
        for note in reading.notes:
            self._context.notes.warn("output-limited", f"{note[0].upper()}{note[1:].rstrip('.')}.")
        if reading.is_load and "seed" not in recipe.changing:
            self._context.notes.warn(
                "load-without-seed",
                "A load generator's command has no {seed}, so every trial sends the same prompts, and may "
                "measure the server's prefix cache. Pass it --seed {seed}.",
            )


def _counted(folder: Path, outcome: Outcome) -> float:
    try:
        return find_counter().total(folder, outcome)
    except UncountedError as error:
        raise NoValueError(error) from None


def _timed(name: str, outcome: Outcome) -> float:
    if name == "wall":
        return outcome.wall
    if name == "peak_rss" and TIMER != "wait4":
        raise NoValueError("only Linux gives a command's exact peak memory; measure it there")
    if name == "peak_rss" and outcome.peak_rss_is_upper_bound:
        raise NoValueError(
            "the command is smaller than benchseal's supervisor, so only an upper bound is known"
        )
    value = {
        "user": outcome.user,
        "system": outcome.system,
        "cpu": outcome.cpu,
        "peak_rss": outcome.peak_rss_bytes,
    }[name]
    if value is None:
        raise NoValueError("this system does not report it")
    return float(value)


def _values(name: str, metric: Metric, reading: Reading) -> Iterator[Value]:
    for sample in reading.samples:
        value, unit = sample.value, sample.unit or metric.unit or ""
        if metric.unit in SECONDS_PER and unit in SECONDS_PER:
            value, unit = value * (SECONDS_PER[unit] / SECONDS_PER[metric.unit]), metric.unit
        costs = unit in SECONDS_PER or (metric.pattern and not unit.endswith("/s"))
        better = metric.better or sample.better or ("lower" if costs else None)
        if better is None:
            raise NoValueError(
                f"the output does not say which way is better; set metrics.{name}.better to "
                '"lower" or "higher"'
            )
        benchmark = sample.name if len(reading.samples) > 1 else None
        yield Value(
            name, value, unit, better, benchmark, work=sample.work or None, origin=(*sample.key, sample.name)
        )
