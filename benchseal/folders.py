"""Making and removing folders, and copying files, so that nothing private becomes readable."""

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

from benchseal.errors import OperationError
from benchseal.files import work_folder

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_WORK_SUBFOLDER = re.compile(
    r"bundles|checkouts|environments|interrupted|reproductions|sent|sources|withheld|s3-[0-9a-f]{12}"
)


def make_private(folder: Path, *, share_with_group: bool = False) -> None:
    """Create a folder and its missing parents for their owner alone. Existing ones keep their modes.

    With `share_with_group`, one under a setgid folder also gets the group's access that the umask allows.
    """
    if folder.is_dir():
        return
    if folder.parent != folder:
        make_private(folder.parent, share_with_group=share_with_group)
    is_shared = share_with_group and folder.parent.stat().st_mode & stat.S_ISGID
    folder.mkdir(mode=0o770 if is_shared else 0o700, exist_ok=True)


def work_subfolder(*names: str) -> Path:
    """Return a private, writable folder inside the work folder, creating both if need be."""
    root = work_folder()
    folder = root.joinpath(*names)
    try:
        _restrict_work_folder(root)
        make_private(folder)
        reason = None if os.access(folder, os.W_OK) else "it is read-only"
    except OSError as error:
        reason = error.strerror
    if reason:
        raise OperationError(
            f"benchseal cannot write in its work folder {root}: {reason}. "
            "Set BENCHSEAL_WORK_DIR to a folder that you can write in."
        )
    return folder


def _restrict_work_folder(root: Path) -> None:
    """Remove other users' access to an existing work folder.

    One that also holds other things, such as /tmp, keeps its mode. Only benchseal's folders in it change.
    """
    if os.name == "nt" or not root.is_dir():
        return
    names = os.listdir(root)
    own = [name for name in names if _WORK_SUBFOLDER.fullmatch(name)]
    for name in own:
        if _restrict_to_owner(root / name) and name == "checkouts":
            for checkout in (root / name).iterdir():
                _restrict_to_owner(checkout)
    is_dedicated = own == names or not os.environ.get("BENCHSEAL_WORK_DIR")
    if is_dedicated and not root.stat().st_mode & stat.S_ISVTX:
        _restrict_to_owner(root)


def _restrict_to_owner(folder: Path) -> bool:
    """Make one of this user's folders private, and return whether that changed it."""
    with contextlib.suppress(OSError):  # it has gone, or its file system has no modes
        status = folder.stat()
        if status.st_uid == os.geteuid() and status.st_mode & _GROUP_AND_OTHERS:
            folder.chmod(stat.S_IMODE(status.st_mode) & ~_GROUP_AND_OTHERS)
            return True
    return False


def create_file(path: Path, mode: int = 0o600) -> Path:
    """Replace `path` with an empty file that has `mode` less the umask, ready to be written."""
    path.unlink(missing_ok=True)
    path.touch(mode, exist_ok=False)
    return path


def mode_for_copy(source: Path, target: Path) -> int:
    """Return a mode for a copy that its owner can change, and that nobody else can read more than `source`.

    A folder that keeps others from `source`, and does not hold `target`, counts as part of its mode.
    """
    status, around_both = source.stat(), set(target.resolve().parents)
    mode = status.st_mode & 0o755 | 0o600
    for folder in set(source.resolve().parents) - around_both:
        access = folder.stat().st_mode
        if not access & stat.S_IXGRP:
            mode &= ~stat.S_IRWXG
        if not access & stat.S_IXOTH:
            mode &= ~stat.S_IRWXO
    if not mode & stat.S_IROTH and target.parent.stat().st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG  # the copy may be another group's
    return mode


def copy_file(source: str | Path, target: str | Path) -> None:
    """Copy a file's content. Its owner can change the copy, and nobody else gains any access."""
    shutil.copyfile(source, create_file(Path(target), mode_for_copy(Path(source), Path(target))))


def restrict_to(path: str | Path, mode: int) -> None:
    """Remove the group's and others' permissions on `path` that `mode` lacks. A symlink is left alone."""
    own = os.lstat(path).st_mode
    if not stat.S_ISLNK(own) and (excess := own & ~mode & _GROUP_AND_OTHERS):
        os.chmod(path, stat.S_IMODE(own) & ~excess)


def remove_tree(folder: Path) -> None:
    """Delete a folder if it exists, including what a build made read-only, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        if not folder.is_symlink():
            folder.chmod(stat.S_IRWXU)
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in folders + (files if os.name == "nt" else [])):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
