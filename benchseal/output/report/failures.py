"""The trials that failed, with their errors."""

from dataclasses import dataclass, field

from markupsafe import Markup

from benchseal.core.trials import Trial
from benchseal.output.report.links import Links
from benchseal.output.report.markup import fill, join, more, short
from benchseal.schemas import documents
from benchseal.schemas.stored_run import StoredAttempt
from benchseal.store.reader import RunReader
from benchseal.text import count, label

_MOST_SHOWN = 12


@dataclass
class Failure:
    """One variant's trials that failed in one way."""

    first: Trial
    attempt: StoredAttempt
    trials: int = 0
    cases: set[str] = field(default_factory=set)

    @property
    def extent(self) -> str:
        """How many trials failed, how, and on how many cases."""
        cases = f" on {count(len(self.cases), 'case')}" if len(self.cases) > 1 else ""
        return f"{self.trials:,} × {self.first.status}{cases}"

    @property
    def place(self) -> str:
        """Where the first of them failed."""
        case = f" at {label(self.first.case)}" if self.first.case else ""
        return f"{'first ' * (self.trials > 1)}in {self.attempt.path}{case}"


def failures(contents: RunReader) -> list[Failure]:
    """Group the failed trials of every attempt, warm-ups included.

    A configuration that fails in tuning is merely not chosen.
    """
    found: dict[tuple[str, str], Failure] = {}
    for attempt in contents.attempts:
        for trial in attempt.trials:
            if trial.status != "ok" and trial.kind != "tune":
                failure = found.setdefault((trial.variant, trial.status), Failure(trial, attempt))
                failure.trials += 1
                failure.cases.add(label(trial.case))
    return sorted(found.values(), key=lambda each: each.first.status != "wrong-answer")


def failures_html(contents: RunReader, link: Links) -> Markup:
    """Show each group of failures, with its first error."""
    found = failures(contents)
    shown = (
        fill(
            '<div class="callout bad failure"><p><b>{}</b>: {}, {}</p>{}{}</div>',
            short(each.first.variant),
            each.extent,
            short(each.place),
            fill("<pre>{}</pre>", short(each.first.error, 2000)) if each.first.error else "",
            link.files(each.attempt.path, [documents.SAMPLES]),
        )
        for each in found[:_MOST_SHOWN]
    )
    return join([*shown, more(len(found) - _MOST_SHOWN, "kinds of failure", documents.SAMPLES)])
