"""Reducing a harness's rows to trials: one for each case, variant and block."""

import statistics
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol, TypeVar

import numpy as np

from benchseal.core.study import Case, CaseId, HarnessFiles, Scalar, case_id
from benchseal.core.trials import RowSeries, Trial, rows_of, usable

Name = TypeVar("Name", bound=Hashable)

_SAME = 0.002  # a mean this close to the median is not worth storing


class RowColumns(Protocol):
    """A harness's rows in the order that they were written, as columns."""

    series: list[tuple[Case, str]]  # each case and variant
    series_of: "array[int]"  # for each row, its place in `series`
    blocks: list[str]
    values: "array[float]"  # below zero where a row has no number, or a negative one


def trials_of_rows(files: HarnessFiles, rows: RowColumns) -> list[Trial]:
    """Return one trial for each case, variant and block, whose value is the median of its rows."""
    series = [
        RowSeries(case, variant, files.value, files.unit, files.better) for case, variant in rows.series
    ]

    def is_valid(value: float) -> bool:
        return usable(value) or (files.allows_zero and value == 0)

    places, blocks, medians, repeats = _medians(rows, is_valid)
    trials = rows_of(map(series.__getitem__, places), blocks, medians)
    if not (usable(min(medians)) and usable(max(medians))):
        error = f"{files.value} is missing, zero or not finite"
        for row in (row for row, median in enumerate(medians) if not is_valid(median)):
            trials[row] = failed = series[places[row]].whole(blocks[row], 0)
            failed.status, failed.values, failed.error = "no-metric", [], error
    # A median hides the block's stalls, so the guards get its mean too.
    for row, values in repeats.items():
        if files.means and usable(median := medians[row]) and all(values):
            is_rate = files.better == "higher"
            mean = 1 / statistics.fmean(1 / each for each in values) if is_rate else statistics.fmean(values)
            if abs(mean / median - 1) > _SAME and usable(mean):
                trials[row] = series[places[row]].whole(blocks[row], median)
                trials[row].values[0].mean = mean
    return trials


def _medians(
    rows: RowColumns, is_valid: Callable[[float], bool]
) -> tuple[Sequence[int], Sequence[str], Sequence[float], Mapping[int, Sequence[float]]]:
    """Return each series and block as first written, with the median of its rows, or -1 if one is invalid.

    Last come the rows of the blocks that have several, by their place.
    """
    by_name: dict[tuple[CaseId, str], dict[str, int]] = {}
    first_rows = [by_name.setdefault((case_id(case), variant), {}) for case, variant in rows.series]
    if len(by_name) == len(rows.series) and _all_differ(rows):
        return rows.series_of, rows.blocks, rows.values, {}
    firsts = array("I")
    repeats: dict[int, array[float]] = {}  # by first row
    for row, (place, block) in enumerate(zip(rows.series_of, rows.blocks, strict=True)):
        if (first := first_rows[place].setdefault(block, row)) == row:
            firsts.append(row)
        elif first in repeats:
            repeats[first].append(rows.values[row])
        else:
            repeats[first] = array("d", (rows.values[first], rows.values[row]))
    if not repeats:
        return rows.series_of, rows.blocks, rows.values, {}
    medians = rows.values[:]
    for row, values in repeats.items():
        medians[row] = statistics.median(values) if all(map(is_valid, values)) else -1
    return (
        [rows.series_of[row] for row in firsts],
        [rows.blocks[row] for row in firsts],
        [medians[row] for row in firsts],
        {place: repeats[row] for place, row in enumerate(firsts) if row in repeats},
    )


def _all_differ(rows: RowColumns) -> bool:
    """Whether no two rows share a series and a block. A clash of hashes only sends them the slow way."""
    hashes = np.sort(
        np.fromiter(map(hash, rows.blocks), np.int64, len(rows.blocks)) ^ np.asarray(rows.series_of, np.int64)
    )
    return bool((hashes[1:] != hashes[:-1]).all())


def block_counts(
    trials: Sequence[Trial], name: Callable[[dict[str, Scalar]], Name]
) -> Counter[tuple[str, Name]]:
    """Count each variant's trials on each case, which goes by `name`."""
    cases = {id(trial.case): trial.case for trial in trials}
    names = {shared: name(case) for shared, case in cases.items()}
    return Counter((trial.variant, names[id(trial.case)]) for trial in trials)
