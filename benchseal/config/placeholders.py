"""`{name}` placeholders. Other braces, as in `${VAR}`, `{print $1}` and JSON, are left alone."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchseal.errors import OperationError, suggest
from benchseal.text import scalar

NAME = r"[^\W\d][\w-]*"
RESERVED = ("out", "seed", "phase", "replicate", "selected", "snapshot", "port", "blocks")
_BODY = rf"""(?:selected\.[^{{}}"':]+|{NAME})"""
PLACEHOLDER = re.compile(rf"\{{\{{({_BODY})\}}\}}|(?<![$%])\{{({_BODY})\}}")
_AWK_STATEMENTS = ("print", "next", "exit")


@dataclass(frozen=True)
class Scope:
    """The values that placeholders stand for. They are inserted once and never expanded again."""

    values: Mapping[str, object]
    selection: Any = None  # what `{selected.…}` looks into; None until the pilot has chosen

    def plus(self, values: Mapping[str, object]) -> "Scope":
        """Return a scope with these values too."""
        return Scope({**self.values, **values}, self.selection)

    def lookup(self, match: re.Match[str]) -> str | None:
        """Return a placeholder's text, or None when it has no value yet."""
        escaped, name = match.groups()
        if escaped:
            return f"{{{escaped}}}"
        if name in self.values:
            return scalar(self.values[name])
        if name.startswith("selected.") and self.selection is not None:
            return scalar(select(self.selection, name.removeprefix("selected.")))
        return None

    def expand(self, template: object) -> str:
        """Fill in a template's placeholders. Those that have no value stay as they are."""

        def replace(match: re.Match[str]) -> str:
            value = self.lookup(match)
            return match[0] if value is None else value

        return PLACEHOLDER.sub(replace, scalar(template))

    def resolves(self, template: object) -> bool:
        """Whether every placeholder in the template has a value."""
        return all(name in self.values for name in names_in(template))


def names_in(template: object) -> Iterator[str]:
    """Yield the names of the placeholders in a string or a list of words."""
    for text in template if isinstance(template, list) else [template]:
        if isinstance(text, str):
            yield from (name for _, name in PLACEHOLDER.findall(text) if name and name not in _AWK_STATEMENTS)


def escape_unknown(text: str, known: set[str]) -> str:
    """Make every placeholder but the known ones literal."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if match[2] in known else f"{{{match[0]}}}"

    return PLACEHOLDER.sub(escape, text)


def select(selection: Any, path: str) -> object:
    """Return the value at a dotted path in the selection.

    Keys may hold dots themselves, as the case `0.5` does.
    """
    node, rest = selection, path
    while rest:
        members = dict(enumerate(node)) if isinstance(node, list) else node if isinstance(node, dict) else {}
        keys = [key for key in members if rest == str(key) or rest.startswith(f"{key}.")]
        if not keys:
            advice = suggest(rest.partition(".")[0], map(str, members))
            raise OperationError(f"{{selected.{path}}} is not in the pilot's selection: {advice}")
        key = max(keys, key=lambda key: len(str(key)))
        node, rest = members[key], rest[len(str(key)) + 1 :]
    if not isinstance(node, bool | int | float | str):
        raise OperationError(
            f"{{selected.{path}}} is not a single value in the pilot's selection. Name a key in it."
        )
    return node
