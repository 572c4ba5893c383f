"""A bisection's result, and the journal from which a stopped one goes on."""

from typing import Literal

from benchseal.records import Caveat, Record, Versioned
from benchseal.schemas.result import BudgetUse, Case, Comparison, Explanation, FairnessRow

Role = Literal["ends", "probe", "confirmation"]
Direction = Literal["regression", "improvement"]
Obstacle = Literal["skipped", "gradual", "layout", "noise", "budget", "not-searched"]


class Question(Record):
    """The metric and case to bisect. What is left out is chosen when the ends are compared."""

    case: Case = {}
    metric: str | None = None


class RunRequest(Record):
    """A run that the search asks for."""

    role: Role
    commits: list[str]  # the baseline first
    question: Question
    measure: dict[str, bool | int | float] = {}  # keys of [measure] that differ from the user's


class SkippedCommit(Record):
    """A commit that could not be measured, and why."""

    commit: str
    reason_code: str  # "build", "checkout", or how a trial failed, such as "crash"
    reason: str


class RunOutcome(Record):
    """What a run showed. `comparisons` has each commit that could be compared with the baseline."""

    order: RunRequest
    run_id: str | None = None  # None if no run could be made
    path: str | None = None
    comparisons: dict[str, Comparison] = {}
    faults: list[SkippedCommit] = []
    timed_out: dict[str, Case] = {}
    longest: dict[str, float] = {}  # each commit's slowest trial that succeeded, in seconds
    first_metric: str | None = None  # of the run's campaign
    seconds: float = 0
    layout_luck: bool = False  # machine code that differs was timed, and linked only once
    explanations: list[Explanation] = []
    fairness: list[FairnessRow] = []
    warnings: list[Caveat] = []


class Journal(Versioned):
    """The stored state of a bisection.

    The search is a function of what its runs showed, so this is all that it needs in order to go on.
    """

    taken: list[RunOutcome] = []
    inputs: dict[str, str] = {}  # hashes, by path, of the files outside the checkouts that the ends froze
    spent_seconds: float = 0
    under_way: str | None = None  # a run that has yet to be charged
    finished: bool = False


class MeasuredChange(Record):
    """A sealed comparison of two commits. Where one timed out, there is only a bound."""

    speedup: float | None
    low: float | None
    high: float | None
    run_id: str
    path: str
    timed_out: str | None = None  # the commit that did


class Culprit(MeasuredChange):
    """A commit that made the change, with its comparison against its parent."""

    commit: str
    title: str
    parent: str  # what it was compared with
    merged_by: str | None = None
    explanations: list[Explanation] = []
    fairness: list[FairnessRow] = []


class CommitRange(Record):
    """The commits that hold a change: it came after `good`, and no later than `bad`."""

    good: str
    bad: str
    commits: list[str]
    places: tuple[int, int]  # of `good` and `bad`, counted like `CommitPoint.place`
    reason_code: Obstacle
    reason: str


class CommitPoint(Record):
    """A commit that was measured, on the line from one end to the other."""

    commit: str
    place: int  # its index on that line, where the first end is 0
    cost: float  # as a multiple of the first end's


class Bisection(Versioned):
    """The result of a bisection, as `--json` prints it."""

    name: str  # of the campaign that its runs are stored under
    status: Literal["found", "range", "none"]
    reason_code: str
    summary: str
    good: str
    bad: str
    commits: int  # on the line from one to the other
    case: Case
    metric: str | None
    unit: str
    direction: Direction | None
    ends: MeasuredChange | None
    culprits: list[Culprit]
    range: CommitRange | None
    skipped: list[SkippedCommit]
    points: list[CommitPoint]
    runs: list[str]
    budget: BudgetUse
    warnings: list[Caveat]

    def exit_code(self) -> int:
        """Return 0 if a culprit was found, and 1 otherwise."""
        return int(self.status != "found")
