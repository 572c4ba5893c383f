"""The catalogue, which words every message that has a code. Each module here holds one topic's entries.

An entry is a template, or a table of templates by surface. In a template:

- `{name}` is a parameter. After a colon it takes Python's formats, `duration`, `size`, `number`, `percent`,
  or `count` and a noun: `{runs:count run}` gives "3 runs".
- `{@key}` is another entry, filled from the same parameters. That is how a message names a setting.

A table has `terminal`, and wherever the words differ `file` (the run has a campaign file), `python` (it is
of `benchseal.compare`), `form` (Prefect), `retry-menu`, `resume-menu` and `review-form`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pkgutil import resolve_name
from string import Formatter
from typing import Any

from benchseal.messages import Surface
from benchseal.output.messages.catalogue import (
    errors,
    freeze,
    history,
    machine,
    phases,
    revisions,
    settings,
    tools,
    verdicts,
)
from benchseal.text import count, duration, number, size

Entry = str | Mapping[str, str]

TOPICS = (errors, freeze, history, machine, phases, revisions, settings, tools, verdicts)
_FORMATS: dict[str, Callable[[float], str]] = {
    "duration": duration,
    "size": size,
    "number": number,
    "percent": lambda share: f"{number(100 * share, 2)}%",
}


def word(message: Mapping[str, Any], surface: Surface) -> str:
    """Return the words of a message, given as its document, for a surface."""
    return _word(message, [surface] if surface == "terminal" else [surface, "form", "terminal"])


def kind_entries() -> list[Mapping[str, Entry]]:
    """Return the entries that the kinds of trial keep in their own packages."""
    from benchseal.kinds.registry import all_keys

    return [resolve_name(keys.messages) for keys in all_keys().values() if keys.messages]


def find_entry(key: str) -> Entry:
    """Return the entry under a key, or raise KeyError."""
    if key in _common_entries():
        return _common_entries()[key]
    for entries in kind_entries():
        if key in entries:
            return entries[key]
    raise KeyError(key)


@cache
def _common_entries() -> dict[str, Entry]:
    return {key: entry for topic in TOPICS for key, entry in topic.MESSAGES.items()}


def _word(message: Mapping[str, Any], surfaces: Sequence[str]) -> str:
    """Fill in the entry's template for the first of `surfaces` that it has one for."""
    if message.get("in_file"):
        surfaces = ["file", *surfaces]
    if message.get("in_python"):
        surfaces = ["python", *surfaces]
    entry, parameters = find_entry(message["key"]), message["parameters"]
    template = entry if isinstance(entry, str) else next(entry[each] for each in surfaces if each in entry)
    pieces = []
    for literal, name, spec, conversion in Formatter().parse(template):
        pieces.append(literal)
        if name and name.startswith("@"):
            pieces.append(_word({"key": name[1:], "parameters": parameters}, surfaces))
        elif name:
            value = repr(parameters[name]) if conversion == "r" else parameters[name]
            pieces.append(_format(value, spec or "", surfaces))
    return "".join(pieces)


def _format(value: Any, spec: str, surfaces: Sequence[str]) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return _word(value, surfaces)
    if isinstance(value, list):
        return "".join(_format(part, spec, surfaces) for part in value)
    name, _, noun = spec.partition(" ")
    if name == "count":
        return count(value, noun)
    return _FORMATS[spec](value) if spec in _FORMATS else format(value, spec)
