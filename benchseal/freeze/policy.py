"""Deciding from a file's name and place whether it is frozen, only watched, or left alone."""

import itertools
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from benchseal.config.portable_paths import PortablePaths, inside
from benchseal.freeze.python_modules import is_start_up_hook
from benchseal.masking import looks_secret
from benchseal.masking.names import is_credential_file
from benchseal.process.executables import ELF_MAGIC, head

# A change to a frozen file stops the run, and a change to one of the others is only noted. A watched
# file may be an input, or may be some program's state. An incidental one belongs to the machine. A
# private one is frozen, but may be a credential, so its hash stays on this machine.
Treatment = Literal["frozen", "private", "watched", "incidental"]

_CODE = re.compile(
    r"\.(py[cwi]?|so(\.[\d.]+)?|(ba|z)?sh|[cm]?[jt]s|node|wasm|rb|p[lm]|lua|php|[rR]|jl|jar|class|dll|awk"
    r"|sql|c|cc|cpp|cuh?|h|hpp|go|rs|java)$"
)
_WEIGHTS = re.compile(r"\.(safetensors|gguf|onnx|pth?|ckpt)$")
_IN_BOOKS = re.compile(r"(^|/)(\.git|\.hg|\.svn|\.benchseal|__pycache__|[^/]+\.(dist|egg)-info)/")
_BOOKKEEPING = re.compile(r"(^|[/._-])(lock|lck|pid|history)$|-(wal|shm|journal)$|(^|/)pyvenv\.cfg$")
_CREDENTIALS = re.compile(
    r"(^|/)\.(ssh|aws|gnupg|kube|docker|azure)/|(^|/)\.(env(\.\w+)?|netrc|pgpass|npmrc|pypirc)$|\.(pem|key|p12)$"
    r"|(^|/)\.\w+_history$"
)
_CACHE_FOLDER = re.compile(r"(cache[sd]?|torchinductor_[^/]*)/", re.IGNORECASE)
_HIDDEN_CACHE_FOLDER = re.compile(r"(^|/)\.[^/]*(cache|/cache)/", re.IGNORECASE)
_CACHE_FILE = re.compile(r"cache(\.\w+)?$", re.IGNORECASE)
_STATE = re.compile(
    r"(^|[/._-])logs?(/|(\.\d+|\.txt|\.jsonl?)?$)|history\.\w+$|\.(db|sqlite3?|duckdb|[lm]db|tmp)$",
    re.IGNORECASE,
)


def is_weights(path: str) -> bool:
    """Return whether a file's name is that of a model's weights, outside any installed package."""
    return bool(_WEIGHTS.search(path)) and "/site-packages/" not in path


def is_code(path: str) -> bool:
    """Return whether a file is a program, a library or a source, by its name or its first bytes."""
    return bool(_CODE.search(path)) or head(path).startswith((b"#!", ELF_MAGIC))


def is_lock(path: str) -> bool:
    """Return whether a file is named like a lock, or like a database's journal."""
    return bool(_BOOKKEEPING.search(path))


def treatment_of(path: str, places: PortablePaths, named: Collection[str]) -> Treatment | None:
    """Return how the freeze treats a file that a command read, or None if it is not even hashed.

    `named` are the files and folders that commands spell out.
    """
    if places.is_system(path):
        if path not in named:
            return None
        return "watched" if is_code(path) else "private" if _may_be_credential(path) else "frozen"
    name = halves[1] if (halves := places.in_checkout(path)) else places.name(path)
    if (path in named or _is_projects(path, name, places)) and not is_start_up_hook(path):
        is_public = is_code(path) or is_weights(name) or "/site-packages/" in path
        return "frozen" if is_public or not _may_be_credential(name) else "private"
    if _IN_BOOKS.search(name) or (_BOOKKEEPING.search(name) and not is_code(path)):
        return None
    if "/site-packages/" in path:
        return "incidental" if is_start_up_hook(path) else "frozen"
    if is_weights(name):
        return "frozen"
    near = places.is_near(path)
    if is_code(path):
        cached = _HIDDEN_CACHE_FOLDER.search(name) or (not near and _CACHE_FOLDER.search(name))
        return "incidental" if cached else "frozen"
    if _may_be_credential(name):
        return None  # it may be renewed at any time, and a short secret can be guessed from its hash
    if _STATE.search(name):
        return "watched"
    if _CACHE_FOLDER.search(name) or _CACHE_FILE.search(name) or name.startswith(("~/.", "<")):
        return "watched" if _is_named(path, places, named) else "incidental"
    if places.home == places.root and name.startswith("."):
        return "incidental"
    temporary = not near and any(inside(path, folder) for folder in places.temporary)
    return "watched" if temporary and not _is_named(path, places, named) else "frozen"


def _is_projects(path: str, name: str, places: PortablePaths) -> bool:
    """Return whether a file lies in the campaign's folder or a checkout, and no tool keeps it for itself.

    A tool marks its cache with a CACHEDIR.TAG. In a home folder, hidden files are not the project's.
    """
    if not (inside(path, places.root) or places.in_checkout(path)):
        return False
    if (
        _IN_BOOKS.search(name)
        or name.endswith("pyvenv.cfg")
        or (places.home == places.root and name[0] == ".")
    ):
        return False
    folders = itertools.islice(Path(path).parents, name.count("/"))
    return not any((folder / "CACHEDIR.TAG").exists() for folder in folders)


def _may_be_credential(name: str) -> bool:
    """Return whether a file is named like a secret, which could be guessed from its hash."""
    stem = os.path.splitext(os.path.basename(name))[0]
    return bool(_CREDENTIALS.search(name)) or looks_secret(stem) or is_credential_file(name)


def _is_named(path: str, places: PortablePaths, named: Collection[str]) -> bool:
    """Return whether a command spells out the path, or a folder of its own that holds it."""
    while path not in named:
        path = os.path.dirname(path)
        if places.is_common(path) or path == places.root:
            return False
    return True
