"""Hashing all of a run's inputs together, to find other runs with the same inputs."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from benchseal.records import DamagedError
from benchseal.schemas import documents
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.schemas.stored_run import StoredRun

INPUT_FILES = (documents.SOURCES, documents.VARIABLES, documents.CAMPAIGN, documents.OBSERVED)
# These say how a run is paid for, judged and described, so changing them makes another try at the same thing.
_NOT_INPUTS = (
    "accept",
    "budget",
    "claims",
    "description",
    "evidence",
    "inputs",
    "measure",
    "name",
    "not_secret",
)
# Keys that are newer than the hash, by table. They count only when set, so that a campaign keeps its hash.
_LATER_KEYS = {
    "": ("environment", "rank", "shard", "suite"),
    "answers": ("at_least", "compare", "k"),
    "functions": ("kernelbench", "reset"),
    "load": ("attainment",),
    "metrics": (),
    "metrics.*": ("allocations",),
}


def _without_unset_later_keys(settings: dict[str, Any], table: str = "") -> dict[str, Any]:
    kept = {}
    for key, value in settings.items():
        inner = f"{table}.*" if table else key
        if value and inner in _LATER_KEYS:
            kept[key] = _without_unset_later_keys(value, inner)
        elif value or key not in _LATER_KEYS[table]:
            kept[key] = value
    return kept


def inputs_digest(files: Sequence[bytes | None]) -> str | None:
    """Hash the contents of INPUT_FILES together. Return None when the run's inputs are not all known."""
    sources, variables, campaign, observed = files
    if not (sources and variables):
        return None
    if observed is None:
        return hashlib.sha256(sources + variables).hexdigest()  # schema 1
    try:
        manifest = Manifest.of(json.loads(sources), json.loads(observed))
        seen, settings = manifest.observed or Observed(), json.loads(campaign or b"")["campaign"]
        settings = _without_unset_later_keys(settings)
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


def inputs_of(contents: StoredRun) -> str | None:
    """Return the hash of a run's inputs, or None when they are not all known."""
    paths = [contents.data / name for name in INPUT_FILES]
    return inputs_digest([path.read_bytes() if path.is_file() else None for path in paths])


def frozen_files(contents: StoredRun) -> dict[str, str]:
    """Return the frozen files' hashes, without that of the campaign file, which a comment changes."""
    files = Manifest.read(contents.data).files if (contents.data / documents.SOURCES).is_file() else {}
    return {name: digest for name, digest in files.items() if name != contents.info.campaign_file}


def a_file_differs(files: Mapping[str, str], sources: bytes | None) -> bool:
    """Whether another run's source manifest has another hash for one of these files."""
    try:
        theirs = Manifest.of(json.loads(sources or b""), None).files
    except (ValueError, DamagedError):
        return False
    return any(files[name] != theirs[name] for name in files.keys() & theirs.keys())
