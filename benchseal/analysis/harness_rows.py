"""A harness's own sample files, as trials."""

import statistics
from pathlib import Path

from benchseal.campaign.model import HarnessSamples
from benchseal.campaign.placeholders import Scope
from benchseal.campaign.sources import matching
from benchseal.errors import OperationError
from benchseal.method.v1.observations import CaseId, case_id
from benchseal.store.samples import Trial, Value, usable

OUT = "out"  # where a harness's {out} is stored, in its phase's folder


def sample_files(layout: HarnessSamples, out: Path, phase: str) -> list[Path]:
    scope = Scope({"phase": phase, "replicate": phase.removeprefix("measurement-")})
    paths = matching(out, scope.expand(layout.files.removeprefix("{out}/")))
    return [path for path in paths if path.resolve().is_relative_to(out.resolve())]


def harness_trials(layout: HarnessSamples, out: Path, phase: str) -> tuple[list[Trial], int]:
    """One trial for each case, variant and block, and the number of rows of other kinds."""
    from benchseal.readers.harness import HarnessRow, read_harness_rows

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
    repeats: dict[tuple[CaseId, str, str], list[HarnessRow]] = {}
    for row in found.rows:
        repeats.setdefault((case_id(row.case), row.variant, row.block), []).append(row)
    trials = []
    for (_, variant, block), rows in repeats.items():
        trial = Trial(
            kind="trial", case=rows[0].case, variant=variant, config={}, block=block, status="ok", values=[]
        )
        if all(usable(row.value) for row in rows):
            median = statistics.median(row.value or 0 for row in rows)
            trial.values = [Value(layout.value, median, layout.unit or "", layout.better or "lower")]
        else:
            trial.status, trial.error = "no-metric", f"{layout.value} is missing, zero or not finite"
        trials.append(trial)
    return trials, found.skipped
