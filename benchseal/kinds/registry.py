"""The table of kinds. Every campaign needs each kind's keys; the rest of a kind loads when it is used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from benchseal.config.fields import Table

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign
    from benchseal.kinds.base import Kind

# A row is a name, where its `KindKeys` is, and where its `Kind` is. The first that selects a campaign has it.
KINDS = [
    ("harness", "benchseal.kinds.harness.keys:KEYS", "benchseal.kinds.harness.kind:HarnessKind"),
    ("load", "benchseal.kinds.load.keys:KEYS", "benchseal.kinds.load.kind:LoadKind"),
    ("functions", "benchseal.kinds.functions.keys:KEYS", "benchseal.kinds.functions.kind:FunctionKind"),
    ("suite", "benchseal.kinds.suites.keys:KEYS", "benchseal.kinds.suites.kind:SuiteKind"),
    ("commands", "benchseal.kinds.commands.keys:KEYS", "benchseal.kinds.commands.kind:CommandKind"),
]


@dataclass(frozen=True)
class KindKeys:
    """The keys that a kind adds to the campaign file.

    `Campaign` is built from these, so their module may import `config.fields` and `config.tables`, but not
    `config.campaign`.
    """

    selects: "Callable[[Campaign], bool]"  # whether a campaign is of this kind
    tables: Mapping[str, type[Table]] = field(default_factory=dict)  # optional top-level tables, by key
    variant: type[Table] | None = None  # keys of each variant, all of which default to None
    messages: str | None = None  # where its own entries of the message catalogue are, as "module:NAME"


@cache
def all_keys() -> dict[str, KindKeys]:
    """Return each kind's keys under its name, in the table's order."""
    return {name: resolve_name(keys) for name, keys, _ in KINDS}


@cache
def load_kind(name: str) -> "Kind":
    """Import the named kind, and return its one instance."""
    kind: type[Kind] = resolve_name(next(place for each, _, place in KINDS if each == name))
    return kind(name, all_keys()[name])
