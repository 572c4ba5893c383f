"""One hash of what a run depended on, by which runs with the same inputs know each other."""

import hashlib
import json
from collections.abc import Sequence

from benchseal.records import DamagedError
from benchseal.store import documents
from benchseal.store.contents import Contents
from benchseal.store.manifest import OBSERVED, Manifest

INPUT_FILES = (documents.SOURCES, documents.VARIABLES, documents.CAMPAIGN)
# These say how a run is paid for, judged and described, so changing them makes another try at the same thing.
_NOT_INPUTS = ("budget", "claims", "description", "evidence", "inputs", "measure", "name", "not_secret")


def inputs_digest(files: Sequence[bytes | None]) -> str | None:
    """One hash of the contents of INPUT_FILES. None when the run's inputs are not all known."""
    sources, variables, campaign = files
    if not (sources and variables):
        return None
    try:
        if OBSERVED.encode() not in sources or not (manifest := Manifest.of(json.loads(sources))).observed:
            return hashlib.sha256(sources + variables).hexdigest()  # schema 1
        seen, settings = manifest.observed, json.loads(campaign or b"")["campaign"]
        parts = {
            "files": {name: each for name, each in manifest.files.items() if name != seen.campaign_file},
            "watched": seen.watched,
            "packages": sorted(pair for versions in seen.packages.values() for pair in versions.items()),
            "variables": json.loads(variables),
            "looked_up": {name: each for name, each in seen.variables.items() if each},
            "campaign": {key: each for key, each in settings.items() if key not in _NOT_INPUTS},
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, DamagedError):
        return None
    return None if seen.unobserved else hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def inputs_of(contents: Contents) -> str | None:
    paths = [contents.data / name for name in INPUT_FILES]
    return inputs_digest([path.read_bytes() if path.is_file() else None for path in paths])
