"""A campaign file's content: the common keys, with those of every kind of trial."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import Field, create_model

from benchseal.config.environment import Environment
from benchseal.config.fields import (
    ShardText,
    Table,
    Template,
    Text,
    Value,
    Values,
    either,
    parse_shard,
    product,
)
from benchseal.config.tables import (
    EXPLAIN,
    SERVICE_METRICS,
    Budget,
    Cache,
    Claim,
    Evidence,
    Measure,
    Metric,
    Proxy,
    Rank,
    Scale,
    Service,
    Settings,
)
from benchseal.core.fairness import Check
from benchseal.core.plan import FEWEST_LAYOUTS, LAYOUTS_PER_SET
from benchseal.kinds.registry import all_keys, load_kind
from benchseal.records import Scalar

T = TypeVar("T", bound=Table)

_DEFAULT_LAYOUTS = 48

# The kinds' keys are hidden from the type checker, so that only a kind's own code can name them.
if TYPE_CHECKING:
    from benchseal.kinds.base import Kind
    from benchseal.schemas.suite_survey import SuiteSurvey

    class _KindTables(Table): ...

    class _KindVariantKeys(Table): ...

else:
    _KindTables = create_model(
        "_KindTables",
        __base__=Table,
        **{key: (table | None, None) for keys in all_keys().values() for key, table in keys.tables.items()},
    )
    _KindVariantKeys = create_model(
        "_KindVariantKeys", __base__=tuple(keys.variant for keys in all_keys().values() if keys.variant)
    )


class _CommonVariantKeys(Settings):
    """The keys of a variant under any kind of trial."""

    command: Template | None = None
    """What is timed: a string, or a list of words. A list never goes through a shell."""
    rev: Text | None = None
    """A git revision, or `WORKTREE` for your files as they are. The variant is built and run in a private
    checkout of it."""
    tune: dict[str, Values] = {}
    """Values for the pilot to choose between, such as `{ batch = [100, 1000] }`. A command gets the choice as
    `{batch}`, and a function as a keyword argument. A value that fails or gives a wrong answer is dropped."""
    tune_scope: Literal["case", "campaign"] | None = None
    """Overrides the campaign's `tune_scope` for this variant."""
    cache: Cache | None = None
    service: Service | None = None


class Variant(_KindVariantKeys, _CommonVariantKeys):
    """One of the things that are compared. A lone variant is measured and tracked, with no comparison."""

    def view(self, keys: type[T]) -> T:
        """Return this variant typed as `keys`, the class of the keys that a kind adds to variants."""
        assert isinstance(self, keys)
        return self


class _CommonKeys(Settings):
    """The top-level keys under any kind of trial."""

    name: Text
    """The campaign's name. The store and the history group runs by it."""
    description: str = ""
    """Text for the report."""
    inputs: list[Text] = []
    """Files to freeze, beside those that the pilot sees the commands use. Each is a glob: `**` recurses, a
    folder means its files, and `!glob` takes files out again."""
    baseline: Text | None = None
    """The variant that the others are compared with. Default: the first."""
    machine: Text | None = None
    """A label under which runs share one history, such as those of disposable CI runners. Default: the
    hardware."""
    gpu: bool = False
    """Record the GPUs' state, and warn of throttling and of other users."""
    distinct_devices: bool = False
    """Refuse to take the second replicate on a GPU that the first used. Resume the run with another
    `CUDA_VISIBLE_DEVICES`, or give that phase its own work pool."""
    shell: Annotated[bool | Text | None, either('true, false, or a shell such as "bash"')] = None
    """`true` or `false` says whether the variants' commands get a shell. A shell such as `"bash --norc"` runs
    every command that is a string. Default: all variants' strings get `/bin/sh` or `cmd.exe` if one needs
    it."""
    not_secret: list[Text] = []
    """Names of variables, flags or files that look like a secret's and must not be masked."""
    tune_scope: Literal["case", "campaign"] = "case"
    """Whether the pilot chooses `tune` values for each case, or once for the whole campaign."""
    budget: Budget = Field(default_factory=Budget)
    vars: dict[str, Value] = {}
    """Values of placeholders, which `--set NAME=VALUE` overrides. They are frozen with the run."""
    cases: dict[str, Values] = {}
    """Lists of placeholders' values, such as `n = [10, 1000]`. Every combination is a case, up to 10,000."""
    shard: ShardText | None = None
    """`"I/N"` measures only share I of N of the cases, for `benchseal combine`. `--shard` sets it."""
    variants: dict[Text, Variant] = {}
    measure: Measure = Field(default_factory=Measure)
    metrics: dict[Text, Metric] = {}
    claims: list[Claim] = []
    accept: list[Check] = []
    """The fairness checks whose failure is intended. The verdict then stands, and names them."""
    evidence: list[Evidence] = []
    proxy: Proxy | None = None
    environment: Environment | None = None
    rank: Rank | None = None


class Campaign(_KindTables, _CommonKeys):
    """A whole campaign file, well formed but not yet validated."""

    @property
    def kind(self) -> "Kind":
        """The plug-in that takes this campaign's trials."""
        return load_kind(next(name for name, keys in all_keys().items() if keys.selects(self)))

    def table(self, model: type[T]) -> T | None:
        """Return the kind's table of this class, or None if the campaign leaves it out."""
        tables = (getattr(self, key) for keys in all_keys().values() for key in keys.tables)
        return next((each for each in tables if type(each) is model), None)

    def kinds_with_keys(self) -> "Iterator[Kind]":
        """Yield every kind of which the campaign sets a key. Only a mistake sets those of another kind."""
        for name, keys in all_keys().items():
            own = keys.variant.model_fields if keys.variant else ()
            if any(getattr(self, key) for key in keys.tables) or any(
                getattr(variant, key) for variant in self.variants.values() for key in own
            ):
                yield load_kind(name)

    @property
    def baseline_name(self) -> str:
        """The variant that the others are compared with: the named one, or the first."""
        return self.baseline or next(iter(self.variants), "")

    @property
    def has_services(self) -> bool:
        """Whether any variant has a service."""
        return any(variant.service for variant in self.variants.values())

    @property
    def service_metrics(self) -> list[str]:
        """The metrics that are measured of a service itself. Without a service, their names are free."""
        own = (name for name, each in self.metrics.items() if not (each.reads_output or each.count))
        return [name for name in own if name in SERVICE_METRICS and self.has_services]

    @property
    def has_revisions(self) -> bool:
        """Whether any variant runs in a checkout of a revision."""
        return any(variant.rev for variant in self.variants.values())

    @property
    def wants_lockstep(self) -> bool:
        """Whether to try lockstep: as `measure.lockstep` says, and by default with revisions."""
        wish = self.measure.lockstep
        return self.kind.supports_lockstep and (self.has_revisions if wish is None else wish)

    @property
    def layout_count(self) -> int:
        """The code layouts to link, rounded up to whole sets, of which each replicate has at least three."""
        wish = self.measure.layouts
        if wish is None:
            built = self.has_revisions and any(self.setting(name, "build") for name in self.variants)
            wish = _DEFAULT_LAYOUTS if built and len(self.variants) > 1 and not self.has_services else 0
        if not wish or not self.kind.supports_layouts:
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
        """Whether any metric is a count of instructions."""
        return any(metric.count for metric in self.metrics.values())

    @property
    def names_metric(self) -> bool:
        """Whether the campaign says what to judge. Otherwise a command's own figures come before `wall`."""
        return bool(self.metrics or any(claim.metric for claim in self.claims))

    def judged_by(self, metric: str | None) -> "Campaign":
        """Return the campaign with the metric that its pilot chose, if it chose one."""
        return self.model_copy(update={"metrics": {metric: Metric()}}) if metric else self

    def surveyed(self, survey: "SuiteSurvey | None") -> "Campaign":
        """Return the campaign with the cases that its pilot found, if its kind has the pilot find them."""
        return self.kind.with_survey(self, survey) if survey else self

    def narrowed_to(self, names: Iterable[str]) -> "Campaign":
        """Return the campaign with only its baseline and these variants."""
        kept = {name: self.variants[name] for name in (self.baseline_name, *names)}
        return self.model_copy(update={"variants": kept})

    def case_list(self) -> list[dict[str, Scalar]]:
        """Return the cases to measure, each as a dict of its keys' values: all, or a shard's share."""
        cases = product(self.cases)
        return (
            parse_shard(self.shard).share_of(cases) if self.shard and not self.kind.finds_own_cases else cases
        )

    def metric_table(self) -> dict[str, Metric]:
        """Return the metrics that are read from a variant's command: none, unless the trials are commands."""
        if not self.kind.runs_commands:
            return {}
        others = self.service_metrics
        return {
            name: each for name, each in (self.metrics or {"wall": Metric()}).items() if name not in others
        }

    def scales(self) -> Mapping[str, Scale]:
        """Return every metric that is judged, the one that is tuned on first."""
        # A start's figure is repeated for each of its blocks, which is no sign of coarse steps.
        return {**self.kind.metrics(self), **dict.fromkeys(self.service_metrics, Metric(resolution=1e-9))}

    def setting(self, variant: str | None, key: str) -> Any:
        """Return a variant's own value of a `Settings` key, or else the campaign's."""
        own = getattr(self.variants[variant], key) if variant else None
        return getattr(self, key) if own is None else own

    def limit(self, phase: str) -> float:
        """Return the most seconds that one attempt at a phase may take."""
        if phase == "evidence" and not self.evidence and self.budget.evidence is None:
            return self.budget.seconds("freeze")  # all there is to do is check the freeze
        return self.budget.seconds(phase.partition("-")[0])

    def reserve(self, phase: str) -> float:
        """Return the seconds at the end of a phase's limit that are kept for cleaning up."""
        return min(self.budget.seconds("reserve"), self.limit(phase) / 2)

    def whole(self) -> dict[str, Any]:
        """Return the campaign as JSON data, with every default written out."""
        budget = {phase: self.limit(phase) for phase in ("pilot", "freeze", "measurement", "evidence")}
        budget |= {"total": self.budget.total, "reserve": self.budget.seconds("reserve")}
        return self.model_dump(mode="json") | {"budget": budget}
