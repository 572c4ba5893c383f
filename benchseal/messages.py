"""Messages as data: a code with parameters, which `output.messages.catalogue` puts into words."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, Literal, Self

# Where a message is shown. The last two are Prefect's forms, where a stopped run goes on by Retry in the flow
# run's menu, or by the form that asks for a review.
Surface = Literal["terminal", "form", "retry-menu", "resume-menu", "review-form"]

_JOINED = "joined"


class Message:
    """A key of the catalogue, with a value for each parameter of that entry.

    The key is a code, such as `no-shell`. Where one code has several sentences, a dot and the situation
    follow it, as in `plan-changed.layouts`. A value is text, a number, a path, another message, or None for
    a clause that is left out. `str()` gives the terminal's words.
    """

    def __init__(self, key: str, /, **parameters: object) -> None:
        self.key = key
        self.parameters: dict[str, Any] = {name: _as_json(value) for name, value in parameters.items()}
        self.in_file = False  # whether the run has a campaign file, so that advice names keys and not flags
        self.in_python = False  # whether `benchseal.compare` began the run, so that advice names its keywords

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Read a message from the JSON data that `document` gave."""
        message = cls(document["key"], **document["parameters"])
        message.in_file, message.in_python = bool(document.get("in_file")), bool(document.get("in_python"))
        return message

    def document(self) -> dict[str, Any]:
        """Return the message as JSON data."""
        places = {"in_file": self.in_file, "in_python": self.in_python}
        return {"key": self.key, "parameters": self.parameters} | {key: True for key in places if places[key]}

    @property
    def code(self) -> str:
        """The stable name of what happened. Joined texts have the code of their first message."""
        if self.key == _JOINED:
            messages = (part for part in self.parameters["parts"] if isinstance(part, dict))
            return next((Message.from_document(part).code for part in messages), _JOINED)
        return self.key.partition(".")[0]

    def for_run(self, *, in_file: bool, in_python: bool = False) -> Self:
        """Return a copy that advises a campaign file's keys, Python's keywords, or else flags or fields."""
        return self.from_document(self.document() | {"in_file": in_file, "in_python": in_python})

    def masked(self, mask: Callable[[str], str]) -> Self:
        """Return a copy with `mask` applied to all the text in its parameters."""
        return self.from_document(_masked(self.document(), mask))

    def words(self, surface: Surface = "terminal") -> str:
        """Return the catalogue's sentences for this message, as that surface shows them."""
        # Loaded by name and on first use: every layer makes messages, and most commands word none.
        catalogue = import_module("benchseal.output.messages.catalogue")
        return str(catalogue.word(self.document(), surface))

    def __str__(self) -> str:
        return self.words()

    def __repr__(self) -> str:
        return f"Message({self.key!r}, **{self.parameters!r})"


Text = str | Message  # a sentence that names no setting needs no code


def join(*parts: Text | None) -> Message:
    """Put texts one after another. An f-string would fix the terminal's words for the messages among them."""
    return Message(_JOINED, parts=[part for part in parts if part])


def masked(text: Text, mask: Callable[[str], str]) -> Text:
    """Apply `mask` to a sentence, or to a message's parameters."""
    return text.masked(mask) if isinstance(text, Message) else mask(text)


def source_of(text: Text | None) -> dict[str, Any] | None:
    """Return what is stored beside a text's sentence, so that another surface can word it anew."""
    return text.document() if isinstance(text, Message) else None


def stored_text(sentence: str, source: Mapping[str, Any] | None) -> Text:
    """Return a stored message, or its sentence if it has no source or one that this release cannot word."""
    if source is None:
        return sentence
    try:
        message = Message.from_document(source)
        message.words()
    except (LookupError, TypeError, ValueError):
        return sentence
    return message


def _as_json(value: object) -> object:
    if isinstance(value, Message):
        return value.document()
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):  # a message
        parameters = {name: _masked(each, mask) for name, each in value["parameters"].items()}
        return value | {"parameters": parameters}
    if isinstance(value, list):
        return [_masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value
