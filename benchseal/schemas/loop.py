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
    """The commit, and the uncommitted changes on top of it."""
    files_sha256: str
    """A hash that is the same for the same files, whatever was committed."""


class TryRun(Record):
    """A run that a try made. A run on held-out cases is never listed."""

    role: Literal["screen", "confirmation"]
    """A quick screen, or the confirmation that decides."""
    run_id: str
    seal_sha256: str | None = None
    """The hash of its seal, or null if it was killed first. Only in the sealed `loop.json`."""


class Try(Record):
    """One edit, and what became of it."""

    number: int
    """Tries count from 1."""
    message: str
    """The text of `-m`."""
    decision: Decision
    """Only `keep` exits 0."""
    reason_code: str
    reason: str
    against: int
    """The kept try that it was compared with, or 0 for the first version."""
    speedup: float | None = None
    """From its last run on the visible cases. Only a whole confirmation's has passed the guards."""
    low: float | None = None
    high: float | None = None
    confirmation: int | None = None
    """Its place among the loop's confirmations, which sets its error rate."""
    holdout: Literal["pass", "fail"] | None = None
    """How it did on the held-out cases, if it got that far."""
    notes: list[str] = []
    """For a confirmed gain, what was accepted or could not be checked."""
    runs: list[TryRun] = []
    """Its runs, for `benchseal show`."""
    seconds: float = 0
    """The time that it took."""
    version: Version
    """Its files. Only in the sealed `loop.json`."""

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
