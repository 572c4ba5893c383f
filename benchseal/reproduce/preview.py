"""Listing everything that a reproduction would do, so that the user can agree to it.

Every key of the campaign is shown unless it is known to start, read and contact nothing. So a key that is
added later is shown with no change to this module.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchseal.config.placeholders import Scope
from benchseal.core.json_values import leaves, strings
from benchseal.masking import MASK
from benchseal.output.view import UNLIMITED_SECONDS
from benchseal.reproduce.prepare import PreparedReproduction
from benchseal.schemas.revision import Revision
from benchseal.text import duration, scalar

# Matched against the keys that the model names, never against a name that the author chose.
_HARMLESS_KEYS = {"name", "description", "baseline", "machine", "tune_scope", "budget", "claims"}
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_NAMES_A_VARIABLE = re.compile(r"[._](env|variable)$")
_ADDRESS = re.compile(r"""\b[a-zA-Z][\w+.-]*://[^\s"'<>]+""")
_AFFECTS_CODE_LOADING = re.compile(
    r"(^|\.)env\.((LD|DYLD|GIT|BASH|PYTHON|PERL|RUBY|NODE|JAVA|_JAVA|JDK)\w*|\w*PATH|ENV|IFS|HOME|(?i:\w*_proxy))$"
)


class Section(NamedTuple):
    """A heading of the preview, with its lines."""

    title: str
    lines: list[str]


def escape_untrusted(text: object) -> str:
    """Escape untrusted text so that nothing in it is hidden, moved or dropped.

    Continuation lines are marked, so that they cannot pass for benchseal's own.
    """
    shown = "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in str(text))
    return re.sub(" {20,}", lambda run: f" <{len(run[0])} spaces> ", shown).replace("\n", "\n      | ")


def _settings(campaign: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each setting to show, with variables expanded so that no command is assembled out of sight."""
    scope = Scope({name: value for name, value in campaign["vars"].items() if MASK not in str(value)})
    shown = {key: value for key, value in campaign.items() if key not in _HARMLESS_KEYS}
    shown["measure"] = {
        key: value
        for key, value in shown["measure"].items()
        if key != "stdout" and type(value) not in (int, float)
    }
    shown["variants"] = {
        name if name.isidentifier() else json.dumps(name, ensure_ascii=False): each
        for name, each in shown["variants"].items()
    }
    if isinstance(functions := campaign.get("functions"), dict) and functions.get("pytest") == []:
        yield "functions.pytest", "(pytest runs with no arguments, and loads every conftest.py that it finds)"
    for key, value in leaves(shown):
        if isinstance(value, list):
            yield key, shlex.join(map(scope.expand, value))
        elif value is not False or key.startswith("vars.") or ".env." in f".{key}":
            yield key, scope.expand(value)


def preview_sections(prepared: PreparedReproduction) -> list[Section]:
    """Return the sections of a reproduction's preview."""
    original, notes = prepared.original, [*prepared.notes, f"Its files are in {prepared.root}"]
    return sections_of(
        prepared.campaign, original.revisions, notes, prepared.selection, original.origin.moves
    )


def sections_of(
    campaign: Mapping[str, Any],
    revisions: Mapping[str, Revision],
    notes: Sequence[str],
    selected: Any = None,
    moves: Mapping[str, str] | None = None,
) -> list[Section]:
    """Return the preview of a campaign with its defaults written out, leaving out the empty sections."""
    settings = list(_settings(campaign))
    selection = [(key, scalar(value)) for key, value in leaves(selected)]
    texts = [value for _, value in settings] + strings(selected)
    read = {name for text in texts for name in _VARIABLE.findall(text)}
    read |= {value for key, value in settings if _NAMES_A_VARIABLE.search(key) or value in os.environ}
    budget = campaign["budget"]["total"]
    sections = {
        "Its commands and settings": [f"{key} = {value}" for key, value in settings],
        "The frozen selection, which fills their placeholders": [
            f"{key} = {value}" for key, value in selection
        ],
        "Revisions that it checks out and builds": [
            f"{name}: {each.describe()}" for name, each in revisions.items()
        ],
        "Variables that it sets, and that decide which code is loaded": [
            f"{key} = {value}" for key, value in settings if _AFFECTS_CODE_LOADING.search(key)
        ],
        "Variables of yours that it asks for": [
            f"${name} ({'set' if name in os.environ else 'not set'} here)" for name in sorted(read)
        ],
        "Addresses that it names": sorted({each for text in texts for each in _ADDRESS.findall(text)}),
        "Paths of its author's that were changed": [
            f"{old} is now {new}" for old, new in (moves or {}).items() if old != new
        ],
        "Also": [
            *notes,
            "It was given no time limit"
            if budget == UNLIMITED_SECONDS
            else f"It may take up to {duration(budget)}",
        ],
    }
    return [Section(title, list(map(escape_untrusted, lines))) for title, lines in sections.items() if lines]
