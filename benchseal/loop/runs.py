"""Making one of a loop's runs, and reading what it shows."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt.observer import Observer
from benchseal.attempt.variant_commands import describe_failure
from benchseal.config.project import Project
from benchseal.core.fairness import UNFAIR
from benchseal.core.loop_rules import Gain, Row, pooled_gain
from benchseal.errors import BenchsealError, BuildError, OperationError
from benchseal.files import sha256_file
from benchseal.loop.snapshots import Snapshots
from benchseal.output.messages.wording import DISQUALIFYING
from benchseal.runner import driver
from benchseal.runner.attempts import run_phase
from benchseal.runner.job import Job
from benchseal.schemas.documents import SEAL
from benchseal.schemas.ledger import Review
from benchseal.schemas.loop import Version
from benchseal.schemas.result import Comparison, Overall, Result
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

ROLE_LABEL = "loop"  # a run's label: its part in a loop


class Fault(NamedTuple):
    """Why a run shows nothing about speed."""

    reason_code: str
    reason: str
    variant: str | None  # None if it may be no version's fault


class Measured(NamedTuple):
    """A run that has ended, perhaps after its first replicate."""

    job: Job
    result: Result
    gain: Gain | None  # of all its blocks together
    fault: Fault | None

    def headline(self, metric: str) -> Comparison | Overall | None:
        """Return the mean across the cases, or the only case, if the run is complete and has that figure."""
        rows: list[Comparison | Overall] = [*self.result.overall, *self.result.comparisons]
        found = (each for each in rows if each.metric == metric and each.speedup is not None)
        return next(found, None) if self.result.status == "complete" else None

    @property
    def rows(self) -> list[Row]:
        """Its comparisons, as the loop's rules read them."""
        return [each.document() for each in self.result.comparisons]


class HeldOutObserver(Observer):
    """Passes on only that a run waits or may be cancelled, so that nothing of its cases is shown."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def queued(self, message: str) -> None:
        self._observer.queued(message)

    def pulse(self) -> None:
        self._observer.pulse()


def begin(
    project: Project,
    snapshots: Snapshots,
    versions: list[Version],
    labels: Mapping[str, str],
    *,
    store: str | Path,
    observer: Observer,
    sign: str | Path | None = None,
) -> Job:
    """Make a run whose variants are these versions, in order."""
    pinned = {}
    for name, version in zip(project.campaign.variants, versions, strict=True):
        snapshots.make_available(version)
        pinned[name] = version.revision.model_copy(update={"rev": name})
    invocation = (
        f"benchseal loop {labels[ROLE_LABEL] if labels[ROLE_LABEL] in ('start', 'finish') else 'try'}"
    )
    return driver.begin(
        project,
        store=store,
        sign=sign,
        observer=observer,
        labels=labels,
        invocation=invocation,
        pinned=pinned,
    )


def measure(
    job: Job, metric: str | None = None, is_settled: Callable[[Gain], bool] | None = None
) -> Measured:
    """Take a run through its phases and seal it. It ends after the first replicate if that `is_settled`.

    Raises KeyboardInterrupt if it was cancelled.
    """
    accepted, gain, has_stopped = job.project.campaign.accept, None, False

    def step(job: Job, phase: str, review: Review | None) -> None:
        nonlocal gain, has_stopped
        if has_stopped:
            return
        run_phase(job, phase, review)
        if metric and is_settled and phase.startswith("measurement"):
            reader = RunReader(job.run.folder)
            gain = pooled_gain(reader.study, list(reader.observations.values()), metric)
            has_stopped = phase == "measurement-a" and gain is not None and is_settled(gain)

    result = driver.drive(job, step=step)
    if result.status == "cancelled" or (result.status != "complete" and not (has_stopped or job.failure)):
        raise KeyboardInterrupt
    return Measured(job, result, gain, _trial_fault(job, result) or _other_fault(job, result, accepted))


def _trial_fault(job: Job, result: Result) -> Fault | None:
    """Return the fault of a version that did not build, or whose trial failed. The newer comes first."""
    blamed = job.failure.variants if isinstance(job.failure, OperationError) else frozenset()
    attempts = RunReader(job.run.folder).attempts
    for variant in reversed(job.project.campaign.variants):
        failed = [
            trial
            for attempt in attempts
            for trial in attempt.trials
            if trial.variant == variant and trial.status != "ok"
            if attempt.entry.phase != "pilot" or variant in blamed  # a pilot may go on another way
        ]
        if failed:
            return Fault(str(failed[-1].status), describe_failure(failed[-1]), variant)
        if variant in blamed and not result.failed_checks:
            masked = job.project.masker.output
            if isinstance(job.failure, BuildError):  # whose own advice is to start a new run
                return Fault("build", masked(f"It does not build: {job.failure.__cause__}"), variant)
            return Fault("cannot-run", masked(str(job.failure)), variant)
    return None


def _other_fault(job: Job, result: Result, accepted: Sequence[str]) -> Fault | None:
    """Return a failed check, a comparison that cannot stand, or whatever else stopped the run."""
    newer = list(job.project.campaign.variants)[-1]
    for each in result.fairness:
        if each.status == "failed" or (each.status == "accepted" and each.check not in accepted):
            return Fault(UNFAIR, f"The {each.check} check failed. {each.reason}", newer)
    for item in result.evidence:
        if item.status == "findings" or (item.required and item.status == "failed"):
            return Fault("evidence", f"{item.name} {item.detail}", newer)
    if job.failure:
        return Fault("error", result.error or result.summary, None)
    for row in result.comparisons if result.status == "complete" else ():
        if row.reason_code in (*DISQUALIFYING, "missing"):
            return Fault(row.reason_code, row.reason, newer)
    return None


def seal_of(run: Run, project: Callable[[], Project]) -> str | None:
    """Return the hash of a run's seal, having sealed it if a kill cut it short."""
    with contextlib.suppress(BenchsealError, OSError):  # it was pruned
        if not run.sealed:
            driver.finish(Job(run, project()))
        return sha256_file(run.folder / SEAL)
    return None
