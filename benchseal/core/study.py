"""The study: all that the rules and `verify` know of a campaign, with nothing left to a default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

T = TypeVar("T")
Scalar = bool | int | float | str
Case = dict[str, Scalar]
CaseId = tuple[tuple[str, str], ...]
Better = Literal["lower", "higher"]
Bound = Literal["at-least", "at-most"]  # what the true value is, of a figure that only bounds it
# The bounds that a stored study must keep to.
Count = Annotated[int, Field(ge=0, le=1_000_000)]
MOST_SHARDS = 256
ShardCount = Annotated[int, Field(ge=1, le=MOST_SHARDS)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]

# How a suite checks a difference again: across code layouts, or across fresh processes.
Recheck = Literal["layouts", "processes"]
BENCHMARK = "benchmark"  # the key of a suite's cases
ALL_BUT = "benchmark not"  # in a claim's filter on cases: every benchmark but these

_FEWEST_UNTIMED_REQUESTS = 8


@dataclass(frozen=True)
class Scale:
    """How to read a metric's numbers."""

    better: Better | None = None
    exact: bool = False
    resolution: Positive | None = None
    printed: bool = False  # the program reports it, and so decides what it covers
    tolerance: Fraction = 0.0  # an error of the method that more blocks cannot average out
    has_outliers: bool = False  # a large share of its values may be far off, as with very short trials


@dataclass(frozen=True)
class Claim:
    """What would count as a win, with its placeholders filled in."""

    variant: str
    metric: str
    cases: dict[str, list[Scalar]]
    at_least: Positive | None = None
    no_worse_than: Fraction | None = None
    statistic: Literal["median", "mean"] | None = None
    at_most: float | None = None  # these two limit the variant's own figure, in the metric's unit
    no_less_than: float | None = None

    @property
    def is_absolute(self) -> bool:
        """Whether it is about the variant's own figure, and not about a comparison with the baseline."""
        return self.at_most is not None or self.no_less_than is not None


@dataclass(frozen=True)
class AcceptedSlowdown:
    """A commit's word that a variant is meant to be slower, on the named cases or else on all."""

    variant: str
    commit: str
    names: Sequence[str] = ()

    def covers(self, case: Mapping[str, Scalar]) -> bool:
        """Whether it names a case: by one of its values, or by `key=value` for each key that it gives."""
        wanted: dict[str, list[Scalar]] = {}
        for name in self.names:
            if name in map(as_text, case.values()):
                return True
            key, equals, value = name.partition("=")
            if equals:
                wanted.setdefault(key, []).append(value)
        return covers(wanted, case) if wanted else not self.names


@dataclass(frozen=True)
class Entrant:
    """A variant of a ranking as the pilot's race left it, with its speedup over the baseline in that race."""

    name: str
    # "finalist", "slower", "close" (a tie that got no place), "untried", or the status of a bad candidate.
    fate: str
    speedup: Positive | None = None
    low: Positive | None = None
    high: Positive | None = None


@dataclass(frozen=True, kw_only=True)
class LoadPlan:
    """How many requests one trial sends to a server, when, and what they must keep to."""

    rate: Positive | None = None  # or else `concurrency`
    concurrency: Count | None = None
    requests: Count
    limits: Mapping[str, float] = field(default_factory=dict)
    max_lag: float = 0.01
    attainment: Fraction | None = None  # set in a search for capacity: the share that must keep to the limits
    starts: Mapping[str, Positive] = field(default_factory=dict)  # the rate at which each variant's begins
    allows_zero_goodput: bool = False  # these two are off in runs of schema 2
    allows_early_stop: bool = False  # replies that a server ends itself are compared per token

    def count(self, kind: str) -> int:
        """Return the number of requests in a batch. One that is not timed is only the start of a trial."""
        brief = max(_FEWEST_UNTIMED_REQUESTS, self.requests // 4, 2 * (self.concurrency or 0))
        return self.requests if kind == "trial" else min(self.requests, brief)


@dataclass(frozen=True, kw_only=True)
class HarnessFiles:
    """Where a program that times itself writes its samples, and which of a row's fields mean what."""

    patterns: Mapping[str, str]  # for each replicate's phase, a glob under its out/ folder
    variant: str
    block: str
    value: str
    case: Sequence[str]
    where: Mapping[str, Scalar]
    unit: str
    better: Better
    means: bool = True  # a block of several rows keeps their mean beside their median
    allows_zero: bool = False  # the values are counts


@dataclass(frozen=True)
class Unmeasured:
    """A benchmark of a suite that has no trials, and what the variant has done with it."""

    benchmark: str
    why: Literal["unchanged", "added", "removed", "broken"]
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class SuitePlan:
    """What the rules know of a suite beside its cases, which are the benchmarks that are measured."""

    unmeasured: Sequence[Unmeasured] = ()
    rechecks: Sequence[Recheck | None] = ()  # for each case
    only_as_built: Sequence[str] = ()  # the benchmarks whose machine code differs, and can have no layouts
    layouts: Count = 0  # the most that are made of a program, for both replicates


@dataclass(frozen=True)
class Shard:
    """One of `count` runs that share a campaign's cases, and its allowance of errors."""

    number: ShardCount
    count: ShardCount
    cases: Sequence[Case] = ()  # of all the shards. A suite's are known only after its pilot

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def share_of(self, items: Sequence[T]) -> list[T]:
        """Return this shard's items. They are dealt out in turn, since neighbours tend to cost alike."""
        return list(items[self.number - 1 :: self.count])

    @property
    def others(self) -> list[Case]:
        """The cases that the other shards measure."""
        return [each for place, each in enumerate(self.cases) if place % self.count != self.number - 1]


@dataclass(frozen=True, kw_only=True)
class Study:
    """A campaign, resolved into plain data. The freeze stores it under these names.

    A field that is added later needs a default under which earlier runs keep their meaning.
    """

    baseline: str
    variants: Sequence[str]  # empty when the program under test names its own, and orders its own trials
    cases: Sequence[Case]  # likewise
    served: frozenset[str] = frozenset()  # the variants that have a service
    scales: Mapping[str, Scale]
    claims: Sequence[Claim] = ()
    margin: Fraction
    warmup: Count
    warmup_limit: Positive | None = None  # seconds of a block, beyond which the pilot is warm-up enough
    blocks: Count | None = None
    min_blocks: Count | None = None
    max_blocks: Count | None = None
    precision: Fraction | None = None
    soft_limit: Positive | None = None
    claim_limit: Positive | None = None  # takes the soft limit's place for a case while a claim on it is open
    error_share: Annotated[float, Field(gt=0, le=1)] = 1  # of the usual rate of false verdicts
    claims_need_floor: bool = False  # each trial is one run of a program, so that a few can miss a rare stall
    exact_peak_memory: bool = False  # each trial has its program's peak memory, or marks it as an upper bound
    resident: bool = False  # each variant is a process that serves every case, for one set of blocks
    set_blocks: Count = 1  # for one start of a service
    layouts: int = 0  # that the pilot could make, for both replicates
    agree_at_least: float | None = None  # the share of a server's replies that must be the baseline's
    # Each variant's changed files, if all use the baseline's bytes. Nothing is then measured.
    unchanged: Mapping[str, Sequence[str]] = field(default_factory=dict)
    accepted: Sequence[str] = ()  # the fairness checks whose failure the user intends
    accepted_slowdowns: Sequence[AcceptedSlowdown] = ()
    entrants: Sequence[Entrant] = ()  # of a ranking, in the pilot's order. `variants` are then its finalists
    allocation_metrics: Sequence[
        str
    ] = ()  # counts that a tool gives beside the time. A benchmark may lack them
    suite: SuitePlan | None = None
    shard: Shard | None = None

    # The rest says what `verify` holds the run's records to. A kind of trial sets what applies to it.
    exit_codes: Sequence[int] | Literal["any"] | None = None  # of a success. None: a trial is no process
    loads: Sequence[LoadPlan] = ()  # for each case, when trials are batches of requests
    load_metrics: Sequence[str] = ()  # those that come from the requests
    harness: HarnessFiles | None = None
    limits: Mapping[str, float] = field(default_factory=dict)  # the seconds of each phase
    deadline: float = 0.0  # the seconds after which a replicate's block may be cut off
    evidence: Sequence[str] = ()  # the names of its items, in order
    profiles: Sequence[str] = ()  # those among them that explain a difference
    tuned: bool = False  # the pilot also ran configurations that it did not select
    gpu: bool = False

    @property
    def together(self) -> bool:
        """Whether one start of a service or a process must serve all cases."""
        return bool(self.served) or self.resident

    @property
    def groups(self) -> list[list[int]]:
        """The groups of cases that share their blocks, by their places in `cases`."""
        places = range(len(self.cases))
        return [list(places)] if self.together else [[place] for place in places]


def as_text(value: object) -> str:
    """Spell a value as a command line would."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def case_id(case: Mapping[str, Scalar]) -> CaseId:
    """Return a hashable identity for a case."""
    return tuple((key, as_text(value)) for key, value in case.items())


def case_key(case: Mapping[str, Scalar]) -> str:
    """Return a case's key in selected-configs.json: its values, joined by commas."""
    return ",".join(map(as_text, case.values()))


def config_of(selection: Any, case: Mapping[str, Scalar], variant: str) -> dict[str, Scalar]:
    """Return the configuration that the pilot selected for a variant on a case."""
    return dict((selection[case_key(case)] if case else selection)[variant])


def same_value(one: Scalar, other: Scalar) -> bool:
    """Whether two values name the same case. A placeholder expands to text, so `"64"` equals 64."""
    return as_text(one) == as_text(other) or (
        one == other and isinstance(one, bool) == isinstance(other, bool)
    )


def covers(cases: Mapping[str, Sequence[Scalar]], case: Mapping[str, Scalar]) -> bool:
    """Whether a claim's filter on cases includes this case."""
    return all(
        case.get(BENCHMARK) not in values if key == ALL_BUT else key in case and is_among(case[key], values)
        for key, values in cases.items()
    )


def is_among(value: Scalar, values: Sequence[Scalar]) -> bool:
    """Whether one of the values names the same case as `value`. A suite has thousands, all of them text."""
    return (isinstance(value, str) and value in values) or any(same_value(value, each) for each in values)


def loss_bound(no_worse_than: float) -> float:
    """Return the loss that `--fail-on unbounded` needs a gate to rule out: thrice its limit, or a tenth."""
    return max(3 * no_worse_than, 0.10)


def claim_threshold(claim: Claim, better: Better) -> float:
    """Return the speedup that the interval must clear for the claim to hold."""
    if claim.no_worse_than is None:
        return claim.at_least or 1.0
    return 1 / (1 + claim.no_worse_than) if better == "lower" else 1 - claim.no_worse_than
