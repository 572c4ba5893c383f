"""Keeping a checkout's build for later runs, for as long as nothing that it came from changes."""

import contextlib
import hashlib
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from benchseal.files import read_json, strict_json, write_atomic, write_json
from benchseal.folders import remove_tree
from benchseal.records import Record
from benchseal.revisions.checkout import Checkout

_NOTE, _IDENTITY = "build.json", "identity.json"
# Any other variable may steer a build. These differ between two terminals, or two jobs, of one person.
_OF_THE_SESSION = re.compile(
    r"(SSH|XDG|DBUS|GPG|TERM|I?TERM\w*|TMUX|VSCODE|WT|KITTY|GNOME|GITHUB|RUNNER|ACTIONS|CI|PREFECT|BENCHSEAL)(_\w*)?"
    r"|_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|DISPLAY|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM|PYTEST_CURRENT_TEST"
)


class Build(Record):
    """What a finished build made, and what it came from."""

    made: dict[str, list[int]]  # every file and folder of the checkout when its build ended
    # The other files that it read or installed, or None if they are not known.
    outside: dict[str, list[int]] | None
    installed: list[str]  # the code that it left outside the checkout
    environment: str
    empty_submodules: list[str]
    tracked: dict[str, str]  # the revision's files, each with its git id
    read: list[str] | None  # those that it opened; None if that is not known
    read_from_user: list[str]  # the files of the user's working tree that it opened
    named: list[str]  # the paths in that tree that its commands spell out
    lfs_pointers: list[str]


def _stamp(path: str, *, outside: bool = False) -> list[int]:
    """Return what shows that a file has changed.

    A folder outside counts by the names in it, as for {here}/*.c.
    """
    try:
        status = os.stat(path, follow_symlinks=outside)
        if stat.S_ISDIR(status.st_mode):
            return [zlib.crc32(ascii(sorted(os.listdir(path))).encode())] if outside else []
    except OSError:
        return [-1]
    return [status.st_size, status.st_mtime_ns, status.st_mode]


def contents(top: Path) -> Iterator[tuple[str, list[int]]]:
    """Yield each file and folder of a checkout, with what shows that it has changed."""
    for parent, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(parent, name) for name in folders + files):
            yield path[len(str(top)) + 1 :], _stamp(path)


def _digest(env: Mapping[str, str]) -> str:
    """Hash the variables that may steer a build."""
    lasting = sorted(pair for pair in env.items() if not _OF_THE_SESSION.fullmatch(pair[0]))
    return hashlib.sha256(ascii(lasting).encode()).hexdigest()


def identity(checkout: Checkout) -> str | None:
    """Return a value that is new with each build of the checkout, or None until one is whole."""
    try:
        return str(read_json(checkout.folder / _IDENTITY)) if checkout.top.is_dir() else None
    except (OSError, ValueError):
        return None


def last_build(checkout: Checkout) -> Build | None:
    """Return the record of the checkout's last build, if there is one."""
    try:
        return Build.model_validate(read_json(checkout.folder / _NOTE))
    except (OSError, ValueError):
        return None


def _save(checkout: Checkout, build: Mapping[str, object]) -> None:
    """Write a build's record. It names every file, so it goes unindented, which is several times as quick."""
    write_atomic(checkout.folder / _NOTE, strict_json(build, indent=None))


def forget(checkout: Checkout) -> None:
    """Mark the checkout as unbuilt."""
    (checkout.folder / _IDENTITY).unlink(missing_ok=True)


def record(
    checkout: Checkout, env: Mapping[str, str], *, outside: Iterable[str] | None, **facts: object
) -> None:
    """Record a finished build. `facts` are the other fields of `Build`.

    `outside` is None if what it read is not known, and it is then never reused.
    """
    build = Build.model_validate(
        facts
        | {
            "outside": None if outside is None else {path: _stamp(path, outside=True) for path in outside},
            "environment": _digest(env),
        }
    )
    _save(checkout, dict(build))
    write_json(checkout.folder / _IDENTITY, os.urandom(8).hex())


@contextlib.contextmanager
def rebuilding(checkout: Checkout) -> Iterator[None]:
    """Update the record round a repeat of the build.

    What that makes anew is still the build, and what trials changed is not.
    """
    build, before = last_build(checkout), dict(contents(checkout.top))
    yield
    if build:
        now = dict(contents(checkout.top))
        made = {
            name: now[name] if before.get(name) == then else then
            for name, then in build.made.items()
            if name in now or name not in before
        }
        _save(checkout, dict(build) | {"made": made})


def restore(checkout: Checkout, env: Mapping[str, str], empty_submodules: list[str]) -> bool:
    """If the build can serve again, clear away what earlier trials left in the checkout, and say so."""
    if (
        (build := last_build(checkout)) is None
        or identity(checkout) is None
        or build.outside is None
        or build.lfs_pointers  # their files may have been fetched since
        or (build.environment, build.empty_submodules) != (_digest(env), empty_submodules)
        or any(_stamp(path, outside=True) != then for path, then in build.outside.items())
    ):
        return False
    now = dict(contents(checkout.top))
    if any(now.get(name) != then for name, then in build.made.items()):
        return False
    for path in (checkout.top / name for name in now if name not in build.made):
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        else:
            with contextlib.suppress(FileNotFoundError):  # its folder went first
                path.unlink()
    return True
