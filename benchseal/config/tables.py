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
    """The `[budget]` table, in seconds. A limit that is left out scales with `total`."""

    total: Seconds = 900
    pilot: Seconds | None = None
    freeze: Seconds | None = None
    measurement: Seconds | None = None
    evidence: Seconds | None = None
    reserve: Annotated[float, Field(ge=0)] | None = None

    def seconds(self, key: str) -> float:
        """Return the limit under this key, as given or as its share of the total."""
        if (given := getattr(self, key)) is not None:
            return float(given)
        scaled = self.total * _DEFAULT_SECONDS[key] / _DEFAULT_SECONDS["total"]
        if key == "reserve":
            return min(scaled, *(self.seconds(phase) / 4 for phase in ("pilot", "measurement", "evidence")))
        return scaled


class Cache(Table):
    """A variant's `cache`: the files to evict from the page cache, or read into it, before a trial."""

    mode: Literal["cold", "warm"]
    snapshot: Text
    pattern: Text = "*.safetensors"


class Service(Table):
    """A variant's `service`: a server that runs for as long as its trials do."""

    command: Template
    ready: Text
    timeout: Seconds = 120
    grace: Annotated[float, Field(ge=0)] = 5


class Settings(Table):
    """The keys that the campaign sets for all variants, and that a variant may set for itself."""

    env: dict[Text, Value] = {}
    cwd: Text | None = None
    cpus: Annotated[list[Annotated[int, Field(ge=0)]] | Text | None, either('a list of CPUs, or "0-3,8"')] = (
        None
    )
    library_paths: Annotated[list[Text] | Text | None, either("a list of folders, or a JSON file's path")] = (
        None
    )
    build: Template | None = None
    setup: Template | None = None
    teardown: Template | None = None
    stdin: Text | None = None
    output: Text | None = None
    prepare: Template | None = None
    check: Template | None = None
    cleanup: Template | None = None
    keep: Annotated[list[Text] | Text | None, either("a glob or a list of globs")] = None


class _AnyExitCode:
    """Every failing exit code but 126 and 127, with which a shell says that the command never started."""

    def __contains__(self, code: object) -> bool:
        return isinstance(code, int) and code > 0 and code not in (126, 127)


class Measure(Table):
    """The `[measure]` table: how many blocks to take, and how each trial is run."""

    margin: Annotated[float, Field(ge=0, lt=1)] = 0.02
    blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    min_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    max_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    warmup: Annotated[int, Field(ge=0, le=MAX_BLOCKS)] = 1
    timeout: Seconds | None = None
    soft_limit: Seconds | None = None
    claim_limit: Seconds | None = None
    stdout: Literal["keep", "discard", "pipe", "show"] = "keep"
    ignore_failure: Annotated[
        bool | list[Annotated[int, Field(ge=1)]], either("true, or a list of exit codes")
    ] = False
    same_output: Annotated[bool | Text, either("true, or the path of the file that each variant writes")] = (
        False
    )
    lockstep: bool | None = None  # None: only with revisions, and then the pilot decides
    layouts: Annotated[int, Field(ge=0, le=_MOST_LAYOUTS)] | None = None
    layout_seed: Text | None = None
    error_share: Annotated[float, Field(ge=1e-6, le=1)] = 1
    blocks_per_start: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] = 1

    @property
    def allowed_exit_codes(self) -> Container[int]:
        """The exit codes beside 0 that count as a success. A signal, which is a negative code, never does."""
        return _AnyExitCode() if self.ignore_failure is True else self.ignore_failure or ()


class Rank(Table):
    """The `[rank]` table, with which the pilot races the variants, and only its leaders are measured."""

    finalists: Annotated[int, Field(ge=1, le=_MOST_FINALISTS)] = 8
    grace: Seconds = 10  # that a candidate's trial may take, on top of many times the baseline's
    compiling: list[Text] = []  # the candidates that may compile at their first call, and so get minutes


class Scale(Table):
    """The keys that say how to read a metric's numbers."""

    unit: str | None = None
    better: Literal["lower", "higher"] | None = None
    exact: bool = False
    resolution: Annotated[float, Field(gt=0)] | None = None


class Metric(Scale):
    """A `[metrics.NAME]` table: where a metric's value comes from."""

    pattern: Text | None = None
    file: Text | None = None
    select: Text | None = None
    format: Text | None = None
    count: Literal["instructions"] | None = None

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
    """A `[[claims]]` entry: what would count as a win."""

    variant: Text
    metric: Text | None = None
    cases: dict[str, Annotated[Values | Value, either("a value or a list of values")]] = {}
    at_least: Annotated[float, Field(gt=0)] | None = None
    no_worse_than: Annotated[float, Field(ge=0, lt=1)] | None = None
    statistic: Literal["median", "mean"] | None = None
    at_most: Annotated[float, Field(allow_inf_nan=False)] | None = None
    no_less_than: Annotated[float, Field(allow_inf_nan=False)] | None = None

    def case_filter(self) -> dict[str, list[Scalar]]:
        """Return the values that each case key must have, always as lists."""
        return {key: values if isinstance(values, list) else [values] for key, values in self.cases.items()}


class Evidence(Table):
    """An `[[evidence]]` entry: a sanitizer, a profiler or a command that runs after the measurements."""

    name: Text
    command: Template | None = None  # a profile has none, nor has a call of functions
    variants: list[Text] = []
    blocks: Annotated[int, Field(ge=FEWEST_PROFILES, le=1000)] | None = None
    matrix: Annotated[
        dict[str, Values] | Annotated[list[dict[str, Value]], Field(min_length=1)],
        either("a table of lists, or a list of tables, with none empty"),
    ] = {}
    timeout: Seconds | None = None
    required: bool = True
    preset: Text | None = None
    tools: list[Text] = []
    args: list[Text] = []
    env: dict[Text, Value] = {}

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
    """The `[proxy]` table: a live proxy whose counters are captured before and after each measurement."""

    pid: Annotated[int | Text | None, either("a process id, or a placeholder for one")] = None
    pid_file: Text | None = None
    stats_file: Text | None = None
    timeout: Seconds = 2
    required: bool = False
