"""Keeping a run on the defaults that it began with, whatever a later release's are."""

from typing import Any, TypeVar

from benchseal.config.fields import Table

T = TypeVar("T", bound=Table)


def with_stored_defaults(written: T, stored: T) -> T:
    """Return `written`, with every single value that it leaves out taken from `stored`."""
    changes = {}
    for name in type(written).model_fields:
        mine, theirs = getattr(written, name), getattr(stored, name)
        if name in written.model_fields_set or isinstance(mine, Table):
            changes[name] = _fill_nested(mine, theirs)
        elif not isinstance(theirs, dict | list | Table):
            changes[name] = theirs
    return written.model_copy(update=changes)


def _fill_nested(mine: Any, theirs: Any) -> Any:
    """Fill in the stored defaults of every table inside a value."""
    if isinstance(mine, Table) and type(theirs) is type(mine):
        return with_stored_defaults(mine, theirs)
    if isinstance(mine, dict) and isinstance(theirs, dict):
        return {key: _fill_nested(value, theirs.get(key)) for key, value in mine.items()}
    if isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
        return list(map(_fill_nested, mine, theirs))
    return mine
