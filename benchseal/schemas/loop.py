"""loop.json: every try of an optimisation loop, which the run that finishes the loop seals."""

from pathlib import Path
from typing import Literal

from benchseal.core.loop_rules import Decision
from benchseal.records import Record, Scalar, Versioned, read_record
from benchseal.schemas.revision import Revision

LOOP = "loop.json"
DIGEST_LABEL = "loop_sha256"  # in run.json, which the freeze binds
FIRST = 0  # the number of the version that the loop started with


class Version(Record):
    """The user's files at one moment."""

    revision: Revision
    files_sha256: str  # the same for the same files, whatever was committed


class TryRun(Record):
    """A run that a try made. A run on held-out cases is never listed."""

    role: Literal["screen", "confirmation"]
    run_id: str
    seal_sha256: str | None = None  # None if a kill kept it from being sealed


class Try(Record):
    """One edit, and what became of it."""

    number: int
    message: str
    decision: Decision
    reason_code: str
    reason: str
    against: int  # the last kept version at the time
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    confirmation: int | None = None  # its place among the loop's confirmations, which sets its error rate
    holdout: Literal["pass", "fail"] | None = None
    notes: list[str] = []  # what a confirmed gain takes on trust
    runs: list[TryRun] = []
    seconds: float = 0
    version: Version

    def exit_code(self) -> int:
        """Return 0 if the edit was kept, and 1 otherwise."""
        return int(self.decision != "keep")


class LoopRecord(Versioned):
    """A loop's terms, and its tries in order."""

    name: str
    started_at: str
    metric: str  # the one that is optimised
    unit: str
    better: Literal["lower", "higher"]
    margin: float
    holdout: dict[str, list[Scalar]] = {}
    first: Version
    tries: list[Try] = []

    @property
    def kept(self) -> int:
        """The number of the last kept version."""
        return next((each.number for each in reversed(self.tries) if each.decision == "keep"), FIRST)

    def version(self, number: int) -> Version:
        """Return the files of a try, or those that the loop started with."""
        return self.first if number == FIRST else self.tries[number - 1].version


def read_loop(data: Path) -> LoopRecord | None:
    """Return the loop that a run's data/ holds, or None if the run finishes no loop."""
    return read_record(LoopRecord, data / LOOP) if (data / LOOP).is_file() else None
