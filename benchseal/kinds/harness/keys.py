"""The campaign keys of a harness: `[harness]` and `[harness.samples]`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from benchseal.config.fields import Seconds, Table, Template, Text, Value
from benchseal.config.tables import Scale
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign


class HarnessSamples(Scale):
    """The `[harness.samples]` table: the files that hold the samples, and what their columns mean."""

    files: Text
    variant: Text = "variant"
    block: Text = "block"
    value: Text = "value"
    case: list[Text] = []
    where: dict[str, Value] = {}


class Harness(Table):
    """The `[harness]` table: the commands that tune and measure."""

    pilot: Template | None = None
    selected: Text = "{out}/selected-configs.json"
    measure: Template
    pilot_timeout: Seconds | None = None
    measure_timeout: Seconds | None = None
    wrong_answer_exit: Annotated[int, Field(ge=1)] | None = None
    samples: HarnessSamples | None = None


def harness_table(campaign: "Campaign") -> Harness:
    """Return the `[harness]` table of a campaign that has one."""
    harness = campaign.table(Harness)
    assert harness is not None
    return harness


KEYS = KindKeys(tables={"harness": Harness}, selects=lambda campaign: campaign.table(Harness) is not None)
