"""The campaign keys of a harness: `[harness]` and `[harness.samples]`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from benchseal.config.fields import Seconds, Table, Template, Text, Value
from benchseal.config.tables import Scale
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign


class HarnessSamples(Scale):
    """The files in which a harness writes its samples, and what their fields mean."""

    files: Text
    """A glob under `{out}`. Each file is JSON Lines, a JSON array or CSV."""
    variant: Text = "variant"
    """The field that names a row's variant."""
    block: Text = "block"
    """The field that pairs the variants' rows."""
    value: Text = "value"
    """The field that holds the measured value."""
    case: list[Text] = []
    """The fields that together name a row's case."""
    where: dict[str, Value] = {}
    """Take only the rows with these values, as in `{ kind = "timed" }`."""


class Harness(Table):
    """Your own program, which runs and times all variants.

    It replaces `[variants]`, `[cases]` and `[metrics]`.
    """

    pilot: Template | None = None
    """The command that tunes, if there is one."""
    selected: Text = "{out}/selected-configs.json"
    """The JSON file in which `pilot` must write its choices."""
    measure: Template
    """The command that measures one replicate. If `measure.blocks` is set, it gets `{blocks}` and must take
    that many."""
    pilot_timeout: Seconds | None = None
    """Seconds that `pilot` may take. Default: what the phase has left."""
    measure_timeout: Seconds | None = None
    """Seconds that `measure` may take. Default: what the phase has left."""
    wrong_answer_exit: Annotated[int, Field(ge=1)] | None = None
    """The exit code that means "wrong answer". It fails the `answer` check, even after a retry. Any other
    failure may be retried."""
    samples: HarnessSamples | None = None


def harness_table(campaign: "Campaign") -> Harness:
    """Return the `[harness]` table of a campaign that has one."""
    harness = campaign.table(Harness)
    assert harness is not None
    return harness


KEYS = KindKeys(tables={"harness": Harness}, selects=lambda campaign: campaign.table(Harness) is not None)
