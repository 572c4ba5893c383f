"""The words in which a method is asked, and answers. Plain data: it may gain fields, and never loses one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from benchseal.store.samples import Trial

Scalar = bool | int | float | str
Case = dict[str, Scalar]
Better = Literal["lower", "higher"]
# Only a "trial" enters the interval. Runs in lockstep have some that are "solo", and with layouts "as-built".
Kind = Literal["trial", "warmup", "tune", "solo", "as-built"]


class Scale(NamedTuple):
    """How a metric's numbers are to be read."""

    better: Better | None = None
    exact: bool = False
    resolution: float | None = None
    printed: bool = False  # the program reports it, and so decides what it covers


class Claim(NamedTuple):
    """With its placeholders filled in."""

    variant: str
    metric: str
    cases: dict[str, list[Scalar]]
    at_least: float | None = None
    no_worse_than: float | None = None
    statistic: Literal["median", "mean"] | None = None


@dataclass(frozen=True, kw_only=True)
class Study:
    """All that a method knows of a campaign."""

    baseline: str
    variants: Sequence[str]  # empty when the program under test names its own, and orders its own trials
    cases: Sequence[Case]  # likewise
    served: frozenset[str] = frozenset()  # the variants that have a service
    scales: Mapping[str, Scale]
    claims: Sequence[Claim] = ()
    margin: float
    warmup: int
    blocks: int | None = None
    min_blocks: int | None = None
    max_blocks: int | None = None
    precision: float | None = None
    soft_limit: float | None = None
    resident: bool = False  # each variant is a process that serves every case, for one set of blocks
    set_blocks: int = 1  # for one start of a service
    layouts: int = 0  # that the pilot could make, for both replicates
    agree_at_least: float | None = None  # the share of a server's replies that must be the baseline's

    @property
    def together(self) -> bool:
        """Whether one start of a service or a process must serve all cases."""
        return bool(self.served) or self.resident

    @property
    def groups(self) -> list[list[int]]:
        """The cases that share their blocks."""
        places = range(len(self.cases))
        return [list(places)] if self.together else [[place] for place in places]


class Slot(NamedTuple):
    """A trial that is yet to run."""

    kind: Kind
    case: int  # its place in the list of cases
    variant: str
    block: int
    seed: int
    warmed: bool = False  # it follows a warm-up of its own, so that no other variant's leavings reach it
    set: int | None = None  # the number of its set of blocks, where there are sets
    layout: int | None = None  # None for the programs as they were built
    turn: float | None = None  # in lockstep: the seconds for which each of a block's commands runs at a time


Block = list[Slot]  # or a whole set of blocks, which is taken and recorded as one


@dataclass
class Rehearsal:
    """The pilot's blocks on cases that run together."""

    cases: Sequence[int]
    trials: list["Trial"] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # each block's whole cost
    lockstep: bool = False  # the cases were found fit for it


class Room(NamedTuple):
    """The seconds that one replicate has under its own limit, and under what is left of the total."""

    in_limit: float
    in_total: float


@dataclass(frozen=True)
class Stopping:
    """When a replicate may stop."""

    seconds: float  # that a replicate may take
    comparisons: int
    looks: list[
        int
    ]  # the numbers of blocks, or of sets, at which a case is looked at; the last is the ceiling
    block_seconds: list[float]  # for each of the study's groups, as the pilot found them; or a set's
    set_blocks: int = 1
    layouts: int = 0
    lockstep: list[bool] = field(default_factory=list)  # for each group, or empty when all are solo


class Plan(NamedTuple):
    """What the freeze holds of the measurements."""

    seed: str
    blocks: Sequence[int]  # for each case: the count, or with a stopping rule the ceiling
    stopping: Stopping | None = None


class Why(NamedTuple):
    """A code, and the figures that it takes to say it in words. Each code uses a few of them."""

    code: str
    about: int | None = None  # the place of the comparison that it concerns
    who: str = ""
    what: str = ""
    failures: Counter[str] | None = None
    found: int | None = None
    needed: int | None = None
    figure: float | None = None
    other: float | None = None


class Planned(NamedTuple):
    comparisons: int
    sizing: list[dict[str, Any]]  # for each case, under the keys of pilot.json
    fewest: int  # blocks that a case may get
    most: int
    least_seconds: float  # of a replicate
    most_seconds: float
    stopping: Stopping | None = None
    doubts: Sequence[Why] = ()


class Course(Protocol):
    """One replicate, as it unfolds. Measuring and `verify` follow the same one."""

    ends_in_time: bool  # a replicate that meets its limit is judged on what it has, and has not failed

    def next(self, now: float) -> Iterable[Block] | None:
        """The blocks to run before asking again, or None to stop. `now` counts from the phase's start."""

    def record(self, trials: Sequence["Trial"]) -> None:
        """One whole block, in the order in which it ran."""

    def progress(self, now: float) -> tuple[int, int, float]:
        """The blocks that are done, their total or 0 when that is open, and the seconds left."""


class Replies(NamedTuple):
    """What a server answered to the requests of one seed."""

    case: Case
    variant: str
    seed: int
    digests: Sequence[str | None]  # None for a request that failed
    repeated: bool = False  # it had been asked them before


class Take(NamedTuple):
    """One attempt at a replicate."""

    phase: str
    attempt: int
    complete: bool
    trials: Sequence["Trial"]
    check_failed: bool = False  # a program that orders its own trials gave a wrong answer
    replies: Sequence[Replies] = ()


class Row(NamedTuple):
    """An entry of the result under its stored keys, but for the sentence that `why` becomes."""

    keys: dict[str, Any]
    why: Why


class Judgement(NamedTuple):
    measurements: list[dict[str, Any]]
    comparisons: list[Row]
    claims: list[Row]
    doubts: list[Why]
    overall: Sequence[Row] = ()
    observations: Mapping[str, Any] | None = (
        None  # what `observe` would give, from a method that has it anyway
    )
    agreement: Sequence[dict[str, Any]] = ()
