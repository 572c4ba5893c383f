"""Giving a benchmark one name in every variant's output, whatever else each output holds."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchseal.core.study import case_id
from benchseal.core.trials import Value
from benchseal.readers.names import pair
from benchseal.records import Scalar
from benchseal.schemas.samples import read_trials

Output = tuple[tuple[str, str, str], ...]  # each value's origin


class BenchmarkNamer:
    """Names benchmarks by all the outputs that the pilot saw.

    The pilot's trials keep what the reader knew of each value.
    """

    def __init__(self, pilot_samples: Path | None) -> None:
        """Take the pilot's samples.jsonl, or None in the pilot itself, where nothing is named yet."""
        self._pilot_samples = pilot_samples
        self._known: dict[object, set[Output]] | None = None
        self._names: dict[tuple[object, Output], list[str | None]] = {}

    def name(self, case: dict[str, Scalar], values: Sequence[Value]) -> None:
        """Set the benchmark's name on one metric's values from one output.

        Variants that each give a single value always pair.
        """
        output = tuple(value.origin for value in values if value.origin)
        if not output or self._pilot_samples is None:
            return
        subject = (case_id(case), values[0].metric)
        if (subject, output) not in self._names:
            outputs = {output, *self._pilot_outputs(self._pilot_samples)[subject]}
            names = pair({(group, bare): name for group, bare, name in each} for each in outputs)
            several = max(map(len, outputs)) > 1
            self._names[subject, output] = [names[origin[:2]] if several else None for origin in output]
        for value, name in zip(values, self._names[subject, output], strict=True):
            value.origin, value.benchmark = None, name

    def _pilot_outputs(self, samples: Path) -> dict[object, set[Output]]:
        """Return the outputs that the pilot saw, by case and metric."""
        if self._known is None:
            self._known = defaultdict(set)
            for trial in read_trials(samples):
                for metric in {value.metric for value in trial.values if value.origin}:
                    output = tuple(
                        each.origin for each in trial.values if each.origin and each.metric == metric
                    )
                    self._known[case_id(trial.case), metric].add(output)
        return self._known
