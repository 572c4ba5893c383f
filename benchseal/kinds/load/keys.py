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
    """Requests that benchseal sends to each variant's OpenAI-compatible server, in place of a `command`.

    `rate`, `concurrency`, `requests`, the token counts, `prompts`, `limits` and `body` may use placeholders.
    """

    api: Literal["openai-chat", "openai-completions"] = "openai-chat"
    """The endpoint. `"openai-completions"` involves no chat template."""
    model: Text | None = None
    """The model's name in each request. Default: none is sent."""
    api_key_env: Text | None = None
    """The name of the environment variable that holds the API key."""
    rate: Figure | None = None
    """Requests a second, at Poisson times. `"max"` measures `capacity`: the highest rate that keeps to
    `limits`."""
    concurrency: Figure | None = None
    """In place of `rate`: keep this many requests under way. Make `requests` several times as large."""
    requests: Figure = 32
    """Requests in one trial."""
    input_tokens: Figure | None = None
    """The length of each prompt, in random common words, at least 8. Most are one token each. Default:
    256."""
    prompts: Text | None = None
    """In place of `input_tokens`: a JSON Lines file. Each line has `prompt` or `messages`, and may have
    `output_tokens`."""
    output_tokens: Figure = 64
    """Sent as `max_tokens`."""
    shared_prefix: Annotated[bool | int | Text, either("a number of tokens, or true")] = False
    """A number of further tokens that open every prompt, to measure a prefix cache. `true` sends a file's
    prompts without the random digits that keep caches from matching them."""
    ignore_eos: bool = True
    """Ask for exactly `output_tokens`. `false` leaves that field out of the request."""
    body: dict[Text, Any] = {}
    """More fields for each request, such as `{ temperature = 0.7 }`. The temperature is otherwise 0."""
    limits: dict[Text, Figure] = {}
    """The seconds of `ttft`, `tpot` or `latency` that a request must keep to, to count for `goodput` and
    `capacity`."""
    attainment: Annotated[float, Field(ge=0.5, lt=1)] | None = None
    """With `rate = "max"`: the share of requests that must keep to `limits`. Default: 0.9."""
    stall: Seconds = 60
    """Seconds without text, the wait for the first token included, after which a request is given up."""
    max_lag: Seconds = 0.01
    """Seconds by which benchseal's own client may fall behind its schedule."""
    store_text: bool = False
    """Keep the prompts and the replies in the run."""

    @property
    def seeks_capacity(self) -> bool:
        """Whether the rate is to be found."""
        return self.rate == "max"


class ServerKeys(Table):
    """The keys that say where a variant's requests go."""

    url: Text | None = None
    """With `[load]`: a server that is already running. `/v1` is added unless the URL has a path. Default: the
    host and port of the service's `ready`."""
    model: Text | None = None
    """Overrides `load.model` for this variant."""
    api_key_env: Text | None = None
    """Overrides `load.api_key_env` for this variant."""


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
