"""The campaign keys of a load: `[load]`, and each variant's server."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from benchseal.config.fields import Seconds, Table, Text, either
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign


Figure = Annotated[int | float | Text, either('a number, or a placeholder such as "{rate}"')]


class Load(Table):
    """The `[load]` table: the requests that benchseal itself sends to each variant's server."""

    api: Literal["openai-chat", "openai-completions"] = "openai-chat"
    model: Text | None = None
    api_key_env: Text | None = None
    rate: Figure | None = None
    concurrency: Figure | None = None
    requests: Figure = 32
    input_tokens: Figure | None = None
    prompts: Text | None = None
    output_tokens: Figure = 64
    shared_prefix: Annotated[bool | int | Text, either("a number of tokens, or true")] = False
    ignore_eos: bool = True
    body: dict[Text, Any] = {}
    limits: dict[Text, Figure] = {}
    attainment: Annotated[float, Field(ge=0.5, lt=1)] | None = None
    stall: Seconds = 60
    max_lag: Seconds = 0.01
    store_text: bool = False

    @property
    def seeks_capacity(self) -> bool:
        """Whether the rate is to be found."""
        return self.rate == "max"


class ServerKeys(Table):
    """The keys that say where a variant's requests go."""

    url: Text | None = None
    model: Text | None = None
    api_key_env: Text | None = None


def load_table(campaign: "Campaign") -> Load:
    """Return the `[load]` table of a campaign that has one."""
    load = campaign.table(Load)
    assert load is not None
    return load


KEYS = KindKeys(
    tables={"load": Load, "answers": Answers},
    variant=ServerKeys,
    selects=lambda campaign: campaign.table(Load) is not None,
    messages="benchseal.kinds.load.catalogue:MESSAGES",
)
