"""Make the private copy that `cold` may evict."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchseal.cache import kernel
from benchseal.cache.report import Progress
from benchseal.cache.selection import (
    DEFAULT_PATTERN,
    STAGING_FOLDER,
    privacy_problems,
    private_root,
    require_regular,
    select,
    walk,
)
from benchseal.errors import InputError, OperationError
from benchseal.files import read_json, write_json
from benchseal.folders import mode_for_copy
from benchseal.text import size

_BUFFER_BYTES = 4 << 20
_SPARE_BYTES = 1 << 20  # for folders and the note

Fingerprints = dict[str, list[int]]


def stage(
    snapshot: Path, task_root: Path, *, pattern: str = DEFAULT_PATTERN, progress: Progress | None = None
) -> Path:
    """Make a private copy of a folder or file, unless a current one exists, and return its absolute path.

    The whole folder is copied, because loaders need the files beside the weights; `pattern` only has to
    match something. So every caller with the same snapshot and task root shares one copy.
    """
    kernel.require_linux()
    snapshot, root = Path(snapshot), private_root(task_root)
    if not privacy_problems(snapshot, select(snapshot, pattern).values(), root):
        return snapshot.absolute()
    is_folder = snapshot.is_dir()
    # A named file keeps its own name: behind a Hugging Face link is a blob with no suffix.
    origin = snapshot.resolve() if is_folder else snapshot.parent.resolve() / snapshot.name
    name = f"{origin.name[:48]}-{hashlib.sha256(os.fsencode(origin)).hexdigest()[:12]}"
    target, staging = root / name, root / STAGING_FOLDER

    def sources() -> dict[str, Path]:
        return dict(walk(origin, leave_out=[root, target])) if is_folder else {origin.name: origin}

    try:
        staging.mkdir(parents=True, exist_ok=True)
        with _locked(staging / f"{name}.lock"):
            note = staging / f"{name}.json"
            if not _is_current(sources(), target, note):
                _rebuild(sources, target, staging / f"{name}.partial", note, progress)
    except OSError as error:
        raise OperationError(
            f"{snapshot} could not be copied into {root}: {error}. No partial copy was left. "
            "Check the permissions and the free space."
        ) from error
    return target if is_folder else target / origin.name


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock  # slow to import, and only staging needs it

    with FileLock(path):
        yield


def _fingerprints(files: Mapping[str, Path]) -> Fingerprints:
    """Return each file's size, inode and times.

    Any write, replacement or new hard link changes ctime, which cannot be set back.
    """
    found = {name: require_regular(path) for name, path in files.items()}
    return {name: [s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns] for name, s in found.items()}


def _is_current(sources: Mapping[str, Path], target: Path, note: Path) -> bool:
    source = _fingerprints(sources)
    try:
        expected = {"source": source, "copy": _fingerprints(dict(walk(target)))}
        return not target.is_symlink() and bool(read_json(note) == expected)
    except (OSError, ValueError, InputError):
        return False


def _rebuild(
    sources: Callable[[], dict[str, Path]], target: Path, partial: Path, note: Path, progress: Progress | None
) -> None:
    files = sources()
    before = _fingerprints(files)
    total = sum(fingerprint[0] for fingerprint in before.values())
    _remove(partial)  # left by a killed process: the lock says that nobody is writing it
    _require_space(total + len(files) * kernel.PAGE_BYTES + _SPARE_BYTES, target)
    try:
        if os.path.lexists(target):
            target.rename(partial)  # first, so that a half-deleted copy never sits under the real name
            _remove(partial)
        done = 0
        for name, path in files.items():
            for length in _copy(path, partial / name):
                done += length
                if progress:
                    progress(done, total)
        if _fingerprints(sources()) != before:
            raise OperationError(
                "The snapshot changed while it was being copied, so the copy was discarded. "
                "Let its download or writer finish, then stage it again."
            )
        write_json(note, {"source": before, "copy": _fingerprints(dict(walk(partial)))})
        partial.rename(target)
    finally:
        _remove(partial)


def _require_space(needed: int, target: Path) -> None:
    free = shutil.disk_usage(target.parent).free
    if target.is_dir() and not target.is_symlink():  # the outdated copy goes before the new one is made
        free += sum(path.lstat().st_size for path in target.rglob("*"))
    if needed > free:
        raise OperationError(
            f"The copy needs {size(needed)}, and {target.parent} has {size(free)} free. Nothing was copied. "
            "Free some space, or choose a task root on a larger disk."
        )


def _copy(source: Path, target: Path) -> Iterator[int]:
    """Copy durably, yielding each piece's length. The bytes are written anew, never cloned or linked."""
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = mode_for_copy(source, target)
    buffer = memoryview(bytearray(_BUFFER_BYTES))
    with (
        source.open("rb", buffering=0) as reader,
        open(target, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as writer,
    ):
        while length := reader.readinto(buffer):
            writer.write(buffer[:length])
            yield length
        writer.flush()
        os.fsync(writer.fileno())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
