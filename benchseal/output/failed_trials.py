"""Grouping a run's failed trials by variant and by how they failed."""

from collections import Counter
from dataclasses import dataclass, field

from benchseal.core.study import CaseId, case_id
from benchseal.core.trials import REPLICATES, Trial
from benchseal.schemas.stored_run import StoredAttempt, StoredRun
from benchseal.text import count, label


@dataclass
class Failure:
    """One variant's trials that failed in one way."""

    first: Trial
    attempt: StoredAttempt
    counts: bool  # against the variant, in the verdicts
    cases: Counter[CaseId] = field(default_factory=Counter)  # the failed trials of each

    @property
    def trials(self) -> int:
        """How many trials failed."""
        return self.cases.total()

    @property
    def extent(self) -> str:
        """How many trials failed, how, and on how many cases."""
        cases = f" on {count(len(self.cases), 'case')}" if len(self.cases) > 1 else ""
        return f"{self.trials:,} × {self.first.status}{cases}"

    @property
    def place(self) -> str:
        """Where the first of them failed."""
        case = f" at {label(self.first.case)}" if self.first.case else ""
        apart = "" if self.counts else ", not counted with the measurements"
        return f"{'first ' * (self.trials > 1)}in {self.attempt.path}{case}{apart}"


def failures(contents: StoredRun) -> list[Failure]:
    """Group the failed trials of every attempt, warm-ups included.

    Those that the verdicts count are added up as they are there: all in a complete replicate, and wrong
    answers in any. The others go by attempt. A configuration that fails in tuning is merely not chosen.
    """
    found: dict[tuple[str, str, str | None], Failure] = {}
    for attempt in contents.attempts:
        for trial in attempt.trials:
            if trial.status != "ok" and trial.kind != "tune":
                counts = attempt.entry.phase in REPLICATES.values() and (
                    attempt.entry.status == "complete" or trial.status == "wrong-answer"
                )
                key = (trial.variant, trial.status, None if counts else attempt.path)
                found.setdefault(key, Failure(trial, attempt, counts)).cases[case_id(trial.case)] += 1
    return sorted(found.values(), key=lambda each: (each.first.status != "wrong-answer", not each.counts))
