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
    """A time budget, and how much of it is used."""

    total_seconds: float
    """The budget, with what retries added to it."""
    spent_seconds: float
    """What all attempts have been charged."""


class AttemptResult(Record):
    """One attempt at a phase, from the ledger."""

    phase: str
    run_id: str
    """The run that made it: an earlier one, if this run follows that."""
    attempt: int
    status: Literal["complete", "failed", "cancelled", "interrupted", "running"]
    """How it ended. `interrupted` means that it was killed."""
    started_at: str
    limit_seconds: float
    """The most that it was allowed."""
    charged_seconds: float
    """Its real time, or its whole limit if it never ended."""
    error: str | None
    reviews: list[Review]
    """The reasons that were given for trying the phase again."""
    folder: str | None
    """Where its files are, under `data/`."""


class Level(Record):
    """One variant's median in one replicate."""

    median: float
    """The median of its trials."""
    low: float | None
    high: float | None
    trials: int
    """How many trials that is."""


class Measurement(Record):
    """One variant's own figure, on one case and metric."""

    case: Case
    variant: str
    metric: str
    config: dict[str, Scalar]
    """The values that tuning chose."""
    median: float
    """Midway between the two replicates' medians. The interval spans both of theirs."""
    low: float | None
    high: float | None
    unit: str
    better: Literal["lower", "higher"]
    peak_rss_bytes: int | None
    """The command's peak memory."""
    peak_rss_is_upper_bound: bool
    """Whether the true peak may be lower, because it is too small to measure."""
    replicates: dict[str, Level]
    """The figures of `a` and `b`."""
    unsound: str | None = None
    """A reason code, if the variant failed or did less work, so that this is not the cost of the job."""
    bound: Bound | None = None
    """Set if the figure is only a bound, as a server's may be: where the true figure lies."""


class Estimate(Record):
    """One replicate's speedup."""

    speedup: float
    low: float | None
    high: float | None
    blocks: int
    """How many blocks it rests on."""
    mean_ratio: float
    """The speedup by the means, which counts rare stalls."""


class FailedEstimate(Estimate):
    """What an attempt that did not complete had shown. It never enters the verdict."""

    phase: str
    attempt: int


class LayoutFigures(Record):
    """How a speedup varies across code layouts, and what it is as built."""

    count: int
    """How many layouts were measured, in both replicates together."""
    spread: float
    """The standard deviation of the speedup from one layout to another, less noise."""
    as_built: float | None
    """The speedup of the programs as their build left them."""
    as_built_low: float | None
    """The lower end of its interval."""
    as_built_high: float | None
    """The upper end."""
    only_as_built: bool
    """Whether the programs differ as built, and not across layouts."""
    needs_more: bool
    """Whether only more layouts, and not more blocks, would narrow the interval."""


class SoloCheck(Record):
    """What the blocks that were run one command at a time showed, in a run in lockstep."""

    blocks: int
    """How many there were."""
    speedup: float
    could_miss: float | None
    """A bias of lockstep up to this fraction could have gone unseen."""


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
    speedup: float | None
    """The geometric mean of the two replicates' speedups. Above 1 is better than the baseline."""
    low: float | None
    high: float | None
    mean_ratio: float | None
    """The speedup by the means, which counts rare stalls."""
    replicates: dict[str, Estimate]
    """The estimates of `a` and `b`."""
    failed_attempts: list[FailedEstimate] = []
    """The estimates of attempts that did not complete."""
    mean_low: float | None = None
    """The lower end of the interval of `mean_ratio`."""
    mean_high: float | None = None
    """The upper end."""
    stderr: dict[str, str] = {}
    """By variant, a line that only one of the two wrote to stderr."""
    mode: Literal["solo", "lockstep"] = "solo"
    """Whether the commands ran one at a time, or at once on one core."""
    mode_reason: str | None = None
    """Why it is `solo`, if lockstep was wanted."""
    solo_check: SoloCheck | None = None
    """The check on lockstep."""
    layouts: LayoutFigures | None = None
    """Set if code layouts were varied."""
    bound: Bound | None = None
    """Set if the speedup is only a bound: where the true one lies."""


class MemoryChange(Comparison):
    """A clear difference in peak memory, where that is not among the metrics.

    `slower` means more memory. No claim covers it.
    """

    baseline_bytes: float
    """The baseline's median."""
    variant_bytes: float
    """The variant's median."""


class Overall(Record):
    """A variant's geometric mean across the cases in which it could be compared."""

    variant: str
    baseline: str
    metric: str
    unit: str
    cases: int
    """How many cases that is."""
    speedup: float
    low: float | None
    high: float | None
    verdict: Verdict
    reason_code: str


class FairnessRow(Record):
    """What one fairness check found out about one variant."""

    check: Check
    """Which of the four checks."""
    variant: str
    case: Case | None
    """The case's values, or null for every case."""
    status: Literal["passed", "failed", "accepted", "unchecked"]
    """`accepted` means that it failed, and that was declared as intended. `unchecked` means that it cannot be
    known, or need not hold."""
    reason_code: str
    reason: str
    details: dict[str, Scalar] = {}
    """What the reason names, such as a file."""


class Agreement(Record):
    """How many of a server's replies were the baseline's, and how many of its own the baseline repeated."""

    case: Case
    variant: str
    baseline: str
    share: float
    """`same` over `compared`."""
    same: int
    """The replies that equal the baseline's."""
    compared: int
    """The replies that were compared."""
    baseline_share: float | None
    """The same share for the baseline against itself."""
    baseline_same: int
    """The replies that the baseline repeated."""
    baseline_compared: int
    """The requests that it was sent twice."""


class AnswerRow(Record):
    """How many of a function's answers were compared with the baseline's on one case, and how close."""

    case: Case
    variant: str
    checked: int
    """How many answers were compared."""
    error: float | None
    """The largest relative error, or null if your own function compares."""
    measure: Literal["cosine", "top-k", "function"] | None
    """What `answers.compare` chose."""
    score: float | None
    """The lowest score by that measure, or the mean for `top-k`."""


class LoadRow(Record):
    """The measured requests of one variant on one case."""

    case: Case
    variant: str
    models: list[str]
    """The models, as the server names them."""
    requests: int
    """How many requests were measured."""
    input_tokens: float | None
    """Prompt tokens a request."""
    output_tokens: float
    """Generated tokens a request."""
    cached_share: float | None
    """The share of prompt tokens that came from the server's cache, if it says."""
    longest_lag: float
    """The most seconds by which benchseal's client was late."""
    unserved: int = 0
    """Further requests, which timed out or were refused under overload."""


class ClaimResult(Record):
    """A frozen claim, and whether it holds."""

    variant: str
    metric: str
    unit: str = ""
    cases: dict[str, list[Scalar]]
    at_least: float | None
    no_worse_than: float | None
    threshold: float
    """The speedup that the interval must clear. It means nothing with `at_most` or `no_less_than`."""
    status: ClaimStatus
    """`undecided` means that the interval lies on both sides of the limit, or cannot be trusted."""
    reason: str
    blocked: bool = False
    """Whether something other than noise stands in its way, such as a crash or a sanitizer's finding."""
    statistic: Literal["median", "mean"] | None = None
    """As in the campaign's claim."""
    worst: float | None = None
    """The lowest speedup that any of its intervals allows."""
    slowdown_accepted: bool = False
    """Whether a case passed only because a commit's trailer accepts its slowdown."""
    at_most: float | None = None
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
    folder: str
    """That attempt's folder, under `data/`."""


class TimeChange(Record):
    """Seconds on a CPU in one run, or one call. `low` and `high` bound `change_seconds`."""

    baseline_seconds: float
    """The baseline's CPU seconds in one run or call."""
    variant_seconds: float
    """The variant's."""
    change_seconds: float
    """The difference, which `low` and `high` bound."""
    low: float
    high: float


class FunctionChange(TimeChange):
    """A function's own time, without its callees'."""

    name: str
    """The function's name."""
    presence: Literal["both", "appeared", "vanished"]
    """Whether both variants have it."""
    offset_by: list[str]
    """Functions whose opposite changes cancel this one, as inlining or renaming would."""
    layout: bool
    """Whether the place where the linker put it could explain this much."""


class Explanation(TimeChange):
    """Which functions' time changed between two variants. Its own figures are those of the whole profile."""

    case: Case
    variant: str
    baseline: str
    tool: str
    """The profiler."""
    blocks: int
    """How many profiles of each variant were taken."""
    functions: list[FunctionChange]
    """The largest change first, and none that noise explains."""
    unresolved_seconds: float
    """The most by which any other function may have changed."""
    unnamed_share: float
    """The share of a profile that is in code without symbols."""
    passed_over: list[str]
    """Why a better profiler was not used."""
    callers: dict[str, str] = {}
    """For a library's function, such as `malloc`, the program's own function that calls it."""


class EarlierRun(Record):
    """Another run of the same campaign in the store."""

    run_id: str
    status: RunStatus
    """The run's status."""
    same_inputs: bool | None
    """Whether it had the same inputs, or null if either run's are not all known."""
    summary: str
    verdicts: dict[str, int]
    """How many of its comparisons had each verdict."""
    claims: list[ClaimStatus]
    """The status of each of its claims."""


class Side(Record):
    """What one run found: a claim's status, or a verdict with its interval."""

    status: str
    """The claim's status, or the verdict."""
    speedup: float | None = None
    low: float | None = None
    high: float | None = None


class Recurrence(Record):
    """One of the original's claims or verdicts, beside the reproduction's."""

    variant: str
    metric: str
    unit: str
    case: Case | None
    """The case's values. Null for a claim, and for a mean across cases."""
    original: Side
    """What the original found."""
    reproduced: Side | None
    """What this run found, or null if it did not measure that."""
    outcome: Outcome | None
    """Whether they agree, or null if the original had left it open."""


class Difference(Record):
    """Something that is not the same in a reproduction as in its original."""

    name: str
    """What differs."""
    original: str | None
    """Its value in the original."""
    reproduced: str | None
    """Its value in this run."""


class Reproduces(Record):
    """A reproduction's outcome, and what differed from its original."""

    run_id: str
    """The original's id."""
    seal_sha256: str
    """The hash of the original's seal."""
    outcome: Outcome
    """Whether what the original decided was found again."""
    reason_code: str
    claims: list[Recurrence]
    """Each claim in both runs. If there are any, they decide the outcome."""
    verdicts: list[Recurrence]
    """Each verdict in both runs."""
    inputs: list[Difference]
    """Input files that differ. Any of these leaves the outcome undecided."""
    programs: list[Difference]
    """Programs that differ, and other files that are allowed to."""
    packages: list[Difference]
    """Python packages that differ."""
    machine: list[Difference]
    """Facts of the machine that differ."""
    moved: dict[str, str]
    """Paths in the campaign, and what they became here."""


class RankingRow(Record):
    """One candidate of a ranking, with its speedup over the baseline unless it is a bad one."""

    name: str
    """The candidate."""
    status: Literal["best", "tied", "behind", "wrong", "crashed", "timeout", "unfair"]
    """The last four mean that it is out of the ranking."""
    speedup: float | None
    low: float | None
    high: float | None
    measured_in: Literal["replicates", "pilot"] | None
    """Where its figures come from. Those of the replicates played no part in choosing it."""
    reason_code: str
    reason: str


class Result(NamesRevisions):
    """What a run found."""

    run_id: str
    name: str
    status: RunStatus
    """How the run ended; see [runs](runs.md#going-on-with-a-run)."""
    summary: str
    error: str | None = None
    error_source: dict[str, Any] | None = None  # its `Message`, if the error has a code
    created_at: str
    benchseal_version: str
    wording_id: str
    """The same in two results exactly when the same code wrote their sentences."""
    follows: str | None
    """The run whose ledger this one continues."""
    shard: str | None = None
    """`I/N`, if the run measured only a share of the cases."""
    freeze_sha256: str | None
    inputs_sha256: str | None
    """The hash of all inputs together, or null if they are not all known."""
    timer: str | None
    """How the commands were timed, which depends on the [platform](platforms.md)."""
    machine: Host | None
    """The machine, before the first replicate."""
    gpus: list[str] = []
    """The models of the GPUs that the first replicate could use, if the run recorded any."""
    source: Source | None = None
    """Whose files were measured, and where."""
    cores: dict[str, int] = {}
    """For Python code, how many cores each variant had."""
    margin: float
    """Differences within this fraction do not matter."""
    budget: BudgetUse
    """The run's budget."""
    attempts: list[AttemptResult]
    """Every attempt at a phase."""
    measurements: list[Measurement]
    """Each variant's own figures."""
    comparisons: list[Comparison]
    """Each variant against the baseline."""
    overall: list[Overall] = []
    """The means across cases, if there are several."""
    ranking: list[RankingRow] = []
    """For `rank`: the candidates, best first."""
    memory: list[MemoryChange] = []
    """Clear differences in peak memory."""
    fairness: list[FairnessRow] = []
    """What the four checks found."""
    changed_files: dict[str, list[str]] = {}
    """With the verdict `unchanged`: the files that differ, by variant."""
    agreement: list[Agreement] = []
    """For servers: how alike the replies were."""
    answers: list[AnswerRow] = []
    """For functions: how alike the answers were."""
    loads: list[LoadRow] = []
    """For servers: the requests that were measured."""
    claims: list[ClaimResult]
    """The claims, and whether they hold."""
    evidence: list[EvidenceRow]
    """What the sanitizers, profilers and other evidence commands found."""
    explanations: list[Explanation] = []
    """With `--explain`: the functions whose time changed."""
    warnings: list[Caveat]
    earlier_runs: list[EarlierRun] = []
    """The store's other runs of this campaign, the newest 100."""
    earlier_runs_total: int = 0
    """How many there are in all."""
    earlier_seals: list[str] = []
    """The hashes of the seals that the run had before a `resume` or a `retry`."""
    reproduces: Reproduces | None = None
    """Only for a reproduction."""

    @property
    def error_text(self) -> Text | None:
        """The error in a form that can be worded for any surface, or else its stored sentence."""
        return self.error and stored_text(self.error, self.error_source)

    @property
    def hardware(self) -> str | None:
        """The GPUs and the host, in a few words."""
        return self.machine.hardware_with(self.gpus) if self.machine else None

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
