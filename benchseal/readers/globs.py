"""Find the files that a glob matches, without a `stat` for each."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator


def matching_files(root: str, pattern: str) -> Iterator[tuple[str, str]]:
    """Yield the folder and name of each file that matches, or that lies in a folder that does."""
    head, tail = os.path.split(pattern)
    if glob.has_magic(tail):
        for folder in _expand(root, os.path.join(head, os.curdir)):
            yield from _search(os.path.dirname(folder), tail, deep=tail == "**" or not tail.endswith("**"))
        return
    for path in _expand(root, pattern):
        if os.path.isfile(path):
            yield os.path.split(path)
        else:
            yield from _search(path, "*", deep=True)


def _expand(root: str, pattern: str) -> Iterator[str]:
    found = glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=True)
    return (os.path.join(root, each) for each in found)


def _search(folder: str, wildcard: str, *, deep: bool) -> Iterator[tuple[str, str]]:
    fits = re.compile(fnmatch.translate(wildcard), re.IGNORECASE if os.name == "nt" else 0).match
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if fits(entry.name)]
    except OSError:
        return
    for entry in entries:
        try:
            is_file = entry.is_file()
        except OSError:  # a loop of links
            continue
        if is_file:
            yield folder, entry.name
        elif deep:
            yield from _search(entry.path, "*", deep=True)
