"""Select files by a path and a pattern, and check that they are private enough to evict."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from benchseal.errors import InputError, OperationError

DEFAULT_PATTERN = "*.safetensors"
PRIVATE_FOLDER = "isolated-checkpoints"
STAGING_FOLDER = ".benchseal-staging"  # unfinished copies, and the notes on finished ones

# A Git LFS clone holds every weight a second time under .git, and no loader reads it there.
_SKIPPED = (".git", STAGING_FOLDER)


def walk(folder: Path, leave_out: Collection[Path] = ()) -> Iterator[tuple[str, Path]]:
    """Yield everything but folders under `folder`, as (relative name, path), following links."""

    def visit(current: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        try:
            children = sorted(current.iterdir())
        except PermissionError:
            raise OperationError(
                f"There is no permission to list {current}, so files may be missed. Run as its owner."
            ) from None
        for child in children:
            if not os.path.isdir(child):
                yield prefix + child.name, child
            elif child.name not in _SKIPPED and (real := child.resolve()) not in ancestors:
                yield from visit(child, f"{prefix}{child.name}/", ancestors | {real})

    return visit(folder, "", frozenset([folder.resolve(), *leave_out]))


def select(path: Path, pattern: str) -> dict[str, Path]:
    """Return the named file, or a folder's matching files at any depth. Raise InputError if none match."""
    if not os.path.isdir(path):
        require_regular(path)
        return {path.name: path}
    tail = pattern.removeprefix("**/")
    if not PurePosixPath(tail).parts or "**" in tail or tail.startswith("/"):
        raise InputError(
            f"{pattern!r} is not a usable pattern. It is matched at every depth, against the end of each "
            "file's path: write it like '*.gguf' or 'unet/*.safetensors'."
        )
    everything = dict(walk(path))
    files = {name: file for name, file in everything.items() if PurePosixPath(name).match(tail)}
    if not files:
        kinds = sorted({f"*{file.suffix}" for file in everything.values() if file.suffix})
        holds = f" It holds {', '.join(kinds[:10])}." if kinds else ""
        raise InputError(
            f"No file in {path} matches {pattern!r}.{holds} Give another pattern, or name a file."
        )
    for file in files.values():
        require_regular(file)
    return files


def require_regular(path: Path) -> os.stat_result:
    """Return the status of a regular file, and raise for anything else."""
    try:
        found = path.stat()
    except PermissionError:
        raise OperationError(f"There is no permission to reach {path}. Run as its owner.") from None
    except OSError:
        if os.path.islink(path):
            raise InputError(
                f"{path} is a broken link to {os.readlink(path)}. Finish the download, or remove the link."
            ) from None
        raise InputError(f"{path} does not exist. Check the path.") from None
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path} is not a regular file, so it has no pages to cache. Leave it out.")
    return found


def private_root(task_root: Path) -> Path:
    """Return the folder under `task_root` that holds private copies. It must not be a link."""
    root = Path(os.path.realpath(task_root)) / PRIVATE_FOLDER
    if root.is_symlink():
        raise InputError(
            f"{root} is a symbolic link, so the files behind it may be someone else's. "
            "Remove the link, or put the task root on the disk that you want."
        )
    return root


def privacy_problems(snapshot: Path, files: Collection[Path], root: Path) -> list[str]:
    """Return the reasons why evicting `files` could touch pages that something outside `root` uses."""
    place = snapshot.resolve()
    if not place.is_relative_to(root) and not snapshot.parent.resolve().is_relative_to(root):
        return [f"{snapshot} is not under {root}"]
    problems = []
    for file in files:
        real = file.resolve()
        if not real.is_relative_to(root):
            problems.append(f"{file} leads through a symbolic link to {real}, outside {root}")
        elif real.is_relative_to(root / STAGING_FOLDER):
            problems.append(f"{file} belongs to an unfinished copy")
        elif (links := real.stat().st_nlink) > 1:
            problems.append(f"{file} is a hard link: {links} names share its pages")
    return problems
