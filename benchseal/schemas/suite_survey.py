"""What the pilot finds out about a suite. It is kept in the pilot's phase-status.json."""

from benchseal.core.study import Recheck, Unmeasured
from benchseal.records import Record


class BenchmarkCopy(Record):
    """One revision's copy of a benchmark. Paths count from the suite's folder in its checkout."""

    seconds: float  # of an iteration, at the least
    program: str | None = None
    address: dict[str, str] = {}  # the driver's own
    relinked: list[str] = []  # the files that get layouts


class SlicedBenchmark(Record):
    """A benchmark that is to be measured, and the length of its slices."""

    name: str
    iterations: int
    seconds: float  # that so many took
    allocated: int | None = None  # the bytes of an iteration, in the revision that has more
    counts: list[str] = []  # the metrics beside time that its tool gives
    recheck: Recheck | None = None
    only_as_built: bool = False  # its machine code differs, and cannot be linked in other layouts
    copies: dict[str, BenchmarkCopy]  # by variant


class SuiteSurvey(Record):
    """Every benchmark that was selected, in either revision."""

    measured: list[SlicedBenchmark] = []
    unmeasured: list[Unmeasured] = []
    of_all_shards: list[str] = []  # of a shard: the selected names, of which the lists above have its share
