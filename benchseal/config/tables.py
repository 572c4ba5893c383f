"""The tables that every kind of campaign has: budget, measure, metrics, claims, evidence and so on."""

from collections.abc import Container, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from benchseal.config.fields import Seconds, Table, Template, Text, Value, Values, either, product
from benchseal.records import Scalar

MAX_BLOCKS = 1_000_000
MOST_CANDIDATES, _MOST_FINALISTS = 2000, 32
FEWEST_PROFILES = 3
EXPLAIN = "explain"  # the name of the evidence that `--explain` adds
ALLOCATION_METRICS = {"bytes": "B", "allocs": "allocs"}  # with their units
TIMED_METRICS = {"wall": "s", "user": "s", "system": "s", "cpu": "s", "peak_rss": "B"}
SERVICE_METRICS = {"service_ready": "s", "service_peak_rss": "B"}
_DEFAULT_SECONDS = {
    "total": 900,
    "pilot": 240,
    "freeze": 60,
    "measurement": 180,
    "evidence": 360,
    "reserve": 15,
}

_MOST_LAYOUTS = 1024


class Budget(Table):
    """Time limits, in seconds.

    The phases' limits may add up to more than `total`. Those that you leave out scale with it, so `total =
    3600` makes each four times its default.
    """

    total: Seconds = 900
    """The most that all attempts may take together, failed ones included."""
    pilot: Seconds | None = None
    """The limit for building, tuning and planning. Default: 240."""
    freeze: Seconds | None = None
    """The limit for hashing the inputs, and for the evidence phase if there is no evidence. Default: 60."""
    measurement: Seconds | None = None
    """The limit for each of the two replicates. Default: 180."""
    evidence: Seconds | None = None
    """The limit for all evidence commands. Default: 360."""
    reserve: Annotated[float, Field(ge=0)] | None = None
    """Time kept back at the end of each phase to save its outputs. Default: 15, and at most a quarter of the
    pilot's, a measurement's or the evidence's limit."""

    def seconds(self, key: str) -> float:
        """Return the limit under this key, as given or as its share of the total."""
        if (given := getattr(self, key)) is not None:
            return float(given)
        scaled = self.total * _DEFAULT_SECONDS[key] / _DEFAULT_SECONDS["total"]
        if key == "reserve":
            return min(scaled, *(self.seconds(phase) / 4 for phase in ("pilot", "measurement", "evidence")))
        return scaled


class Cache(Table):
    """Files to evict from the page cache, or to read into it, before each trial."""

    mode: Literal["cold", "warm"]
    """`"cold"` evicts a private copy of the files, and `"warm"` reads them in. `{snapshot}` is their path."""
    snapshot: Text
    """The folder that holds the files."""
    pattern: Text = "*.safetensors"
    """A glob that picks the files in that folder."""


class Service(Table):
    """A server that benchseal starts for a variant's trials, and stops after them.

    One runs at a time. Its start is untimed but uses the budget, and one start serves all cases.
    """

    command: Template
    """Starts the server, and stays in the foreground. `{port}` is a free port."""
    ready: Text
    """A URL that is polled until it gives a 2xx status or, for `tcp://`, a connection."""
    timeout: Seconds = 120
    """Seconds to wait for `ready`. A service that dies or is not ready by then fails the phase."""
    grace: Annotated[float, Field(ge=0)] = 5
    """Seconds between SIGTERM and SIGKILL when it is stopped."""


class Settings(Table):
    """Keys that the top level sets for all variants, and that a variant may set for itself.

    A trial runs `prepare`, the cache, the command, `check` and `cleanup`, in that order. Only the command is
    timed.
    """

    env: dict[Text, Value] = {}
    """Environment variables. A variant's are added to the campaign's. `${NAME}` in a value is expanded."""
    cwd: Text | None = None
    """The folder to run in. Default: the campaign's, or its place in a revision's checkout."""
    cpus: Annotated[list[Annotated[int, Field(ge=0)]] | Text | None, either('a list of CPUs, or "0-3,8"')] = (
        None
    )
    """The CPUs to run on, as `[2, 3]` or `"0-3,8"`."""
    library_paths: Annotated[list[Text] | Text | None, either("a list of folders, or a JSON file's path")] = (
        None
    )
    """Folders to put first on `LD_LIBRARY_PATH` or the system's equivalent, or a JSON file that lists them
    under this key."""
    build: Template | None = None
    """Runs once in the pilot, before programs are looked for and hashed, and once on each further machine. At
    the top level it also runs in each revision's checkout."""
    setup: Template | None = None
    """Runs before the trials: once a phase if it is the same for all, and otherwise whenever it differs from
    the last trial's. If one variant changes a file that another reads, it runs at every change of variant."""
    teardown: Template | None = None
    """Runs after the trials that a `setup` was for."""
    stdin: Text | None = None
    """A file that each trial's command reads. The path counts from the campaign's folder."""
    output: Text | None = None
    """A file that each trial's stdout overwrites. The path counts from the campaign's folder."""
    prepare: Template | None = None
    """Runs before each trial."""
    check: Template | None = None
    """Runs after each trial. If it fails, the answer was wrong, and the variant cannot win."""
    cleanup: Template | None = None
    """Runs last in each trial, also after a failure, a timeout or a cancel."""
    keep: Annotated[list[Text] | Text | None, either("a glob or a list of globs")] = None
    """Globs of the files in a trial's `{out}` to store in the run."""


class _AnyExitCode:
    """Every failing exit code but 126 and 127, with which a shell says that the command never started."""

    def __contains__(self, code: object) -> bool:
        return isinstance(code, int) and code > 0 and code not in (126, 127)


class Measure(Table):
    """How much to measure, and how each trial is run."""

    margin: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """Differences within this fraction do not matter."""
    blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    """Take exactly this many blocks in each replicate, at least 3. A block is one trial of each variant.
    Default: until the answer is known."""
    min_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    """In place of `blocks`: take at least this many in each replicate."""
    max_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    """In place of `blocks`: take at most this many in each replicate."""
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """In place of `blocks`: go on until the interval is within this fraction either way."""
    warmup: Annotated[int, Field(ge=0, le=MAX_BLOCKS)] = 1
    """Untimed trials of each variant before each case."""
    warmup_limit: Seconds | None = None
    """Leave out the replicates' warm-ups if one trial of every variant takes longer than this, since the
    pilot has just run them. It applies only with one case and no layouts."""
    timeout: Seconds | None = None
    """Seconds that one trial's command, or one batch of calls, may take."""
    soft_limit: Seconds | None = None
    """Seconds into a replicate after which no case gets more than 20 blocks."""
    claim_limit: Seconds | None = None
    """Replaces `soft_limit` for a case while a claim on it is undecided."""
    stdout: Literal["keep", "discard", "pipe", "show"] = "keep"
    """What happens to a trial's stdout. `"discard"` sends it to `/dev/zero` unless a metric reads it, since
    grep and tar skip work when they see `/dev/null`; Windows has only `NUL`. `"pipe"` discards it through a
    pipe. `"show"` keeps it, and prints it and stderr after each trial."""
    ignore_failure: Annotated[
        bool | list[Annotated[int, Field(ge=1)]], either("true, or a list of exit codes")
    ] = False
    """Exit codes that count as success. `true` means all but 126 and 127. A signal is still a crash, and a
    variant whose code differs from the baseline's in any block cannot win."""
    same_output: Annotated[bool | Text, either("true, or the path of the file that each variant writes")] = (
        False
    )
    """`true` requires every variant to print exactly what the baseline prints for the same seed. A path, such
    as `"{out}/result"`, compares that file instead. A difference fails the `answer` check, even after a
    retry."""
    lockstep: bool | None = None
    """Run a block's commands at once on one core and compare their CPU times, which cancels most noise.
    Default: with revisions, where the pilot finds the commands fit for it."""
    layouts: Annotated[int, Field(ge=0, le=_MOST_LAYOUTS)] | None = None
    """Link what `build` links this many more ways, so that the interval covers where the code happens to lie.
    0 is off. Default: 48 for revisions that are built."""
    layout_seed: Text | None = None
    """Any text. Runs with the same text use the same layouts, and reuse a revision's links. Default: new for
    each run."""
    error_share: Annotated[float, Field(ge=1e-6, le=1)] = 1
    """The share of the usual rate of false verdicts that this run may use. Give 0.1 if it is one of ten runs,
    and a win in any would count."""
    blocks_per_start: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] = 1
    """How many blocks one start of a service serves. The interval is then taken across starts."""

    @property
    def allowed_exit_codes(self) -> Container[int]:
        """The exit codes beside 0 that count as a success. A signal, which is a negative code, never does."""
        return _AnyExitCode() if self.ignore_failure is True else self.ignore_failure or ()


class Rank(Table):
    """Makes the run a ranking of commands or functions.

    The pilot races the variants, and only its leaders are measured.
    """

    finalists: Annotated[int, Field(ge=1, le=_MOST_FINALISTS)] = 8
    """The most candidates to measure afresh."""
    grace: Seconds = 10
    """Seconds added to a candidate's time limit, which is otherwise a multiple of the baseline's time."""
    compiling: list[Text] = []
    """The variants that may compile at their first call. Each gets 3 minutes more."""


class Scale(Table):
    """The keys that say how to read a metric's numbers."""

    unit: str | None = None
    """The unit of the values, such as `"ms"`. A benchmark format supplies its own."""
    better: Literal["lower", "higher"] | None = None
    """Which direction wins. A benchmark format supplies it. Otherwise it is `"lower"`, and must be given if
    the name or the unit sounds like a rate."""
    exact: bool = False
    """The values are exact counts, so ties are real and zero is allowed."""
    resolution: Annotated[float, Field(gt=0)] | None = None
    """The size of one step of the values, for rounded figures that often tie."""


class Metric(Scale):
    """A figure to compare.

    All are judged, and the first is tuned on. An empty table is enough for `wall`, `user`, `system`, `cpu`
    and `peak_rss`, for a load's metrics, and for `service_ready` and `service_peak_rss`. Any other is read
    from the output. Default: `wall`, or the figures of a benchmark format that the command prints.
    """

    pattern: Text | None = None
    """A regular expression with one group around the number. It is looked for in stdout, then in stderr."""
    file: Text | None = None
    """Read this file, which each trial must write, in place of stdout."""
    select: Text | None = None
    """Which figure of a benchmark format to take, or a path of keys into JSON."""
    format: Text | None = None
    """The output's format. Default: detected."""
    count: Literal["instructions"] | None = None
    """Count the instructions of the command and its children, with perf or else valgrind. The campaign's
    other metrics must then be `exact`."""
    allocations: bool = False
    """Also judge the metrics `bytes` and `allocs`, for the benchmarks that have them in both variants'
    output. Go, Google Benchmark and BenchmarkDotNet can give them."""

    @property
    def reads_output(self) -> bool:
        """Whether it says how to read the command's output.

        If not, and it is not timed, the format is detected.
        """
        return bool(self.pattern or self.file or self.select or self.format)

    def is_timed(self, name: str) -> bool:
        """Whether the supervisor measures it, rather than the command printing it."""
        return name in TIMED_METRICS and not (self.count or self.reads_output)


class Claim(Table):
    """What would count as a win.

    The run exits 1 unless every claim holds. Give one of `at_least`, `no_worse_than`, `at_most` and
    `no_less_than`.
    """

    variant: Text
    """The variant that the claim is about."""
    metric: Text | None = None
    """The metric that it is about. Default: the first."""
    cases: dict[str, Annotated[Values | Value, either("a value or a list of values")]] = {}
    """Narrows it to some cases, as in `{ rows = [100000] }`. `{ "benchmark not" = ["Sort"] }` leaves
    benchmarks out. Default: every case."""
    at_least: Annotated[float, Field(gt=0)] | None = None
    """The speedup over the baseline that the whole interval must clear, such as 1.25."""
    no_worse_than: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The largest loss allowed. 0.03 allows 3% more time, or 3% less throughput."""
    statistic: Literal["median", "mean"] | None = None
    """Judge only the typical trial, or only the total time. Default: both must agree."""
    at_most: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """An upper limit on the variant's own median, in the metric's unit. The variant may be the baseline."""
    no_less_than: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """A lower limit on the variant's own median, likewise."""

    def case_filter(self) -> dict[str, list[Scalar]]:
        """Return the values that each case key must have, always as lists."""
        return {key: values if isinstance(values, list) else [values] for key, values in self.cases.items()}


class Evidence(Table):
    """An untimed command, such as a sanitizer or a profiler, that runs after the measurements.

    Its output and its `{out}` are stored.
    """

    name: Text
    """Names its files in the run, and may use the matrix's placeholders. Optional for `preset =
    "profile"`."""
    command: Template | None = None
    """What to run. Leave it out for `preset = "profile"`, or to call the functions of `variants`."""
    variants: list[Text] = []
    """Run once for each of these variants, in its folder or checkout and with its settings."""
    blocks: Annotated[int, Field(ge=FEWEST_PROFILES, le=1000)] | None = None
    """For `preset = "profile"`: take exactly this many profiles of each variant."""
    matrix: Annotated[
        dict[str, Values] | Annotated[list[dict[str, Value]], Field(min_length=1)],
        either("a table of lists, or a list of tables, with none empty"),
    ] = {}
    """Run once for each combination, as in `{ n = [1, 9], k = [2, 4] }`, or for each row of a list, as in `[{
    n = 1, k = 2 }]`."""
    timeout: Seconds | None = None
    """Seconds that it may take. It never gets more than the phase has left."""
    required: bool = True
    """Whether a failure fails the phase at once. Otherwise it is a warning. A sanitizer's finding blocks
    every claim either way."""
    preset: Text | None = None
    """Run the command under `compute-sanitizer`, `nsys`, `ncu`, `valgrind` or `sanitizer`. `profile` profiles
    the variants' own commands, and says which functions changed."""
    tools: list[Text] = []
    """Which of the preset's tools to use, such as `["memcheck"]`."""
    args: list[Text] = []
    """Flags for the preset's tool. One with the name of a default flag replaces it."""
    env: dict[Text, Value] = {}
    """Environment variables for this command."""

    @model_validator(mode="before")
    @classmethod
    def _default_name(cls, table: Any) -> Any:
        """Call a profile `profile` unless it has a name."""
        is_profile = isinstance(table, dict) and table.get("preset") == "profile"
        return {"name": "profile", **table} if is_profile else table

    @property
    def is_profile(self) -> bool:
        """Whether it profiles the variants' own commands."""
        return self.preset == "profile"

    @property
    def hosts(self) -> Sequence[str | None]:
        """The variants in whose settings its command runs. None stands for the campaign's own."""
        return self.variants if self.variants and not self.is_profile else (None,)

    def rows(self) -> list[dict[str, Scalar]]:
        """Return the matrix as a list of rows."""
        return self.matrix if isinstance(self.matrix, list) else product(self.matrix)


class Proxy(Table):
    """A live inference proxy whose counters are captured before and after each measurement."""

    pid: Annotated[int | Text | None, either("a process id, or a placeholder for one")] = None
    """The proxy's process id, as this machine numbers it. Give this or `pid_file`."""
    pid_file: Text | None = None
    """A file that holds the process id."""
    stats_file: Text | None = None
    """The file that the proxy writes its counters to. Default: the proxy's own setting."""
    timeout: Seconds = 2
    """Seconds to wait for each capture."""
    required: bool = False
    """Whether a failed capture fails the phase. Otherwise it is a warning."""
