"""A campaign's `.accepted.json`: the regressions that were accepted, by a trailer or with a reason."""

import json
from collections.abc import Callable

from benchseal.files import strict_json
from benchseal.history.records import AcceptedStep
from benchseal.records import DamagedError, Versioned, parse
from benchseal.store.folder import Store


class AcceptanceLog(Versioned):
    """The content of the file."""

    accepted: list[AcceptedStep] = []


def _key(group: str) -> str:
    return f"{group}/.accepted.json"


def _decode(store: Store, group: str, data: bytes | None) -> list[AcceptedStep]:
    if data is None:
        return []
    source = store.locate(_key(group))
    try:
        return parse(AcceptanceLog, json.loads(data), source).accepted
    except (ValueError, DamagedError):
        raise DamagedError(
            f"{source} is damaged, so nobody can tell which regressions were accepted. "
            "Restore it, or delete it and accept them again."
        ) from None


def read_accepted(store: Store, group: str) -> list[AcceptedStep]:
    """Return the steps that have been accepted in a campaign."""
    return _decode(store, group, store.read(_key(group)))


def change_accepted(
    store: Store, group: str, change: Callable[[list[AcceptedStep]], list[AcceptedStep]]
) -> None:
    """Replace the list by a function of it, with no other change in between."""

    def update(old: bytes | None) -> bytes:
        return strict_json(AcceptanceLog(accepted=change(_decode(store, group, old))).document()).encode()

    store.update(_key(group), update)
