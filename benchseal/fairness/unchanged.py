"""Deciding that a gate's revisions run identical bytes, so that nothing needs to be measured."""

import os

from benchseal.fairness.file_kinds import is_build_product, is_manifest, is_program_file, needs_build
from benchseal.fairness.usage import Pair, Usage, differ, resolved
from benchseal.freeze.traced_code import used_files


def runs_identical_bytes(pair: Pair) -> bool:
    """Whether a complete trace shows both sides using the same bytes, and no other run could differ.

    A script may load any changed source on another input, so a change to one needs a compiled program.
    """
    if len(pair.sides) < 2 or pair.sides[0].trace.unobserved:
        return False
    first, last = pair.sides
    sources = [name for name in pair.changed if is_manifest(name) or is_program_file(pair.any_copy(name))]
    if sources and not all(_is_compiled(side, sources) for side in pair.sides):
        return False
    own, outside = _used(first)
    return (
        (own, outside) == _used(last)
        and not any(differ(pair.copies(name)) for name in own)
        and not any(_lists_a_change(pair, side) for side in pair.sides)
    )


def _is_compiled(side: Usage, sources: list[str]) -> bool:
    """Whether a side built its program, and no script that it ran could load one of these sources."""
    built = {
        name for name in side.own_code - side.build.tracked.keys() if is_build_product(side.path_of(name))
    }
    has_scripts = side.runs_python or side.own_code != built
    was_run = any(side.path_of(name) in side.ran for name in built)
    return was_run and (not has_scripts or all(map(needs_build, sources)))


def _used(side: Usage) -> tuple[set[str], set[str]]:
    """Return the names of the checkout's files that its commands and hooks used, and the other files' paths.

    What they wrote elsewhere follows from those, and often has a random name.
    """
    paths: set[str] = set()
    for (variant, _), seen in side.trace.files.items():
        if variant == side.variant:
            opened = used_files(side.trace, seen)
            paths |= resolved(opened) | {path for path in opened if side.name_of(path)}
    return side.names_of(paths), {path for path in paths - side.written if not side.name_of(path)}


def _lists_a_change(pair: Pair, side: Usage) -> bool:
    """Whether a side listed a folder that holds a changed file, whose name or size it may have used.

    Python lists the folders on its path and those of its packages, only to find modules.
    """
    listed = set(map(os.path.realpath, side.timed.listed | side.hooks.listed))
    if side.runs_python:
        listed -= {*map(os.path.realpath, side.checkout.import_roots()), *map(os.path.dirname, side.imported)}
    return any(os.path.dirname(side.path_of(name)) in listed for name in pair.changed)
