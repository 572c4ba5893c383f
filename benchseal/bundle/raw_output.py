"""The commands' raw output in a sealed run, which an export leaves out unless it is asked for.

From schema 3 it lies in `output/`, beside the BagIt payload, so a run is a valid bag with or without it.
`bag-info.txt` has the hash of the folder's list of checksums. That list includes a file of random bytes, so
the hash cannot be used to test a guess at what a command printed.

Schemas 1 and 2 have the logs in the payload. There, the logs are the only files that may be missing.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from benchseal.files import is_regular_file
from benchseal.schemas import documents
from benchseal.schemas.documents import FIRST_SCHEMA_WITH_OUTPUT, OUTPUT

FOLDER = f"{OUTPUT}/"
CHECKSUMS = f"{FOLDER}sha256sums.txt"
SALT = f"{FOLDER}salt.txt"
LABEL = "Benchseal-Output-Sha256"
_LOG_IN_PAYLOAD = re.compile(r"data/(attempts/)?(pilot|freeze|measurement-[ab])(-\d+)?/[^/]+\.std(out|err)")


def sealed_digest(folder: Path) -> str | None:
    """Return the hash that a run's seal gives for CHECKSUMS, or None if it sealed no output."""
    info = folder / "bag-info.txt"
    found = is_regular_file(info) and re.search(
        rf"^{LABEL}: (\w+)", info.read_text("utf-8", "replace"), re.MULTILINE
    )
    return found[1] if found else None


def logs_in_payload(folder: Path, names: Iterable[str]) -> list[str]:
    """Pick the commands' logs from the names of a schema-1 or schema-2 run. A later run has none."""
    info = folder / "data" / documents.INFO
    try:
        is_old = is_regular_file(info) and json.loads(info.read_bytes())["schema"] < FIRST_SCHEMA_WITH_OUTPUT
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []
    return [name for name in names if is_old and _LOG_IN_PAYLOAD.fullmatch(name)]


def raw_output_names(folder: Path, names: Iterable[str]) -> set[str]:
    """Pick the raw output from the names of a run's files, whatever its schema."""
    listed = list(names)
    return {*(name for name in listed if name.startswith(FOLDER)), *logs_in_payload(folder, listed)}
