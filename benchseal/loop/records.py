"""A loop's journal, and what its commands return."""

from typing import Any, Literal, Self

from pydantic import model_validator

from benchseal.records import Record
from benchseal.schemas.loop import FIRST, LoopRecord, Try, Version
from benchseal.schemas.result import Verdict


class Benchmark(Record):
    """The campaign from which each of a loop's runs is made."""

    shared: dict[str, Any]  # its keys, without those that are set for each run
    variant: dict[str, Any]
    metric: str | None = None  # as the user named it
    seconds: float  # for which a confirmation may measure


class Finish(Record):
    """The sealed comparison of the last kept version with the first."""

    summary: str
    kept: int
    """The number of the last kept try, or 0."""
    tries: int
    """How many tries there were."""
    verdict: Verdict
    speedup: float | None
    low: float | None
    high: float | None
    is_fair: bool
    """Whether no check and no trial failed. Otherwise the command exits 1."""
    notes: list[str]
    """What was accepted or could not be checked."""
    run_id: str
    path: str
    report: str
    """The path of its HTML report."""

    def exit_code(self) -> int:
        """Return 0, or 1 if a check or a trial failed in the run."""
        return int(not self.is_fair)


class Journal(LoopRecord):
    """All that is stored of a loop, apart from its snapshots and its runs."""

    root: str  # the campaign's folder, from the one where the loop was started
    has_own_repository: bool  # git does not track that folder
    benchmark: Benchmark
    fixed: dict[str, str]  # the hash of each file or definition that must not change
    shown_fixed: list[str]  # those in the project, apart from the held-out cases' own
    screen_blocks: list[int]
    layout_spreads: list[float] = []  # that confirmations found
    undecided: list[int] = []  # the tries whose edits can still be added to the kept version
    saved: list[Version] = []  # files that `restore` replaced, and that no try has
    under_way: Try | None = None  # as it is recorded if its process dies
    finish: Finish | None = None

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        """Refuse a journal whose numbers lead to no try, or that no run could be made from."""
        for number, each in enumerate([*self.tries, *filter(None, [self.under_way])], 1):
            if each.number != number or not FIRST <= each.against < number:
                raise ValueError(f"try {number} is out of order")
        if not all(FIRST < each <= len(self.tries) for each in self.undecided):
            raise ValueError("an undecided try is missing")
        if not self.screen_blocks or not isinstance(self.benchmark.shared.get("measure"), dict):
            raise ValueError("it does not say how to measure")
        return self

    def sealed(self) -> LoopRecord:
        """Return the part that the finishing run seals."""
        return LoopRecord(**{key: getattr(self, key) for key in LoopRecord.model_fields})


class Status(Record):
    """Where a loop stands."""

    name: str
    state: Literal["open", "finished"]
    """Whether `loop finish` has run."""
    metric: str
    unit: str
    better: Literal["lower", "higher"]
    kept: int
    """The number of the last kept try, or 0."""
    files: str | None
    """The version that your files are, as `restore` names it, or null for a new edit."""
    undecided: list[int]
    """The numbers of the undecided tries."""
    under_way: int | None
    """The try that is running."""
    fixed: list[str]
    """The files that must not change."""
    tries: list[Try]
    """Each try, with only its `number`, `message`, `decision`, `reason_code` and `speedup`."""
    finish: Finish | None
    """The loop's result, once it has one."""


class Restored(Record):
    """What `loop restore` did to your files."""

    version: str
    """The version that was restored."""
    added: list[int]
    """The undecided tries whose edits were put on top of it."""
    left_out: list[int]
    """Those that conflict with the others."""
    changed: list[str]
    """The files that were changed."""
    skipped: list[str]
    """Large untracked files that differ, and stay as they are."""
    previous: str
    """Restoring this version gives the replaced files back."""
