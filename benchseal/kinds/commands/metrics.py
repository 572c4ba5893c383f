"""Reading a trial's values: from the supervisor, from a pattern, or from a known format."""

from collections.abc import Iterator
from pathlib import Path

from benchseal.attempt.notes import Notes
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.tables import ALLOCATION_METRICS, TIMED_METRICS, Metric
from benchseal.core.fairness import Finding
from benchseal.core.trials import Value, usable
from benchseal.kinds.commands.benchmark_names import BenchmarkNamer
from benchseal.kinds.commands.instruction_count import UncountedError, find_counter
from benchseal.messages import Message
from benchseal.process import TIMER, Outcome
from benchseal.readers import Reading, read_samples
from benchseal.readers.formats import KEY_PATH
from benchseal.readers.pattern import read_pattern
from benchseal.text import SECONDS_PER


class NoValueError(Exception):
    """A trial has no usable value of a metric. The message says why."""


class MetricReader:
    """Reads the values of a command's metrics after each trial."""

    def __init__(self, notes: Notes, pilot_samples: Path | None) -> None:
        """Take the pilot's samples.jsonl, or None in the pilot itself."""
        self._notes, self._in_pilot, self._naming = (
            notes,
            pilot_samples is None,
            BenchmarkNamer(pilot_samples),
        )

    def read(
        self, name: str, metric: Metric, commands: VariantCommands, outcome: Outcome, sources: list[Path]
    ) -> list[Value]:
        """Return one metric's values, or raise NoValueError.

        `sources` is the metric's file or its counter's folder, or else the trial's stdout and stderr.
        """
        is_known_format = False
        if metric.count:
            values = [Value(name, _instruction_count(sources[0], outcome), find_counter().unit, "lower")]
        elif metric.is_timed(name):
            values = [
                Value(name, _supervisor_value(name, outcome), TIMED_METRICS[name], metric.better or "lower")
            ]
        else:
            reading = (
                read_pattern(sources, metric.pattern, metric.unit, is_count=metric.exact)
                if metric.pattern
                else read_samples(sources[0], select=metric.select, format=metric.format)
            )
            if not reading.ok:
                raise NoValueError(
                    "; ".join(reading.problems).replace(str(sources[0]), metric.file or "stdout")
                )
            is_known_format = not metric.pattern and reading.format != KEY_PATH
            if self._in_pilot:
                self._warn_about(reading, commands)
            values = list(_reported_values(name, metric, reading))
            self._naming.name(commands.case, values)
            if metric.allocations:
                values += [
                    Value(count, amount, ALLOCATION_METRICS[count], "lower", value.benchmark)
                    for value, sample in zip(values, reading.samples, strict=True)
                    for count, amount in sample.allocations.items()
                ]
        for value in values:
            # A known format's reader lets only a count be zero. Of any other figure, the user has to say so.
            is_count = value.unit not in SECONDS_PER and (metric.exact or is_known_format)
            if not (usable(value.value) or (is_count and value.value == 0)):
                advice = f"; if it is a count, set metrics.{name}.exact" if value.value == 0 else ""
                raise NoValueError(
                    f"it is {value.value:g}, and a ratio needs a finite value above zero{advice}"
                )
        return values

    def _warn_about(self, reading: Reading, commands: VariantCommands) -> None:
        """Warn of the reader's notes, and leave the input unchecked if a load generator gets no seed."""
        for note in reading.notes:
            self._notes.warn(Message("output-limited", note=note[0].upper() + note[1:].rstrip(".")))
        if reading.is_load and "seed" not in commands.changing:
            self._notes.report(Finding("input", commands.variant, "unchecked", "load-without-seed"))


def _instruction_count(folder: Path, outcome: Outcome) -> float:
    """Return the instructions that the command executed."""
    try:
        return find_counter().total(folder, outcome)
    except UncountedError as error:
        raise NoValueError(error) from None


def _supervisor_value(name: str, outcome: Outcome) -> float:
    """Return a time, or the peak memory, that the supervisor measured."""
    if name == "wall":
        return outcome.wall
    if name == "peak_rss" and TIMER != "wait4":
        raise NoValueError("only Linux gives a command's exact peak memory; measure it there")
    value = {
        "user": outcome.user,
        "system": outcome.system,
        "cpu": outcome.cpu,
        "peak_rss": outcome.peak_rss_bytes,
    }[name]
    if value is None:
        raise NoValueError("this system does not report it")
    return float(value)


def _reported_values(name: str, metric: Metric, reading: Reading) -> Iterator[Value]:
    """Convert what the reader found into values, each with its unit and direction."""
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
