"""The `input` check on revisions: did both read the same data?"""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from benchseal.core.fairness import Finding
from benchseal.fairness.file_kinds import in_data_folder, is_manifest, is_program_file, is_timing_code
from benchseal.fairness.usage import Pair, Usage, differ
from benchseal.process.executables import head
from benchseal.revisions.tracked_files import lfs_pointers
from benchseal.text import some

_TABLE = re.compile(r"\.([ct]sv|txt|jsonl|ndjson|dat)$")
_SNIFFED_BYTES = 4096


def check_inputs(pair: Pair, *, runs_commands: bool) -> Finding:
    """Return whether the two sides of a comparison took the same data and benchmark from their checkouts.

    Only a command's benchmark is compared here. A pytest suite's are compared one by one, by its workers.
    """
    for side in pair.sides:
        if pointers := side.build.lfs_pointers or lfs_pointers(side.checkout.top, _read(side)):
            details = {"who": side.variant, "file": some(pointers)}
            return Finding("input", pair.variant, "failed", "lfs-pointer", details=dict(details))
    if len(pair.sides) < 2:
        return Finding("input", pair.variant, "unchecked", "no-revisions")
    data = {name for side in pair.sides for name in _differing(pair, side)}
    scripts = {name for side in pair.sides if runs_commands for name in _changed_benchmarks(pair, side)}
    if names := sorted(data or scripts):
        folder = pair.sides[0].checkout.revision.folder
        first = os.path.relpath(names[0], folder or ".")
        details = {"file": some(names), "from_here": first}
        code = "data-differs" if data else "script-differs"
        return Finding("input", pair.variant, "failed", code, details=dict(details))
    if why := pair.why_unobserved:
        return Finding("input", pair.variant, "unchecked", "not-observed", details={"why": why})
    return Finding("input", pair.variant, "passed", "same-data")


def _read(side: Usage) -> set[str]:
    """Return the names of the checkout's files that the trials and their hooks read."""
    return side.own | side.names_of(side.used_by_hooks)


def _differing(pair: Pair, side: Usage) -> Iterator[str]:
    """Yield the data files that one side read, and that the other side has otherwise or not at all."""
    outputs = side.names_of(side.written)
    for name in (_read(side) & pair.changed) - outputs:
        if _is_data(name, side):
            yield name
    for name in side.names_of(side.timed.read | side.hooks.read):
        is_linked = any(name == link or name.startswith(link + "/") for link in pair.changed_links)
        if is_linked and differ(pair.copies(name)) and _is_data(name, side):
            yield name
    for name in side.own - side.build.tracked.keys() - side.names_of(side.timed.written):
        if _is_generated_input(name, pair, side) and differ(pair.copies(name)):
            yield name


def _changed_benchmarks(pair: Pair, side: Usage) -> Iterator[str]:
    """Yield the changed sources of a benchmark that a command names: its own, and the scripts in its folder.

    A benchmark that uses no other code of the checkout is itself what is compared.
    """
    code = {name for name in side.read & side.build.tracked.keys() if is_program_file(side.path_of(name))}
    if all(is_timing_code(name) or is_manifest(name) for name in code):
        return
    for entry in map(PurePosixPath, filter(is_timing_code, side.own_code & side.names_of(side.named))):
        is_built, folder = str(entry) not in side.build.tracked, str(entry.parent)
        for name in filter(is_timing_code, code & pair.changed):
            is_source = is_built and PurePosixPath(name).stem == entry.stem
            is_helper = name in side.own and is_timing_code(folder) and name.startswith(folder + "/")
            if name == str(entry) or is_source or is_helper:
                yield name


def _is_data(name: str, side: Usage) -> bool:
    """Whether a file is data: no manifest, and no code unless it is a fixture that was only read."""
    path = side.path_of(name)
    if is_manifest(name) and not in_data_folder(name):
        return False
    if not is_program_file(path):
        return True
    return in_data_folder(name) and path not in side.ran and path not in side.imported


def _is_generated_input(name: str, pair: Pair, side: Usage) -> bool:
    """Whether an untracked file is text that a build, or a hook with changed code, made for the trials.

    Other files that they make, such as an index, hold times and paths, or are in the program's own format.
    """
    path = side.path_of(name)
    by_changed_hook = not pair.changed.isdisjoint(side.names_of(side.used_by_hooks))
    if not (by_changed_hook if path in side.written else name in side.build.made):
        return False
    start = head(path, _SNIFFED_BYTES)
    is_plain_text = b"\0" not in start and os.fsencode(side.top) not in start
    is_in_both = all(map(os.path.isfile, pair.copies(name)))
    is_installed = "/site-packages/" in path or "/node_modules/" in path
    is_input = path in side.named or (bool(_TABLE.search(name)) and not is_installed)
    return is_input and is_plain_text and is_in_both and _is_data(name, side)
