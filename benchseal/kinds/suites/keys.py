"""The campaign keys of a suite: `[suite]`."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PrivateAttr, field_validator

from benchseal.config.fields import Table, Template, Text
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign
    from benchseal.schemas.suite_survey import SuiteSurvey

MOST_BENCHMARKS = 5000
TIME = "time"
Limit = Annotated[float, Field(ge=0, lt=1)]


class Suite(Table):
    """An existing benchmark suite, compared on two revisions.

    It replaces `[cases]` and `[metrics]`, and needs no `[variants]`. `benchseal suite` reads this table from
    the nearest `benchseal.toml`.
    """

    tool: Text | None = None
    """`go`, `google-benchmark`, `criterion`, `vitest` or `pytest`. Needed only where a folder has several."""
    paths: list[Text] = []
    """The suite's folder, or parts of it. Default: the current folder."""
    rev: list[Text] = []
    """The baseline revision, and optionally the one to compare with it. Default: your files against where
    they left the default branch."""
    k: Text | None = None
    """A regular expression. Only benchmarks whose name it is found in are run."""
    skip: Text | None = None
    """A regular expression. Benchmarks whose name it is found in are left out."""
    command: Template | None = None
    """Runs the whole suite with any other tool whose output benchseal reads. `paths`, `k` and `skip` then do
    not apply, and `limits` takes exact names."""
    no_worse_than: Limit = 0.03
    """The fraction by which any benchmark may get worse."""
    limits: dict[Text, Limit] = {}
    """Other limits for single benchmarks, by name. `*` matches anything. The exact name wins, and then the
    longest pattern."""
    _survey: "SuiteSurvey | None" = PrivateAttr(None)

    @field_validator("limits", mode="before")
    @classmethod
    def _join_dotted_names(cls, limits: Any) -> Any:
        """Accept `parser.BenchmarkDecode = 0.1` without quotes, which TOML reads as a table in a table."""
        if not isinstance(limits, dict):
            return limits
        joined: dict[str, Any] = {}
        for name, value in limits.items():
            inner = cls._join_dotted_names(value)
            joined |= (
                {f"{name}.{key}": inner[key] for key in inner} if isinstance(inner, dict) else {name: value}
            )
        return joined

    @property
    def survey(self) -> "SuiteSurvey | None":
        """What the pilot found out about the benchmarks, or None before that."""
        return self._survey

    def with_survey(self, survey: "SuiteSurvey") -> "Suite":
        """Return a copy that has the pilot's survey."""
        copy = self.model_copy()
        copy._survey = survey
        return copy


def suite_table(campaign: "Campaign") -> Suite:
    """Return the `[suite]` table of a campaign that has one."""
    suite = campaign.table(Suite)
    assert suite is not None
    return suite


def other_variant(campaign: "Campaign") -> str:
    """Return the variant that is compared with the baseline."""
    return next(name for name in campaign.variants if name != campaign.baseline_name)


KEYS = KindKeys(
    tables={"suite": Suite},
    selects=lambda campaign: campaign.table(Suite) is not None,
    messages="benchseal.kinds.suites.catalogue:MESSAGES",
)
