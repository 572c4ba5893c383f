"""Keeping a run on the defaults that it began with, whatever a later release's are."""

from typing import Any, TypeVar

from benchseal.config.model import Table

T = TypeVar("T", bound=Table)


def pinned(written: T, stored: T) -> T:
    """`written`, with every single value that it leaves out taken from `stored`."""
    changes = {}
    for name in type(written).model_fields:
        mine, theirs = getattr(written, name), getattr(stored, name)
        if name in written.model_fields_set or isinstance(mine, Table):
            changes[name] = _within(mine, theirs)
        elif not isinstance(theirs, dict | list | Table):
            changes[name] = theirs
    return written.model_copy(update=changes)


def _within(mine: Any, theirs: Any) -> Any:
    if isinstance(mine, Table) and type(theirs) is type(mine):
        return pinned(mine, theirs)
    if isinstance(mine, dict) and isinstance(theirs, dict):
        return {key: _within(value, theirs.get(key)) for key, value in mine.items()}
    if isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
        return list(map(_within, mine, theirs))
    return mine
