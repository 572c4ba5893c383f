"""Copying and checking the records that a reproduction holds of its original, by the original's seal."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchseal.bundle import seal
from benchseal.core.json_values import leaves
from benchseal.core.relocation import MASK, relocated
from benchseal.files import sha256_file
from benchseal.schemas import documents
from benchseal.schemas.documents import SEAL
from benchseal.schemas.stored_run import StoredRun

_RECORDS = [
    f"data/{name}"
    for name in (
        documents.INFO,
        documents.LEDGER,
        documents.CAMPAIGN,
        documents.SOURCES,
        documents.OBSERVED,
        documents.VARIABLES,
        documents.SELECTION,
        documents.FROZEN,
        documents.RESULT,
        f"measurement-a/{documents.STATUS}",
    )
]
# The tables of a campaign whose keys are the user's own names.
_TABLES_BY_NAME = ("variants", "metrics")
_VALUES_BY_NAME = ("env", "vars", "cases", "tune", "body", "limits", "matrix", "where")


def records(folder: Path) -> dict[str, bytes]:
    """Return the records of a verified run, under their names in a reproduction's data/."""
    names = (name for name in (SEAL, seal.MANIFEST, *_RECORDS) if (folder / name).is_file())
    return {f"{documents.ORIGINAL}/{name}": (folder / name).read_bytes() for name in names}


def original_problems(contents: StoredRun) -> Iterator[str]:
    """Name each record that the original did not seal, and each departure from its campaign or plan."""
    origin, folder = contents.info.reproduces, contents.data / documents.ORIGINAL
    if origin is None:
        yield f"{documents.ORIGINAL}/ holds another run's records, though this one reproduces none"
        return
    info = (contents.folder / "bag-info.txt").read_text("utf-8", "replace")
    named = re.findall(rf"^{seal.ORIGINAL}: (\w+)", info, re.MULTILINE)
    if [sha256_file(folder / SEAL)] != named or named != [origin.seal_sha256]:
        yield f"{documents.ORIGINAL}/{SEAL} is not the seal that this run names"
    listed = seal.read_manifest(folder / seal.MANIFEST) | seal.read_manifest(folder / SEAL)
    for name in (seal.MANIFEST, *_RECORDS):
        if (sha256_file(folder / name) if (folder / name).is_file() else None) != listed.get(name):
            yield f"{documents.ORIGINAL}/{name} is not what the original sealed"
    yield from _departures(contents, contents.original, origin)


def _departures(contents: StoredRun, original: StoredRun, origin: documents.Origin) -> Iterator[str]:
    if original.info.run_id != origin.run_id or origin.run_id == contents.info.run_id:
        yield f"{documents.ORIGINAL}/ does not hold another run called {origin.run_id}"
    moved = relocated(original.campaign_document, origin.moves, origin.variables)
    wanted, found = dict(leaves(moved)), dict(leaves(_without_later_keys(contents.campaign_document, moved)))
    for key in sorted(wanted.keys() | found.keys()):
        masked = key in wanted and MASK in str(found.get(key))
        if wanted.get(key) != found.get(key) and not masked and not key.startswith("budget."):
            yield f"the campaign's {key} is not the original's"
    if contents.info.revisions != original.info.revisions:
        yield "the revisions are not the original's"
    if (frozen := contents.frozen) is None or original.frozen is None:
        return
    if contents.selection != contents.moves.document(original.selection):
        yield "the selection is not the original's"
    if frozen.seed == original.frozen.seed:
        yield "the seeds are the original's"
    if not _is_same_rule(frozen, original.frozen):
        yield "the blocks and the stopping rule are not the original's"


def _without_later_keys(table: Any, original: Any) -> Any:
    """Leave out of a reproduction's campaign the keys that the original's release did not have."""
    if isinstance(table, list) and isinstance(original, list) and len(table) == len(original):
        return list(map(_without_later_keys, table, original))
    if not (isinstance(table, dict) and isinstance(original, dict)):
        return table
    kept = {key: each for key, each in table.items() if key in original}
    for key, each in kept.items():
        if key in _TABLES_BY_NAME and isinstance(each, dict):
            kept[key] = {
                name: _without_later_keys(one, original[key].get(name)) for name, one in each.items()
            }
        elif key not in _VALUES_BY_NAME:
            kept[key] = _without_later_keys(each, original[key])
    return kept


def _is_same_rule(frozen: documents.Frozen, original: documents.Frozen) -> bool:
    """Whether the plan is the original's. A machine may lack the time, lockstep or the layouts."""
    ours, theirs = frozen.stopping, original.stopping
    if ours is None or theirs is None:
        return theirs is None
    if any(one and not other for one, other in itertools.zip_longest(ours.lockstep, theirs.lockstep)):
        return False
    if theirs.layouts and theirs.layouts != ours.layouts:
        return True
    alike = dataclasses.replace(ours, seconds=theirs.seconds, lockstep=theirs.lockstep)
    return (frozen.blocks, alike) == (original.blocks, theirs)
