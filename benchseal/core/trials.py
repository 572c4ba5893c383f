"""The record of one trial, and of one attempt at a replicate."""

import dataclasses
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, cast

from pydantic import Field

from benchseal.core.load_metrics import Batch
from benchseal.core.study import Bound, Case, Scalar

# Only a "trial" enters the interval. Runs in lockstep have some that are "solo", and with layouts "as-built".
TrialKind = Literal["trial", "warmup", "tune", "solo", "as-built"]
TrialStatus = Literal[
    "ok", "crash", "timeout", "wrong-answer", "no-metric", "hook-failed", "request-failed", "client-lagged"
]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Amount = Seconds


@dataclasses.dataclass(slots=True)
class Value:
    """One metric's value in one trial."""

    metric: str
    # The bounds keep every ratio and sum from overflowing. Only a count is zero.
    value: Annotated[float, Field(ge=1e-100, le=1e100)] | Annotated[float, Field(ge=0, le=0)]
    unit: str
    better: Literal["lower", "higher"]
    benchmark: str | None = None  # set when one output holds several
    mean: Annotated[float, Field(ge=1e-100, le=1e100)] | None = None  # of a harness's rows, where it differs
    work: dict[str, Amount] | None = None  # the requests and tokens that the figure stands for
    origin: tuple[str, str, str] | None = None  # in the pilot: the reader's group, bare name and name for it
    bound: Bound | None = None  # set when the true value could not be reached, as after a timeout


@dataclasses.dataclass
class CheckedAnswers:
    """How many of a function's answers were found to be like the baseline's, and how closely."""

    checked: Annotated[int, Field(ge=1)]
    error: Amount | None = None  # the largest relative one. None where the user's own function compares
    measure: Literal["cosine", "top-k", "function"] | None = None  # that `answers.compare` names
    score: Annotated[float, Field(allow_inf_nan=False)] | None = None  # by that measure


@dataclasses.dataclass(slots=True, kw_only=True)
class Trial:
    """One run of one variant on one case: a line of samples.jsonl.

    A harness's rows become trials too, with none of the supervisor's figures.
    """

    kind: TrialKind
    case: dict[str, Scalar]
    variant: str
    config: dict[str, Scalar]
    block: int | str
    seed: int | None = None
    warmed: bool | None = None  # its block gave each trial a warm-up of its own
    set: int | None = None
    layout: Annotated[int, Field(ge=0)] | None = None
    turn: Seconds | None = None  # it ran in lockstep. `wall` is then the sum of its turns
    status: TrialStatus
    values: list[Value]
    start: Seconds | None = None  # since the phase's monitor started
    wall: Seconds | None = None
    calls: Annotated[int, Field(ge=1)] | None = None  # of a function, which together took `wall`
    outside: Seconds | None = None  # the CPU time that its code used for those calls outside the clock
    wrong_seed: int | None = None  # of the call, among those, that gave a wrong answer
    answers: CheckedAnswers | None = None  # of those calls
    user: Seconds | None = None
    system: Seconds | None = None
    peak_rss_bytes: int | None = None
    peak_rss_is_upper_bound: bool | None = None
    returncode: int | None = None
    error: str | None = None
    cache: dict[str, Any] | None = None  # the verified state of the variant's files
    lingered: Seconds | None = None  # how long its descendants outlived the command
    leftovers: int | None = None  # how many of them had to be killed
    leftovers_idle: bool | None = None  # those had used next to no CPU
    stale: bool | None = None  # its check read another variant's file, and none that this trial wrote
    stderr: str | None = None  # the most telling line, when it is new for this variant and case
    output_sha256: str | None = None  # with `same_output`
    waited: Seconds | None = None  # in lockstep, and in the pilot's check for it: while no thread could run
    parallel: Seconds | None = None  # in that check: the CPU time that its threads could have used at once
    device: str | None = None  # likewise, an accelerator that it had open
    footprint: int | None = None  # likewise, the bytes of its own that it held
    working_set: int | None = None  # likewise, those that it touched in the middle of its run


def lockstep_seconds(trial: Trial) -> float:
    """Return what stands in for the wall time of a trial in lockstep: its CPU time, and any time it slept."""
    return round((trial.user or 0) + (trial.system or 0) + (trial.waited or 0), 6)


def usable(value: float | None) -> bool:
    """Whether a ratio can be taken of a value: it is not missing, zero, negative or non-finite."""
    return value is not None and 1e-100 <= value <= 1e100


@dataclasses.dataclass
class RowSeries:
    """What a harness's rows of one variant on one case have in common."""

    case: dict[str, Scalar]
    variant: str
    metric: str
    unit: str
    better: Literal["lower", "higher"]

    def whole(self, block: str, number: float) -> Trial:
        """Return the full trial that one row stands for."""
        values = [Value(self.metric, number, self.unit, self.better)]
        return Trial(
            kind="trial",
            case=self.case,
            variant=self.variant,
            config={},
            block=block,
            status="ok",
            values=values,
        )


@dataclasses.dataclass(slots=True)
class CompactRow:
    """A harness's row that reads as a `Trial` does, in a sixth of the memory. A harness may write a million.

    A reader may take `number` as the value, once it has seen another row of the same `series`.
    """

    series: RowSeries
    block: str
    number: float

    kind: ClassVar[TrialKind] = "trial"
    status: ClassVar[TrialStatus] = "ok"
    config: ClassVar[dict[str, Scalar]] = {}
    case = property(attrgetter("series.case"))
    variant = property(attrgetter("series.variant"))

    @property
    def values(self) -> list[Value]:
        series = self.series
        return [Value(series.metric, self.number, series.unit, series.better)]


for _field in dataclasses.fields(Trial):
    if _field.default is not dataclasses.MISSING:
        setattr(CompactRow, _field.name, _field.default)


def rows_of(series: Iterable[RowSeries], blocks: Iterable[str], numbers: Iterable[float]) -> list[Trial]:
    """Build successful trials from their columns. They share data, and must not be changed."""
    return cast("list[Trial]", list(map(CompactRow, series, blocks, numbers)))


class Replies(NamedTuple):
    """The digests of a server's replies to the requests of one seed."""

    case: Case
    variant: str
    seed: int
    digests: Sequence[str | None]  # None for a request that failed
    repeated: bool = False  # it had been asked them before


REPLICATES = {"a": "measurement-a", "b": "measurement-b"}


class ReplicateAttempt(NamedTuple):
    """One attempt at a replicate, with the trials that it recorded."""

    phase: str
    attempt: int
    complete: bool
    trials: Sequence[Trial]
    check_failed: bool = False  # a program that orders its own trials gave a wrong answer
    replies: Sequence[Replies] = ()
    batches: Sequence[Batch] = ()  # the requests of a load
