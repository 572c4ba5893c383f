"""The keys of result.json: a view of what a run found, with sentences. `output` fills it in."""

from typing import Any, Literal

from benchseal.core.fairness import Check
from benchseal.core.study import covers, loss_bound
from benchseal.messages import Text, stored_text
from benchseal.records import Caveat, Record, Scalar
from benchseal.schemas.documents import EvidenceResult, NamesRevisions, Source
from benchseal.schemas.ledger import Review, RunStatus
from benchseal.schemas.legacy import schema1
from benchseal.schemas.machine import Host
from benchseal.text import SECONDS_PER, quantity

Case = dict[str, Scalar]
Verdict = Literal["faster", "slower", "equivalent", "inconclusive", "unchanged"]
ClaimStatus = Literal["holds", "refuted", "undecided"]
FailOn = Literal["undecided", "unbounded", "refuted"]
Outcome = Literal["confirmed", "contradicted", "undecided"]
Bound = Literal["at-least", "at-most", "unknown"]  # what the true figure is, beside one that is only a bound
_BIASED = ("carry-over", "lockstep-disagrees", "only-a-bound")  # an interval with these bounds nothing


class BudgetUse(Record):
    total_seconds: float  # with what reviews added
    spent_seconds: float


class AttemptResult(Record):
    """A ledger entry, as people read it."""

    phase: str
    run_id: str  # an earlier run's, when this one follows it
    attempt: int
    status: Literal["complete", "failed", "cancelled", "interrupted", "running"]
    started_at: str
    limit_seconds: float
    charged_seconds: float
    error: str | None
    reviews: list[Review]
    folder: str | None  # under data/


class Level(Record):
    """One variant's median in one replicate."""

    median: float
    low: float | None
    high: float | None
    trials: int


class Measurement(Record):
    """One variant's own figure. `median` lies midway between the replicates', and the interval spans both."""

    case: Case
    variant: str
    metric: str
    config: dict[str, Scalar]
    median: float
    low: float | None
    high: float | None
    unit: str
    better: Literal["lower", "higher"]
    peak_rss_bytes: int | None
    peak_rss_is_upper_bound: bool
    replicates: dict[str, Level]
    unsound: str | None = None  # a reason code, when this may not be the cost of doing the job right
    bound: Bound | None = None


class Estimate(Record):
    """One replicate's speedup."""

    speedup: float
    low: float | None
    high: float | None
    blocks: int
    mean_ratio: float


class FailedEstimate(Estimate):
    """What an attempt that did not complete had shown. It never enters the verdict."""

    phase: str
    attempt: int


class LayoutFigures(Record):
    """How a speedup varies across code layouts, and what it is as built."""

    count: int  # that were measured, in both replicates
    spread: float  # the standard deviation of the speedup from one layout to another, less noise
    as_built: float | None  # the speedup of the programs as their build left them
    as_built_low: float | None
    as_built_high: float | None
    only_as_built: bool  # they differ as built, and not so across layouts
    needs_more: bool  # only more layouts, and not more blocks, would narrow the interval


class SoloCheck(Record):
    """What the solo blocks of a run in lockstep showed."""

    blocks: int
    speedup: float
    could_miss: float | None  # a bias of lockstep up to this fraction could have passed


class Comparison(Record):
    """One variant against the baseline, on one case and metric."""

    case: Case
    variant: str
    baseline: str
    metric: str
    unit: str = ""
    verdict: Verdict
    reason: str
    reason_code: str
    speedup: float | None  # the geometric mean of the replicates'
    low: float | None
    high: float | None
    mean_ratio: float | None
    replicates: dict[str, Estimate]
    failed_attempts: list[FailedEstimate] = []
    mean_low: float | None = None
    mean_high: float | None = None
    stderr: dict[str, str] = {}  # a line that only this variant, or only the baseline, wrote there
    mode: Literal["solo", "lockstep"] = "solo"
    mode_reason: str | None = None  # why it is solo, where lockstep was wanted
    solo_check: SoloCheck | None = None
    layouts: LayoutFigures | None = None
    bound: Bound | None = None  # of the speedup


class MemoryChange(Comparison):
    """A clear difference in peak memory, where that was not among the metrics. No claim covers it."""

    baseline_bytes: float  # the medians
    variant_bytes: float


class Overall(Record):
    """A variant's geometric mean across the cases in which it could be compared."""

    variant: str
    baseline: str
    metric: str
    unit: str
    cases: int
    speedup: float
    low: float | None
    high: float | None
    verdict: Verdict
    reason_code: str


class FairnessRow(Record):
    """What one fairness check found out about one variant."""

    check: Check
    variant: str
    case: Case | None  # None for every case
    status: Literal["passed", "failed", "accepted", "unchecked"]
    reason_code: str
    reason: str
    details: dict[str, Scalar] = {}  # what the reason names, such as a file


class Agreement(Record):
    """How many of a server's replies were the baseline's, and how many of its own the baseline repeated."""

    case: Case
    variant: str
    baseline: str
    share: float
    same: int
    compared: int
    baseline_share: float | None
    baseline_same: int
    baseline_compared: int


class AnswerRow(Record):
    """How many of a function's answers were compared with the baseline's on one case, and how close."""

    case: Case
    variant: str
    checked: int
    error: float | None  # the largest relative one. None where the user's own function compares
    measure: Literal["cosine", "top-k", "function"] | None
    score: float | None  # the lowest by that measure, or top-k's mean


class LoadRow(Record):
    """The measured requests of one variant on one case."""

    case: Case
    variant: str
    models: list[str]  # as the server names them
    requests: int
    input_tokens: float | None  # a request
    output_tokens: float
    cached_share: float | None  # of the input tokens. None when the server reports none
    longest_lag: float  # of the client
    unserved: int = 0  # further requests, which timed out or were refused under overload


class ClaimResult(Record):
    """A frozen claim, and whether it holds."""

    variant: str
    metric: str
    unit: str = ""
    cases: dict[str, list[Scalar]]
    at_least: float | None
    no_worse_than: float | None
    threshold: float  # the speedup that the interval must clear
    status: ClaimStatus
    reason: str
    blocked: bool = False  # by something other than noise, such as a crash or a sanitizer's finding
    statistic: Literal["median", "mean"] | None = None
    worst: float | None = None  # the lowest speedup that any of its intervals allows
    slowdown_accepted: bool = False  # a case passed only because a commit's trailer accepts it
    at_most: float | None = (
        None  # these two limit the variant's own median, and `threshold` then means nothing
    )
    no_less_than: float | None = None

    @property
    def is_absolute(self) -> bool:
        """Whether it is about the variant's own figure, and not about a comparison with the baseline."""
        return self.at_most is not None or self.no_less_than is not None

    @property
    def bound(self) -> float:
        """The loss, as a fraction, that `--fail-on unbounded` needs it to rule out."""
        return loss_bound(self.no_worse_than or 0)

    @property
    def statement(self) -> str:
        bar = (
            f"no more than {self.no_worse_than * 100:g}% worse"
            if self.no_worse_than is not None
            else f"at least {self.threshold:g}× {better_word(self.unit)}"
        )
        if self.slowdown_accepted:
            bar += ", but for an accepted slowdown"
        where = "".join(f", {key} in {values}" for key, values in self.cases.items())
        if self.is_absolute:
            limit = quantity(self.at_most or self.no_less_than or 0, self.unit)
            side = "at least" if self.at_most is None else "at most"
            return f"{self.metric} of {self.variant} is {side} {limit}{where}"
        return (
            f"{self.variant} is {bar} ({f'{self.statistic} ' if self.statistic else ''}{self.metric}{where})"
        )


def better_word(unit: str) -> str:
    """Return "faster" for a time or a rate, and "better" for any other unit."""
    return "faster" if unit in SECONDS_PER or unit.endswith("/s") else "better"


class EvidenceRow(EvidenceResult):
    """One item of evidence, with the attempt that gathered it."""

    attempt: int
    folder: str  # under data/; `files` count from here


class TimeChange(Record):
    """Seconds on a CPU in one run, or one call. `low` and `high` bound `change_seconds`."""

    baseline_seconds: float
    variant_seconds: float
    change_seconds: float
    low: float
    high: float


class FunctionChange(TimeChange):
    """A function's own time, without its callees'."""

    name: str
    presence: Literal["both", "appeared", "vanished"]
    offset_by: list[str]  # functions whose opposite changes cancel this one, as inlining or renaming would
    layout: bool  # where the linker put it could explain this much


class Explanation(TimeChange):
    """Which functions' time changed between two variants. Its own figures are those of the whole profile."""

    case: Case
    variant: str
    baseline: str
    tool: str
    blocks: int
    functions: list[FunctionChange]  # the largest change first, and none that noise explains
    unresolved_seconds: float  # the most by which any other function may have changed
    unnamed_share: float  # of a profile, in code without symbols
    passed_over: list[str]  # why a better tool was not used
    callers: dict[str, str] = {}  # for a library's function, such as malloc, the program's own that calls it


class EarlierRun(Record):
    """Another run of the same campaign in the store."""

    run_id: str
    status: RunStatus
    same_inputs: bool | None  # None when either run's are not all known
    summary: str
    verdicts: dict[str, int]
    claims: list[ClaimStatus]


class Side(Record):
    """What one run found: a claim's status, or a verdict with its interval."""

    status: str
    speedup: float | None = None
    low: float | None = None
    high: float | None = None


class Recurrence(Record):
    """One of the original's claims or verdicts, beside the reproduction's."""

    variant: str
    metric: str
    unit: str
    case: Case | None  # None for a claim, and for a mean across cases
    original: Side
    reproduced: Side | None
    outcome: Outcome | None  # None when the original had left it open


class Difference(Record):
    """Something that is not the same in a reproduction as in its original."""

    name: str
    original: str | None
    reproduced: str | None


class Reproduces(Record):
    """A reproduction's outcome, and what differed from its original."""

    run_id: str
    seal_sha256: str
    outcome: Outcome
    reason_code: str
    claims: list[Recurrence]  # these decide, if there are any
    verdicts: list[Recurrence]
    inputs: list[Difference]  # any of these leaves it undecided
    programs: list[Difference]  # and other files that may differ
    packages: list[Difference]
    machine: list[Difference]
    moved: dict[str, str]


class RankingRow(Record):
    """One candidate of a ranking, with its speedup over the baseline unless it is a bad one."""

    name: str
    status: Literal["best", "tied", "behind", "wrong", "crashed", "timeout", "unfair"]
    speedup: float | None
    low: float | None
    high: float | None
    measured_in: Literal["replicates", "pilot"] | None
    reason_code: str
    reason: str


class Result(NamesRevisions):
    """What a run found."""

    run_id: str
    name: str
    status: RunStatus
    summary: str
    error: str | None = None
    error_source: dict[str, Any] | None = None  # its `Message`, if the error has a code
    created_at: str
    benchseal_version: str
    wording_id: str  # the same for two results exactly when the same code worded them
    follows: str | None
    shard: str | None = None  # as I/N, if the run measured only a share of the cases
    freeze_sha256: str | None
    inputs_sha256: str | None  # of the sources and the variables together
    timer: str | None
    machine: Host | None
    source: Source | None = None
    cores: dict[str, int] = {}  # on which each variant's Python code ran
    margin: float
    budget: BudgetUse
    attempts: list[AttemptResult]
    measurements: list[Measurement]
    comparisons: list[Comparison]
    overall: list[Overall] = []
    ranking: list[RankingRow] = []  # best first
    memory: list[MemoryChange] = []
    fairness: list[FairnessRow] = []
    changed_files: dict[str, list[str]] = {}  # by variant, with the verdict `unchanged`
    agreement: list[Agreement] = []
    answers: list[AnswerRow] = []
    loads: list[LoadRow] = []
    claims: list[ClaimResult]
    evidence: list[EvidenceRow]
    explanations: list[Explanation] = []
    warnings: list[Caveat]
    earlier_runs: list[EarlierRun] = []  # the newest of them
    earlier_runs_total: int = 0
    earlier_seals: list[str] = []
    reproduces: Reproduces | None = None

    @property
    def error_text(self) -> Text | None:
        """The error in a form that can be worded for any surface, or else its stored sentence."""
        return self.error and stored_text(self.error, self.error_source)

    def document(self) -> dict[str, Any]:
        document = super().document()
        return schema1.stored_keys(document) if self.schema_version == 1 else document

    @property
    def failed_checks(self) -> list[FairnessRow]:
        """The fairness checks that failed, and were not accepted."""
        return [each for each in self.fairness if each.status == "failed"]

    @property
    def variant_failed(self) -> bool:
        """Whether a variant crashed, timed out or answered wrongly in a measurement."""
        return any(each.code == "trials-failed" for each in self.warnings) or any(
            each.reason_code == "variant-failed" for each in self.comparisons
        )

    def failing_claims(self, fail_on: FailOn = "undecided") -> list[ClaimResult]:
        """Return the claims that make the run exit 1. A blocked one always does: a crash is not noise."""

        def fails(claim: ClaimResult) -> bool:
            if claim.status == "undecided" and fail_on == "unbounded":
                return not self._is_bounded(claim)
            return claim.status in ("refuted", fail_on)

        return [claim for claim in self.claims if claim.blocked or fails(claim)]

    def _is_bounded(self, claim: ClaimResult) -> bool:
        """Whether a claim's intervals rule out a loss beyond its `bound`."""
        series = (claim.variant, claim.metric)
        rows = [each for each in self.comparisons if (each.variant, each.metric) == series]
        if not claim.worst or any(
            each.reason_code in _BIASED and covers(claim.cases, each.case) for each in rows
        ):
            return False
        lower = all(each.better == "lower" for each in self.measurements if each.metric == claim.metric)
        return (1 / claim.worst - 1 if lower else 1 - claim.worst) <= claim.bound

    def exit_code(self, fail_on: FailOn = "undecided") -> int:
        """Return 1 when a claim or a variant fails, 3 when the run did not complete, and otherwise 0.

        A reproduction gives 0 when it confirms its original, whatever that found. A failed fairness check
        gives 1, except in a ranking, where a bad candidate only gets its row.
        """
        if self.ranking and not self.reproduces:
            return 0
        if self.failed_checks:
            return 1
        if self.status != "complete":
            return 3
        if self.reproduces:
            return int(self.reproduces.outcome != "confirmed")
        return int(self.variant_failed or bool(self.failing_claims(fail_on)))
