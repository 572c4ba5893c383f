"""Puts back the files that a `FileSwap` set aside. As a script, it waits for its parent's end to do that."""

import contextlib
import json
import os
import shutil
import sys
import time

ASIDE, NEXT = ".benchseal-as-built", ".benchseal-next"
_BUILD_ENDS_SECONDS = 2.0  # a `make` that is being ended deletes the file that it was making


def beside(path: str, suffix: str) -> str:
    """Return the path of a hidden file next to `path`."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}{suffix}")


def link_or_copy(source: str, target: str) -> None:
    """Replace `target` with a hard link to `source`, or with a copy where that fails."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(target)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def spare(journal: str, place: int) -> str:
    """Return the path of a hidden file's spare copy, kept since a build may begin by clearing its folder."""
    return f"{journal}-{place}"


def put_back(path: str, *, hidden: bool) -> None:
    """Put one original back in its place.

    A stand-in has its original's time. Any other file there is the user's new build, and stays.
    """
    aside = beside(path, ASIDE)
    if os.path.exists(aside) and (
        hidden or not os.path.exists(path) or os.stat(path).st_mtime_ns == os.stat(aside).st_mtime_ns
    ):
        os.replace(aside, path)
    for leftover in (aside, beside(path, NEXT)):  # renaming a file onto a link to itself does nothing
        with contextlib.suppress(FileNotFoundError):
            os.unlink(leftover)


def undo(journal: str, *, patient: bool = False) -> None:
    """Put back every file that a journal names. If `patient`, first give a build time to end."""
    try:
        with open(journal, encoding="ascii") as stream:
            note = json.load(stream)
    except FileNotFoundError:
        return
    if patient and note["hidden"]:
        time.sleep(_BUILD_ENDS_SECONDS)
    for place, path in enumerate(note["paths"]):
        copy = spare(journal, place)
        if os.path.exists(copy) and not os.path.exists(beside(path, ASIDE)):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            link_or_copy(copy, beside(path, NEXT))
            os.replace(beside(path, NEXT), beside(path, ASIDE))
        put_back(path, hidden=note["hidden"])
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)
    os.unlink(journal)


if __name__ == "__main__":
    os.write(1, b"ready")
    os.read(0, 1)
    undo(sys.argv[1], patient=True)
