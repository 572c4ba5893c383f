"""The pilot and the measurements of a program that times itself."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.analysis.harness_rows import OUT, harness_trials, sample_files
from benchseal.campaign.model import Harness
from benchseal.campaign.placeholders import Scope
from benchseal.campaign.shell import Template
from benchseal.engine.attempt import Attempt, OutOfTimeError
from benchseal.errors import OperationError, suggest
from benchseal.files import open_text, write_atomic
from benchseal.stats import draws
from benchseal.store import documents
from benchseal.store.run import read_document
from benchseal.store.samples import SampleWriter, Trial
from benchseal.text import label

_HOLDS_A_SECRET = (
    "holds the value of something named like a secret, and masking it would change the result. Keep it out "
    "of there or, if it is no secret, list its variable or flag in not_secret."
)


@contextlib.contextmanager
def frozen_scope(attempt: Attempt) -> Iterator[Scope]:
    """A scope whose {selected} is a copy: a program that writes to it fails, and the record stays whole."""
    original, copy = attempt.job.run.data / documents.SELECTION, attempt.scratch / documents.SELECTION
    copy.write_bytes(original.read_bytes())
    yield Scope({**attempt.scope.values, "selected": copy}, read_document(original))
    if not copy.is_file() or copy.read_bytes() != original.read_bytes():
        raise OperationError(
            f"A command changed {documents.SELECTION}, which is frozen. It may only read {{selected}}."
        )


def _run(attempt: Attempt, name: str, template: Template, scope: Scope, timeout: float | None) -> None:
    """The harness between the campaign's own hooks."""
    campaign = attempt.campaign
    scope = scope.plus({"seed": draws.seed(attempt.job.run.id, attempt.phase, 0)})
    if campaign.measure.blocks:
        scope = scope.plus({"blocks": campaign.measure.blocks})

    def hook(role: str) -> None:
        if given := getattr(campaign, role):
            attempt.require(
                role, attempt.project.command(role, given, None, scope), cleanup=role == "cleanup"
            )

    try:
        hook("prepare")
        attempt.require(name, attempt.project.command(name, template, None, scope), timeout)
        try:
            hook("check")
        except OperationError as error:
            attempt.facts["check_failed"] = not isinstance(error, OutOfTimeError)
            raise
    except BaseException:
        with contextlib.suppress(OperationError):  # the first failure is the one to report
            hook("cleanup")
        raise
    hook("cleanup")


def pilot(attempt: Attempt, harness: Harness) -> None:
    selection = "{}\n"
    if harness.pilot:
        with attempt.kept_out(OUT) as out:
            scope = attempt.scope.plus({"out": out})
            path = attempt.project.cwd(None, scope) / scope.expand(harness.selected)
            before = path.stat().st_mtime_ns if path.is_file() else None
            _run(attempt, "pilot", harness.pilot, scope, harness.pilot_timeout)
            if not path.is_file() or path.stat().st_mtime_ns == before:
                raise OperationError(
                    f"The harness's pilot did not write {harness.selected}. Write it there, "
                    "or set harness.selected."
                )
            if attempt.project.masker.would_mask(path):
                raise OperationError(f"The harness's selection {_HOLDS_A_SECRET}")
            selection = _read_selection(path)
    write_atomic(attempt.job.run.data / documents.SELECTION, selection)


def _read_selection(path: Path) -> str:
    with open_text(path) as stream:
        text = stream.read()
    try:
        if isinstance(json.loads(text), dict | list):
            return text
        raise ValueError("it holds a single value")
    except (ValueError, RecursionError) as error:
        raise OperationError(f"The harness's {path.name} must be a JSON object: {error}.") from None


def measure(attempt: Attempt, harness: Harness) -> None:
    layout, unmasked = harness.samples, None
    try:
        with frozen_scope(attempt) as scope, attempt.kept_out(OUT) as out:
            _run(attempt, "measure", harness.measure, scope.plus({"out": out}), harness.measure_timeout)
            if layout and any(
                map(attempt.project.masker.would_mask, sample_files(layout, out, attempt.phase))
            ):
                unmasked = harness_trials(layout, out, attempt.phase)[0]
    except BaseException:
        with contextlib.suppress(OperationError, OSError):  # what it had measured is shown beside the verdict
            _record_samples(attempt, harness)
        raise
    if layout:
        trials = _record_samples(attempt, harness)
        if unmasked not in (None, trials):
            raise OperationError(f"A variant, case or block in the harness's samples {_HOLDS_A_SECRET}")
        _check_samples(attempt, trials)


def _record_samples(attempt: Attempt, harness: Harness) -> list[Trial]:
    if harness.samples is None:
        return []
    trials, attempt.facts["skipped_rows"] = harness_trials(
        harness.samples, attempt.folder / OUT, attempt.phase
    )
    with contextlib.closing(SampleWriter(attempt.folder / documents.SAMPLES)) as samples:
        for trial in trials:
            samples.add(trial)
    return trials


def _check_samples(attempt: Attempt, trials: Sequence[Trial]) -> None:
    baseline, planned = attempt.campaign.baseline_name, attempt.campaign.measure.blocks
    if not any(trial.variant == baseline and trial.status == "ok" for trial in trials):
        others = {trial.variant for trial in trials} - {baseline}
        raise OperationError(
            f"The baseline {baseline!r} has no usable value among the harness's samples; "
            f"{suggest(baseline, others)}"
        )
    for (variant, case), blocks in Counter((trial.variant, label(trial.case)) for trial in trials).items():
        if planned and blocks != planned:
            raise OperationError(
                f"The harness ran {blocks} blocks of {variant}{f' at {case}' if case else ''}, and the plan "
                f"is {planned}. Have it run exactly {{blocks}}."
            )
