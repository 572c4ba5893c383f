"""Filling in the values that a run stored masked, from its campaign file or from the user."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchseal.config.loader import load
from benchseal.core.json_values import leaves, strings
from benchseal.core.relocation import Moves
from benchseal.errors import InputError, suggest
from benchseal.masking import MASK
from benchseal.store.reader import RunReader


def read_unmasked(reader: RunReader, root: Path, moves: Mapping[str, str]) -> dict[str, Any]:
    """Read the unmasked values of the frozen campaign file, if it was restored.

    Only that file still has the values that looked secret and were not.
    """
    name = reader.info.campaign_file
    if name and Path(name).name == name and (root / name).is_file():
        with contextlib.suppress(InputError):
            written = load(root / name, look=False).campaign.whole()
            written["vars"] = {
                key: value for key, value in written["vars"].items() if key not in reader.info.overrides
            }
            return dict(Moves(moves, written["variants"]).document(written))
    return {}


def unmask(campaign: Any, stored: Any, written: Any) -> Any:
    """Return `campaign` with the value from `written` wherever `stored` is masked."""
    if isinstance(stored, dict) and isinstance(written, dict):
        return {key: unmask(value, stored.get(key), written.get(key)) for key, value in campaign.items()}
    if isinstance(stored, list) and isinstance(written, list) and len(stored) == len(written):
        return list(map(unmask, campaign, stored, written))
    return written if isinstance(stored, str) and MASK in stored and written is not None else campaign


def problems(
    stored: Mapping[str, Any], written: Mapping[str, Any], given: Mapping[str, str]
) -> Iterator[str]:
    """Yield a problem for each missing secret, and for each `--set` in `given` that is no secret."""
    hidden, known = (
        [name for name, value in stored["vars"].items() if MASK in str(value)],
        dict(leaves(written)),
    )
    for name in sorted(given.keys() - hidden):
        yield f"--set {name}: only a secret can be set, since the rest is frozen; {suggest(name, hidden)}"
    for key, value in leaves(stored):
        if key in known or key == "description" or not any(MASK in each for each in strings(value)):
            continue
        _, is_variable, variable = f".{key}".rpartition(".env.")
        if key.startswith("vars."):
            if (name := key.removeprefix("vars.")) not in given:
                yield f"the value of {name} is a secret, so it was not stored. Pass --set {name}=…"
        elif not is_variable:
            yield f"{key} held a secret, which was not stored. Only the campaign file has it"
        elif variable not in os.environ:
            yield f"{key} is a secret, so it was not stored. Set ${variable} to your own"
