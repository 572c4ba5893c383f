"""Making one trial's prompts and request bodies. They all come from the block's seed, by SHAKE-256."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

from benchseal.core.study import LoadPlan
from benchseal.kinds.load.prompts import WORDS, Prompt

FEWEST_INPUT_TOKENS = 8  # of a byte each, so that no two prompts are ever the same
# The fields that some servers reject, as OpenAI's do, each with the words by which the error is known.
_OPTIONAL_FIELDS = {
    "max_tokens": "'max_completion_tokens' instead",
    "ignore_eos": "ignore_eos",
    "continuous_usage_stats": "continuous_usage_stats",
    "temperature": "temperature",
}


@dataclass(frozen=True, kw_only=True)
class Workload(LoadPlan):
    """A campaign's `[load]` on one case."""

    api: Literal["openai-chat", "openai-completions"] = "openai-chat"
    input_tokens: int | None = None  # or else `prompts`
    prompts: str | None = None
    output_tokens: int
    shared_prefix: int | bool = False
    ignore_eos: bool = True
    body: Mapping[str, Any] = field(default_factory=dict)
    stall: float = 60.0

    def plan(self) -> LoadPlan:
        """Return the part that the freeze holds, which has no prompt and no body."""
        return LoadPlan(**{each.name: getattr(self, each.name) for each in fields(LoadPlan)})

    def with_plan(self, plan: LoadPlan) -> "Workload":
        """Return these prompts and bodies at another plan's rate and number of requests."""
        return replace(self, **{each.name: getattr(plan, each.name) for each in fields(LoadPlan)})

    @property
    def route(self) -> str:
        """The API's path under its base."""
        return "chat/completions" if self.api == "openai-chat" else "completions"


class RequestPrompt(NamedTuple):
    """One request's prompt, and the length of the reply that it asks for."""

    prompt: str | list[dict[str, Any]]  # as it is sent
    output_tokens: int

    @property
    def text(self) -> str:
        """The prompt as one string, to hash or store."""
        return self.prompt if isinstance(self.prompt, str) else json.dumps(self.prompt, ensure_ascii=False)


def _seeded_bytes(key: str, size: int) -> bytes:
    """Return pseudo-random bytes that depend only on the key."""
    return hashlib.shake_256(key.encode()).digest(size)


def _words(key: str, count: int) -> list[str]:
    """Return pseudo-random words that depend only on the key."""
    return [WORDS[byte] for byte in _seeded_bytes(key, count)]


def make_prompts(
    workload: Workload, seed: int, salt: str, listed: Sequence[Prompt] = (), part: object = 0
) -> list[RequestPrompt]:
    """Make a trial's prompts.

    `salt` names the attempt, so that a server which outlives one has not seen the next one's prompts.
    Each `part` of a trial has other words, and the same lengths and lines of a file.
    """
    shared = [] if workload.shared_prefix is True else _words(f"{salt}/shared", workload.shared_prefix)
    order = sorted(range(len(listed)), key=lambda line: _seeded_bytes(f"{seed}/line/{line}", 8))
    found = []
    for place in range(workload.requests):
        key = f"{salt}/{seed}/{part}/{place}"
        if listed:
            given = listed[order[place % len(order)]]
            tag = (
                "" if workload.shared_prefix is True else " ".join([*shared, _seeded_bytes(key, 6).hex(), ""])
            )
            prompt, length = _tagged(given.content, tag), given.output_tokens
        else:
            prompt, length = " ".join(shared + _words(key, workload.input_tokens or 0)), None
        if isinstance(prompt, str) and workload.api == "openai-chat":
            prompt = [{"role": "user", "content": prompt}]
        found.append(RequestPrompt(prompt, length or workload.output_tokens))
    return found


def _tagged(content: str | list[dict[str, Any]], tag: str) -> str | list[dict[str, Any]]:
    """Put a tag in front of a prompt, so that no cache has seen it."""
    if isinstance(content, str):
        return tag + content
    first, *rest = content
    text = first["content"]
    opening = [{"type": "text", "text": tag}] if tag else []
    return [first | {"content": tag + text if isinstance(text, str) else opening + text}, *rest]


def request_body(
    workload: Workload, question: RequestPrompt, model: str | None, refused: Collection[str] = ()
) -> str:
    """Write a request's JSON body, without the optional fields that the server has `refused`.

    Decoding is greedy. vLLM and SGLang count tokens in every chunk if asked, and llama.cpp ignores it.
    """

    def optional(name: str, value: object) -> dict[str, object]:
        return {} if name in refused else {name: value}

    return json.dumps(
        {
            **({"model": model} if model else {}),
            **optional("temperature", 0),
            **(optional("ignore_eos", True) if workload.ignore_eos else {}),
            "stream_options": {"include_usage": True, **optional("continuous_usage_stats", True)},
            **workload.body,
            "stream": True,
            "max_completion_tokens" if "max_tokens" in refused else "max_tokens": question.output_tokens,
            "messages" if workload.api == "openai-chat" else "prompt": question.prompt,
        }
    )


def refused_fields(error: str) -> set[str]:
    """Return the optional fields that a request's error rejects."""
    if not error.startswith(("got HTTP status 400", "got HTTP status 422")):
        return set()
    return {name for name, word in _OPTIONAL_FIELDS.items() if word in error}
