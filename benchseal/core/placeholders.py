"""The `{name}` placeholders of a stored campaign, in the syntax of the release that `verify` must match.

Campaign files have their own copy of this syntax, which may grow. This one never changes.
"""

import re
from collections.abc import Mapping
from typing import Any

from benchseal.core.study import as_text

_BODY = r"""(?:selected\.[^{}"':]+|[^\W\d][\w-]*)"""
_PLACEHOLDER = re.compile(rf"\{{\{{({_BODY})\}}\}}|(?<![$%])\{{({_BODY})\}}")
_AWK_STATEMENTS = ("print", "next", "exit")


def expand(template: object, values: Mapping[str, object], selection: Any = None) -> str:
    """Fill in the placeholders that have a value. `{selected.…}` looks into the pilot's `selection`."""

    def replace(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"{{{escaped}}}"
        if name in values:
            return as_text(values[name])
        if name.startswith("selected.") and selection is not None:
            return as_text(_select(selection, name.removeprefix("selected.")))
        return match[0]

    return _PLACEHOLDER.sub(replace, as_text(template))


def names_in(text: str) -> set[str]:
    """Return the names of a text's placeholders."""
    return {name for _, name in _PLACEHOLDER.findall(text) if name and name not in _AWK_STATEMENTS}


def escape(text: str) -> str:
    """Make every placeholder literal."""
    return _PLACEHOLDER.sub(lambda match: f"{{{match[0]}}}", text)


def _select(node: Any, path: str) -> object:
    """Return the value at a dotted path. Keys may hold dots themselves, as the case `0.5` does."""
    while path:
        members = dict(enumerate(node) if isinstance(node, list) else node.items())
        keys = (key for key in members if path == str(key) or path.startswith(f"{key}."))
        key = max(keys, key=lambda each: len(str(each)))
        node, path = members[key], path[len(str(key)) + 1 :]
    return node
