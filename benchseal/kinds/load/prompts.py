"""Where prompts come from: a list of words, or the user's file of JSON Lines."""

import io
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from benchseal.errors import InputError
from benchseal.files import decode_text

# One for each value of a byte. They are common enough to be one token each in the usual vocabularies.
_WORDS = """
time year people way day man thing woman life child world school state family student group country problem
hand part place case week company system program question work government number night point home water room
mother area money story fact month lot right study book eye job word business issue side kind head house
service friend father power hour game line end member law car city community name president team minute idea
kid body information back parent face others level office door health person art war history party result
change morning reason research girl guy moment air teacher force education foot boy age policy process music
market sense nation plan college interest death experience effect use class control care field development
role effort rate heart drug show leader light voice wife police mind price report decision son view town road
arm difference value building action model season society tax director position player record paper space
ground form event matter center couple site project activity star table need court oil situation cost industry
figure street image phone data picture practice piece land product doctor wall patient worker news test movie
north love support technology step baby computer type attention film tree source hair window evidence
population truth song energy period course summer plant letter choice rule daughter south husband floor
campaign material economy hospital church risk fire future bank west sport board subject officer rest goal
second bed order author blood page language nature color store sound movement race series animal factor decade
article river garden stone
"""
WORDS = tuple(_WORDS.split())
_SHAPES_THE_LOAD = re.compile("time|delay|arriv|token|length", re.IGNORECASE)  # as the keys of a trace do
_SHAPE = 'write {"prompt": "…"} or {"messages": [{"role": "user", "content": "…"}]} on each line'


class Prompt(NamedTuple):
    """One line of a prompts file."""

    content: str | list[dict[str, Any]]
    output_tokens: int | None = None
    ignored: frozenset[str] = frozenset()  # its other keys


def read_prompts(path: Path, *, chat: bool) -> list[Prompt]:
    """Read a prompts file.

    A line is a string, or an object with `prompt` or `messages`, and perhaps `output_tokens`.
    """
    try:
        data = path.read_bytes()
        text = decode_text(data)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; paths count from the campaign file"
        ) from None
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path.name} line {number}: it is not UTF-8 text; save it as UTF-8") from None
    found = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            found += [_prompt(line, chat)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path.name} line {number}: {error}") from None
    if not found:
        raise InputError(f"{path.name} is empty; {_SHAPE}")
    return found


def _prompt(line: str, chat: bool) -> Prompt:
    """Parse one line, or raise ValueError with what is wrong."""
    try:
        given = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at column {error.colno}); {_SHAPE}") from None
    given = {"prompt": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or ("prompt" in given) == ("messages" in given):
        raise ValueError(f"it needs either prompt or messages; {_SHAPE}")
    ignored = frozenset(given.keys() - {"prompt", "messages", "output_tokens"})
    for key in filter(_SHAPES_THE_LOAD.search, sorted(ignored)):
        raise ValueError(
            f"benchseal cannot honour {key!r}, so remove it; load.rate sets when requests are sent, and "
            "output_tokens the length of a reply"
        )
    length = given.get("output_tokens")
    length = int(length) if isinstance(length, float) and length.is_integer() else length  # as pandas writes
    if length is not None and (type(length) is not int or length < 1):
        raise ValueError("output_tokens should be a whole number above zero")
    if "prompt" in given:
        if not (isinstance(given["prompt"], str) and given["prompt"].strip()):
            raise ValueError("prompt should be a string, and not empty")
        return Prompt(given["prompt"], length, ignored)
    messages = given["messages"]
    if not chat:
        raise ValueError('messages need api = "openai-chat"')
    if not (
        isinstance(messages, list)
        and messages
        and all(isinstance(each, dict) and "role" in each for each in messages)
        and isinstance(messages[0].get("content"), str | list)
    ):
        raise ValueError(f"messages should be a list of objects with role and content; {_SHAPE}")
    return Prompt(messages, length, ignored)
