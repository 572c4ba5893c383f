"""The keys of a campaign file."""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from benchseal.core.plan import FEWEST_LAYOUTS, LAYOUTS_PER_SET
from benchseal.records import Scalar

MAX_COMBINATIONS = 10_000  # of cases, of one variant's configurations, or of one evidence matrix
MAX_BLOCKS = 1_000_000
FEWEST_PROFILES = 3
EXPLAIN = "explain"  # the name of the evidence that `--explain` adds
_DEFAULT_LAYOUTS, _MOST_LAYOUTS = 48, 1024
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


def _either(expected: str) -> GetPydanticSchema:
    """One plain error for a union, in place of one for each of its members."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "wrong_shape", custom_error_message=f"should be {expected}"
        )
    )


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Value = Annotated[bool | int | float | Word, _either("a string, a finite number or a boolean")]
Values = Annotated[list[Value], Field(min_length=1)]
Template = Annotated[
    Text | Annotated[list[Value], Field(min_length=1)],
    _either("a command: a string or a list of words, not empty"),
]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
Figure = Annotated[int | float | Text, _either('a number, or a placeholder such as "{rate}"')]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


def product(axes: Mapping[str, Sequence[Scalar]]) -> list[dict[str, Scalar]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def combinations(axes: Mapping[str, Sequence[Scalar]]) -> int:
    return math.prod(map(len, axes.values()))


class Budget(Table):
    """Seconds. A limit that is left out scales with `total`."""

    total: Seconds = 900
    pilot: Seconds | None = None
    freeze: Seconds | None = None
    measurement: Seconds | None = None
    evidence: Seconds | None = None
    reserve: Annotated[float, Field(ge=0)] | None = None

    def seconds(self, key: str) -> float:
        if (given := getattr(self, key)) is not None:
            return float(given)
        scaled = self.total * _DEFAULT_SECONDS[key] / _DEFAULT_SECONDS["total"]
        if key == "reserve":
            return min(scaled, *(self.seconds(phase) / 4 for phase in ("pilot", "measurement", "evidence")))
        return scaled


class Cache(Table):
    mode: Literal["cold", "warm"]
    snapshot: Text
    pattern: Text = "*.safetensors"


class Service(Table):
    command: Template
    ready: Text
    timeout: Seconds = 120
    grace: Annotated[float, Field(ge=0)] = 5


class Settings(Table):
    """What the campaign sets for all variants, and a variant for itself."""

    env: dict[Text, Value] = {}
    cwd: Text | None = None
    cpus: Annotated[
        list[Annotated[int, Field(ge=0)]] | Text | None, _either('a list of CPUs, or "0-3,8"')
    ] = None
    library_paths: Annotated[
        list[Text] | Text | None, _either("a list of folders, or a JSON file's path")
    ] = None
    build: Template | None = None
    setup: Template | None = None
    teardown: Template | None = None
    stdin: Text | None = None
    output: Text | None = None
    prepare: Template | None = None
    check: Template | None = None
    cleanup: Template | None = None
    keep: Annotated[list[Text] | Text | None, _either("a glob or a list of globs")] = None


class Variant(Settings):
    command: Template | None = None
    function: Text | None = None
    statement: Text | None = None
    in_place: bool | None = None
    rev: Text | None = None
    tune: dict[str, Values] = {}
    tune_scope: Literal["case", "campaign"] | None = None
    cache: Cache | None = None
    service: Service | None = None
    url: Text | None = None  # these three are for a load
    model: Text | None = None
    api_key_env: Text | None = None


class Load(Table):
    """Requests that benchseal itself sends to each variant's server. `workloads` reads it."""

    api: Literal["openai-chat", "openai-completions"] = "openai-chat"
    model: Text | None = None
    api_key_env: Text | None = None
    rate: Figure | None = None
    concurrency: Figure | None = None
    requests: Figure = 32
    input_tokens: Figure | None = None
    prompts: Text | None = None
    output_tokens: Figure = 64
    shared_prefix: Annotated[bool | int | Text, _either("a number of tokens, or true")] = False
    ignore_eos: bool = True
    body: dict[Text, Any] = {}
    limits: dict[Text, Figure] = {}
    stall: Seconds = 60
    max_lag: Seconds = 0.01
    store_text: bool = False


class _AnyCode:
    """But for those with which a shell says that the command never started."""

    def __contains__(self, code: object) -> bool:
        return isinstance(code, int) and code > 0 and code not in (126, 127)


class Measure(Table):
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.02
    blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    min_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    max_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] | None = None
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    warmup: Annotated[int, Field(ge=0, le=MAX_BLOCKS)] = 1
    timeout: Seconds | None = None
    soft_limit: Seconds | None = None
    stdout: Literal["keep", "discard", "pipe", "show"] = "keep"
    ignore_failure: Annotated[
        bool | list[Annotated[int, Field(ge=1)]], _either("true, or a list of exit codes")
    ] = False
    same_output: Annotated[bool | Text, _either("true, or the path of the file that each variant writes")] = (
        False
    )
    lockstep: bool | None = None  # None: only with revisions, and then the pilot decides
    layouts: Annotated[int, Field(ge=0, le=_MOST_LAYOUTS)] | None = None
    blocks_per_start: Annotated[int, Field(ge=1, le=MAX_BLOCKS)] = 1

    @property
    def allowed_exit_codes(self) -> Container[int]:
        """Beside 0. A signal, which shows as a negative code, is never allowed."""
        return _AnyCode() if self.ignore_failure is True else self.ignore_failure or ()


class Functions(Table):
    """How the variants' Python code is run."""

    python: Text = "python"
    arguments: Text | None = None
    in_place: bool = False
    check_answers: bool = True
    setup: Word = ""
    pytest: list[Word] | None = None


class Answers(Table):
    """How alike the variants' answers must be."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    atol: Annotated[float, Field(ge=0)] | None = None
    agree_at_least: Annotated[float, Field(ge=0, le=1)] | None = None


class Scale(Table):
    """How a metric's numbers are to be read."""

    unit: str | None = None
    better: Literal["lower", "higher"] | None = None
    exact: bool = False
    resolution: Annotated[float, Field(gt=0)] | None = None


class Metric(Scale):
    pattern: Text | None = None
    file: Text | None = None
    select: Text | None = None
    format: Text | None = None
    count: Literal["instructions"] | None = None

    @property
    def reads_output(self) -> bool:
        """Whether it says how to. One that does not, and is not benchseal's own, has its format detected."""
        return bool(self.pattern or self.file or self.select or self.format)

    def is_timed(self, name: str) -> bool:
        """Whether the supervisor measures it, rather than the command printing it."""
        return name in TIMED_METRICS and not (self.count or self.reads_output)


class Claim(Table):
    variant: Text
    metric: Text | None = None
    cases: dict[str, Annotated[Values | Value, _either("a value or a list of values")]] = {}
    at_least: Annotated[float, Field(gt=0)] | None = None
    no_worse_than: Annotated[float, Field(ge=0, lt=1)] | None = None
    statistic: Literal["median", "mean"] | None = None

    def case_filter(self) -> dict[str, list[Scalar]]:
        return {key: values if isinstance(values, list) else [values] for key, values in self.cases.items()}


class Evidence(Table):
    name: Text
    command: Template | None = None  # a profile has none, nor has a call of functions
    variants: list[Text] = []
    blocks: Annotated[int, Field(ge=FEWEST_PROFILES, le=1000)] | None = None
    matrix: Annotated[
        dict[str, Values] | Annotated[list[dict[str, Value]], Field(min_length=1)],
        _either("a table of lists, or a list of tables, with none empty"),
    ] = {}
    timeout: Seconds | None = None
    required: bool = True
    preset: Text | None = None
    tools: list[Text] = []
    args: list[Text] = []
    env: dict[Text, Value] = {}

    @model_validator(mode="before")
    @classmethod
    def _named(cls, table: Any) -> Any:
        is_profile = isinstance(table, dict) and table.get("preset") == "profile"
        return {"name": "profile", **table} if is_profile else table

    @property
    def is_profile(self) -> bool:
        return self.preset == "profile"

    @property
    def hosts(self) -> Sequence[str | None]:
        """The variants in whose settings its command runs. None stands for the campaign's own."""
        return self.variants if self.variants and not self.is_profile else (None,)

    def rows(self) -> list[dict[str, Scalar]]:
        return self.matrix if isinstance(self.matrix, list) else product(self.matrix)


class HarnessSamples(Scale):
    files: Text
    variant: Text = "variant"
    block: Text = "block"
    value: Text = "value"
    case: list[Text] = []
    where: dict[str, Value] = {}


class Harness(Table):
    pilot: Template | None = None
    selected: Text = "{out}/selected-configs.json"
    measure: Template
    pilot_timeout: Seconds | None = None
    measure_timeout: Seconds | None = None
    wrong_answer_exit: Annotated[int, Field(ge=1)] | None = None
    samples: HarnessSamples | None = None


class Proxy(Table):
    """A live proxy whose counters are captured before and after each measurement."""

    pid: Annotated[int | Text | None, _either("a process id, or a placeholder for one")] = None
    pid_file: Text | None = None
    stats_file: Text | None = None
    timeout: Seconds = 2
    required: bool = False


class Campaign(Settings):
    name: Text
    description: str = ""
    inputs: list[Text] = []
    baseline: Text | None = None
    machine: Text | None = None
    gpu: bool = False
    distinct_devices: bool = False
    shell: Annotated[bool | Text | None, _either('true, false, or a shell such as "bash"')] = None
    not_secret: list[Text] = []
    tune_scope: Literal["case", "campaign"] = "case"
    budget: Budget = Field(default_factory=Budget)
    vars: dict[str, Value] = {}
    cases: dict[str, Values] = {}
    variants: dict[Text, Variant] = {}
    harness: Harness | None = None
    load: Load | None = None
    measure: Measure = Field(default_factory=Measure)
    metrics: dict[Text, Metric] = {}
    functions: Functions | None = None
    answers: Answers | None = None
    claims: list[Claim] = []
    evidence: list[Evidence] = []
    proxy: Proxy | None = None

    @property
    def kind(self) -> Literal["commands", "functions", "harness", "load"]:
        """How its trials are taken."""
        if self.harness or self.load:
            return "harness" if self.harness else "load"
        is_suite = self.functions and self.functions.pytest is not None
        is_python = is_suite or any(each.function or each.statement for each in self.variants.values())
        return "functions" if is_python else "commands"

    @property
    def function_table(self) -> Functions:
        return self.functions or Functions()

    def works_in_place(self, variant: str) -> bool:
        own = self.variants[variant].in_place
        return self.function_table.in_place if own is None else own

    @property
    def baseline_name(self) -> str:
        return self.baseline or next(iter(self.variants), "")

    @property
    def has_services(self) -> bool:
        return any(variant.service for variant in self.variants.values())

    @property
    def service_metrics(self) -> list[str]:
        """Those that are measured of the service itself. Without one, the names are free."""
        own = (name for name, each in self.metrics.items() if not (each.reads_output or each.count))
        return [name for name in own if name in SERVICE_METRICS and self.has_services]

    @property
    def has_revisions(self) -> bool:
        return any(variant.rev for variant in self.variants.values())

    @property
    def wants_lockstep(self) -> bool:
        wish = self.measure.lockstep
        return self.kind == "commands" and (self.has_revisions if wish is None else wish)

    @property
    def layout_count(self) -> int:
        """Rounded up to whole sets, of which each replicate has at least three."""
        wish = self.measure.layouts
        if wish is None:
            built = self.has_revisions and any(self.setting(name, "build") for name in self.variants)
            wish = _DEFAULT_LAYOUTS if built and len(self.variants) > 1 and not self.has_services else 0
        if not wish or self.kind != "commands":
            return 0
        return max(FEWEST_LAYOUTS, wish + -wish % (2 * LAYOUTS_PER_SET))

    @property
    def offers_layout(self) -> bool:
        """Whether a build's {layout} is the layout's number. A `layout` of the campaign's own wins."""
        tuned = (name for variant in self.variants.values() for name in variant.tune)
        return "layout" not in {*self.vars, *self.cases, *tuned}

    @property
    def offers_here(self) -> bool:
        """Whether {here} is the campaign's folder. A `here` of the campaign's own wins."""
        tables: list[Mapping[str, object]] = [self.vars, self.cases]
        tables += [variant.tune for variant in self.variants.values()]
        for each in self.evidence:
            tables += each.matrix if isinstance(each.matrix, list) else [each.matrix]
        return self.has_revisions and not any("here" in table for table in tables)

    @property
    def explains(self) -> bool:
        """Whether it has the evidence that `--explain` adds."""
        return any(each.is_profile and each.name == EXPLAIN for each in self.evidence)

    @property
    def counts_instructions(self) -> bool:
        return any(metric.count for metric in self.metrics.values())

    def case_list(self) -> list[dict[str, Scalar]]:
        return product(self.cases)

    def metric_table(self) -> dict[str, Metric]:
        """The metrics of a variant's command."""
        if self.load:
            return {}
        if self.kind == "functions":
            return {"time": Metric()}
        others = self.service_metrics
        return {
            name: each for name, each in (self.metrics or {"wall": Metric()}).items() if name not in others
        }

    def scales(self) -> Mapping[str, Scale]:
        """Every metric that is judged, the one that is tuned on first."""
        if self.kind == "functions":
            return self.metric_table()
        if self.harness is None:
            # A start's figure is repeated for each of its blocks, which is no sign of coarse steps.
            served = dict.fromkeys(self.service_metrics, Metric(resolution=1e-9))
            counted = {
                name: each.model_copy(update={"exact": True})
                for name, each in self.metrics.items()
                if each.count
            }
            usual = ["wall"]
            if self.load:
                usual = ["ttft", "tpot", "throughput", *["goodput"] * bool(self.load.limits)]
            return (self.metrics or dict.fromkeys(usual, Metric())) | counted | served
        return {self.harness.samples.value: self.harness.samples} if self.harness.samples else {}

    def setting(self, variant: str | None, key: str) -> Any:
        """A variant's own setting, or else the campaign's."""
        own = getattr(self.variants[variant], key) if variant else None
        return getattr(self, key) if own is None else own

    def limit(self, phase: str) -> float:
        """The most seconds that one attempt at a phase may take."""
        if phase == "evidence" and not self.evidence and self.budget.evidence is None:
            return self.budget.seconds("freeze")  # all there is to do is check the freeze
        return self.budget.seconds(phase.partition("-")[0])

    def reserve(self, phase: str) -> float:
        """The end of a phase's limit, which is kept for cleaning up."""
        return min(self.budget.seconds("reserve"), self.limit(phase) / 2)

    def whole(self) -> dict[str, Any]:
        """As JSON data, with every default written out."""
        budget = {phase: self.limit(phase) for phase in ("pilot", "freeze", "measurement", "evidence")}
        budget |= {"total": self.budget.total, "reserve": self.budget.seconds("reserve")}
        return self.model_dump(mode="json") | {"budget": budget}
