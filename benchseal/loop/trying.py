"""Judging one edit: a screen, a confirmation on fresh samples, and the held-out cases."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Literal

from benchseal.core import loop_rules
from benchseal.core.fairness import UNFAIR
from benchseal.core.loop_rules import Decision, Gain, Outcome
from benchseal.errors import BenchsealError, InputError, OperationError
from benchseal.loop import runs
from benchseal.loop.restoring import VersionFiles, merged_edit
from benchseal.loop.runs import Measured
from benchseal.loop.session import Session
from benchseal.output.messages import loop as messages
from benchseal.revisions import checkout_cache
from benchseal.schemas.loop import Try, TryRun, Version

_KEPT = "kept"  # the baseline's name in a try's runs
_ADDED = {UNFAIR: " A loop accepts only what it was started with."}  # to a fault's own advice


class BaselineError(InputError):
    """The kept version no longer builds or runs."""


def close_interrupted(session: Session) -> None:
    """Record the try that a kill or an error cut short, if there is one, and seal its runs."""
    if (attempt := session.journal.under_way) is not None:
        _record(session, attempt)


def _record(session: Session, attempt: Try) -> Try:
    """Add a try to the journal, with the seals of its runs."""
    journal, sealed = session.journal, []
    for each in attempt.runs:
        seal = runs.seal_of(session.run_of(each.run_id), lambda: session.project("screen", [_KEPT, "try"]))
        sealed.append(each.model_copy(update={"seal_sha256": seal}))
    attempt = attempt.model_copy(update={"runs": sealed})
    undecided = [*journal.undecided, attempt.number] if attempt.decision == "undecided" else journal.undecided
    if attempt.decision == "keep":
        undecided = _still_to_add(session, attempt.version)
    session.save(tries=[*journal.tries, attempt], under_way=None, undecided=undecided)
    return attempt


def _still_to_add(session: Session, kept: Version) -> list[int]:
    """Return the undecided tries whose edits a newly kept version lacks, and could take."""
    journal, snapshots, remaining = session.journal, session.snapshots, []
    onto = VersionFiles(snapshots, kept)
    for number in journal.undecided:
        versions = (journal.version(journal.tries[number - 1].against), journal.version(number))
        if merged_edit(onto, {}, *(VersionFiles(snapshots, each) for each in versions)):
            remaining.append(number)
    return remaining


class TryInProgress:
    """Takes one edit to its decision. The journal always holds what to record if the process dies."""

    def __init__(self, session: Session, version: Version, message: str) -> None:
        journal = session.journal
        self._session, self._began = session, time.monotonic()
        self._attempt = Try(
            number=len(journal.tries) + 1,
            message=message,
            decision="invalid",
            reason_code="interrupted",
            reason="It was stopped before a decision.",
            against=journal.kept,
            version=version,
        )
        self._versions = {_KEPT: journal.version(journal.kept), f"try-{self._attempt.number}": version}

    def decide(self, changed_files: Sequence[str]) -> Try:
        """Judge the edit and record it. `changed_files` are the fixed files that its snapshot has edited.

        What is not the edit's fault is recorded too, and then raised.
        """
        session = self._session
        self._update()
        try:
            self._judge(changed_files)
        except BenchsealError as error:
            code = "baseline-failed" if isinstance(error, BaselineError) else "error"
            self._conclude("invalid", code, str(error))
            raise
        finally:
            seconds = round(time.monotonic() - self._began, 3)
            recorded = _record(session, self._attempt.model_copy(update={"seconds": seconds}))
        self._drop_earlier_checkout()
        return recorded

    def _update(self, **changes: object) -> None:
        """Change the try while it is still undecided, and store it."""
        self._attempt = self._attempt.model_copy(update=changes)
        self._session.save(under_way=self._attempt)

    def _conclude(self, decision: Decision, reason_code: str, reason: str, **changes: object) -> None:
        changes |= {"decision": decision, "reason_code": reason_code, "reason": reason}
        self._attempt = self._attempt.model_copy(update=changes)

    def _conclude_with(self, outcome: Outcome, gain: Gain, **changes: object) -> None:
        figures = {key: value and float(f"{value:.6g}") for key, value in gain._asdict().items()}
        reason = messages.reason(outcome.reason_code, Gain(**figures), self._session.journal)
        self._conclude(outcome.decision, outcome.reason_code, reason, **figures, **changes)

    def _judge(self, changed_files: Sequence[str]) -> None:
        journal = self._session.journal
        margin, spread = journal.margin, statistics.median_low(journal.layout_spreads or [0])
        if self._is_invalid(changed_files):
            return
        if self._attempt.version.files_sha256 == self._versions[_KEPT].files_sha256:
            self._conclude("discard", "no-edit", "The files are those of the kept version.")
            return
        is_settled = functools.partial(loop_rules.screen_is_settled, margin=margin)
        for blocks in journal.screen_blocks:
            if (screen := self._measure("screen", is_settled, blocks=blocks)) is None:
                return
            assert screen.gain
            if is_settled(gain := screen.gain):
                break
        if loop_rules.is_worth_confirming(gain, margin, spread):
            self._confirm()
        else:
            self._conclude_with(loop_rules.judge_unconfirmed(gain, margin), gain)

    def _confirm(self) -> None:
        session, journal = self._session, self._session.journal
        turn = 1 + sum(each.confirmation is not None for each in journal.tries)
        self._update(confirmation=turn)  # before any sample, so that a kill cannot give the share back
        measured = self._measure(
            "confirmation",
            loop_rules.is_hopeless,
            error_share=loop_rules.error_share(turn),
            layout_seed=journal.name,
        )
        if measured is None:
            return
        assert measured.gain
        if (headline := measured.headline(journal.metric)) is None:
            self._conclude_with(loop_rules.judge_unconfirmed(measured.gain, journal.margin), measured.gain)
            return
        gain = loop_rules.gain_of(headline.document())
        if (spread := loop_rules.layout_spread(gain, measured.rows)) is not None:
            session.save(layout_spreads=[*journal.layout_spreads, spread])
        outcome = loop_rules.judge_confirmation(headline.document(), measured.rows, journal.margin)
        if outcome.decision == "keep":
            self._update(notes=messages.notes(measured.result))
        if outcome.decision != "keep" or not journal.holdout:
            self._conclude_with(outcome, gain)
            return
        has_passed = self._passes_holdout(gain)
        if not self._is_invalid(session.changed_files()):
            outcome = outcome if has_passed else Outcome("discard", "holdout-failed")
            self._conclude_with(outcome, gain, holdout="pass" if has_passed else "fail")

    def _passes_holdout(self, visible: Gain) -> bool:
        session, journal = self._session, self._session.journal
        session.observer.note("Trying the held-out cases")
        job = session.begin("holdout", self._versions, self._labels, layout_seed=journal.name)
        measured = runs.measure(job, journal.metric, loop_rules.is_hopeless)
        if (fault := measured.fault) and fault.variant in (None, _KEPT) and not session.changed_files():
            raise OperationError(
                f"The held-out cases could not be measured. The cause is in {job.run.location}"
            )
        headline = None if fault else measured.headline(journal.metric)
        return bool(headline and loop_rules.passes_holdout(visible, headline.document(), measured.rows))

    @property
    def _labels(self) -> dict[str, str]:
        return {"try": str(self._attempt.number)}

    def _measure(
        self, role: Literal["screen", "confirmation"], is_settled: Callable[[Gain], bool], **measure: object
    ) -> Measured | None:
        """Make one run, and return it if it has a gain to judge. Otherwise conclude the try."""
        session, metric = self._session, self._session.journal.metric
        job = session.begin(role, self._versions, self._labels, None, **measure)
        self._update(runs=[*self._attempt.runs, TryRun(role=role, run_id=job.run.id)])
        measured = runs.measure(job, metric, is_settled)
        if self._is_invalid(session.changed_files()):
            return None
        if fault := measured.fault:
            if fault.variant is None:
                raise OperationError(fault.reason)
            if fault.variant == _KEPT:
                raise BaselineError(
                    f"The kept version fails, so there is nothing to compare with. {fault.reason}\n"
                    "Mend what it needs outside your files and try again, or start a new loop."
                )
            self._conclude("invalid", fault.reason_code, fault.reason + _ADDED.get(fault.reason_code, ""))
        elif measured.result.changed_files:
            self._conclude("discard", "same-program", "The edit does not change what the benchmark runs.")
        elif measured.gain is None:
            self._conclude("invalid", "missing", f"The two versions do not give {metric} for the same cases.")
        else:
            return measured
        return None

    def _is_invalid(self, changed_files: Sequence[str]) -> bool:
        """Conclude the try if any of the fixed files has been edited, and say so."""
        if changed_files:
            self._conclude("invalid", "benchmark-changed", messages.benchmark_changed(changed_files))
        return bool(changed_files)

    def _drop_earlier_checkout(self) -> None:
        """Remove the checkout of the try before, unless it was kept. This one's stays, to be looked at."""
        session = self._session
        for each in session.journal.tries[-2:-1]:
            if each.runs and each.decision != "keep":
                checkout_cache.trim([session.run_of(run.run_id).location for run in each.runs])
