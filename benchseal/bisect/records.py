"""A bisection's result, and the journal from which a stopped one goes on."""

from typing import Literal

from benchseal.records import Caveat, Record, Versioned
from benchseal.schemas.result import BudgetUse, Case, Comparison, Explanation, FairnessRow, Measurement

Role = Literal["ends", "probe", "confirmation", "point"]  # a point is a backfill's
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
    benchmarks: list[str] = []  # of a suite, if only some are wanted


class SkippedCommit(Record):
    """A commit that could not be measured, and why."""

    commit: str
    """Its id."""
    reason_code: str
    """`build`, `checkout`, how a trial failed, such as `crash`, or the code of a comparison."""
    reason: str


class RunOutcome(Record):
    """What a run showed. `comparisons` has each commit that could be compared with the baseline."""

    order: RunRequest
    run_id: str | None = None  # None if no run could be made
    path: str | None = None
    comparisons: dict[str, Comparison] = {}
    rows: list[Comparison] = []  # the same for every case and metric, and not only the question's
    baseline_figures: list[Measurement] = []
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
    timed_out: str | None = None
    """The commit that timed out, if one did."""


class Culprit(MeasuredChange):
    """A commit that made the change, with its comparison against its parent."""

    commit: str
    """Its id."""
    title: str
    """The first line of its message."""
    parent: str
    """The commit that it was compared with."""
    merged_by: str | None = None
    """The merge that brought it in, if it is on a branch."""
    explanations: list[Explanation] = []
    """With `--explain`: the functions whose time changed."""
    fairness: list[FairnessRow] = []
    """What the checks found in that comparison."""


class CommitRange(Record):
    """The commits that hold a change."""

    good: str
    """The change came after this commit."""
    bad: str
    """It came no later than this one."""
    commits: list[str]
    """Those after `good`, up to `bad`."""
    places: tuple[int, int]
    """The places of `good` and `bad` on the line of commits."""
    reason_code: Obstacle
    reason: str


class CommitPoint(Record):
    """A commit that was measured, on the line from one end to the other."""

    commit: str
    """Its id."""
    place: int
    """Its index on that line, where the older end is 0."""
    cost: float
    """Its figure, as a multiple of the older end's."""


class Bisection(Versioned):
    """The result of a bisection."""

    name: str
    """The campaign name that its runs are stored under."""
    status: Literal["found", "range", "none"]
    """A commit is named, only a range is known, or the ends were not shown to differ."""
    reason_code: str
    summary: str
    good: str
    """The older end."""
    bad: str
    """The newer end."""
    commits: int
    """How many commits lie on the line from one to the other."""
    case: Case
    metric: str | None
    unit: str
    direction: Direction | None
    """Which way the ends differ."""
    ends: MeasuredChange | None
    """The newer end against the older."""
    culprits: list[Culprit]
    """The commits that made the change."""
    range: CommitRange | None
    """Where a change lies that no commit could be named for. With `found`, it holds a further step."""
    skipped: list[SkippedCommit]
    """The commits that could not be measured."""
    points: list[CommitPoint]
    """The commits that were measured."""
    runs: list[str]
    """The ids of its runs."""
    budget: BudgetUse
    """The bisection's budget."""
    warnings: list[Caveat]

    def exit_code(self) -> int:
        """Return 0 if a culprit was found, and 1 otherwise."""
        return int(self.status != "found")
