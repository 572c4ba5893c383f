"""A harness's own sample files, as trials."""

import statistics
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from benchseal.config.model import HarnessSamples
from benchseal.config.placeholders import Scope
from benchseal.errors import OperationError
from benchseal.freeze.sources import matching
from benchseal.method.v1.observations import CaseId, case_id
from benchseal.records import Scalar
from benchseal.store.samples import RowKind, Trial, rows_of, usable

if TYPE_CHECKING:
    from benchseal.readers.harness_rows import Columns

Name = TypeVar("Name", bound=Hashable)

_SAME = 0.002  # a mean this close to the median is not worth storing
OUT = "out"  # where a harness's {out} is stored, in its phase's folder


def sample_files(layout: HarnessSamples, out: Path, phase: str) -> list[Path]:
    scope = Scope({"phase": phase, "replicate": phase.removeprefix("measurement-")})
    paths = matching(out, scope.expand(layout.files.removeprefix("{out}/")))
    return [path for path in paths if path.resolve().is_relative_to(out.resolve())]


def harness_trials(layout: HarnessSamples, out: Path, phase: str, schema: int) -> tuple[list[Trial], int]:
    """One trial for each case, variant and block, and the number of rows of other kinds."""
    from benchseal.readers.harness import read_harness_rows

    paths = sample_files(layout, out, phase)
    if not paths:
        raise OperationError(
            f"The harness wrote no file under {{out}} that matches {layout.files!r}. "
            "Check harness.samples.files."
        )
    found = read_harness_rows(
        sorted(paths, key=Path.as_posix),
        variant=layout.variant,
        block=layout.block,
        value=layout.value,
        case=layout.case,
        where=layout.where,
    )
    if not found.rows:
        raise OperationError(f"The harness wrote no sample ({found.skipped} rows skipped): {found.why_empty}")
    series = [
        RowKind(case, variant, layout.value, layout.unit or "", layout.better or "lower")
        for case, variant in found.rows.series
    ]
    places, blocks, medians, repeats = _medians(found.rows)
    trials = rows_of(map(series.__getitem__, places), blocks, medians)
    if not (usable(min(medians)) and usable(max(medians))):
        error = f"{layout.value} is missing, zero or not finite"
        for row in (row for row, median in enumerate(medians) if not usable(median)):
            trials[row] = failed = series[places[row]].whole(blocks[row], 0)
            failed.status, failed.values, failed.error = "no-metric", [], error
    for row, values in repeats.items() if schema > 1 else ():
        if usable(
            median := medians[row]
        ):  # a median hides the block's stalls, so the guards get its mean too
            mean = (
                statistics.fmean(values)
                if layout.better != "higher"
                else 1 / statistics.fmean(1 / each for each in values)
            )
            if abs(mean / median - 1) > _SAME and usable(mean):
                trials[row] = series[places[row]].whole(blocks[row], median)
                trials[row].values[0].mean = mean
    return trials, found.skipped


def _medians(
    rows: "Columns",
) -> tuple[Sequence[int], Sequence[str], Sequence[float], Mapping[int, Sequence[float]]]:
    """Each series and block as first written, with the median of its rows, or 0 if one is unusable.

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
        medians[row] = statistics.median(values) if all(map(usable, values)) else 0
    return (
        [rows.series_of[row] for row in firsts],
        [rows.blocks[row] for row in firsts],
        [medians[row] for row in firsts],
        {place: repeats[row] for place, row in enumerate(firsts) if row in repeats},
    )


def _all_differ(rows: "Columns") -> bool:
    """Whether no two rows share a series and a block. A clash of hashes only sends them the slow way."""
    hashes = np.sort(
        np.fromiter(map(hash, rows.blocks), np.int64, len(rows.blocks)) ^ np.asarray(rows.series_of, np.int64)
    )
    return bool((hashes[1:] != hashes[:-1]).all())


def block_counts(
    trials: Sequence[Trial], name: Callable[[dict[str, Scalar]], Name]
) -> Counter[tuple[str, Name]]:
    """How many trials each variant has on each case, which goes by `name`."""
    cases = {id(trial.case): trial.case for trial in trials}
    names = {shared: name(case) for shared, case in cases.items()}
    return Counter((trial.variant, names[id(trial.case)]) for trial in trials)
