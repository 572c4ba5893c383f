"""Folded stacks: a line for each call stack, with its frames outermost first, then its weight."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from benchseal.files import open_text
from benchseal.text import plain

Stack = tuple[str, ...]

_WEIGHT = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")
_MOST_STACKS = 2000  # of one profile. The lighter ones keep only their last frame
_MOST_FRAMES = 128
_LONGEST_FRAME = 400


class UnreadableProfileError(Exception):
    """Why a profile is missing or cannot be trusted."""


def sanitize_stacks(stacks: Mapping[Stack, int], mask: Callable[[str], str]) -> Counter[Stack]:
    """Prepare stacks for storing: bound their size, mask secrets, and keep each frame on one line."""
    frames = {
        frame: _shortened(" ".join(plain(mask(frame)).replace(";", ",").split())) or "[unknown]"
        for frame in {frame for stack in stacks for frame in stack}
    }
    kept: Counter[Stack] = Counter()
    for place, (stack, weight) in enumerate(Counter(stacks).most_common()):
        depth = _MOST_FRAMES if place < _MOST_STACKS else 1
        shown = tuple(frames[frame] for frame in stack[-depth:])
        if len(stack) > depth:
            shown = ("…", *shown)
        kept[shown] += weight
    return +kept  # without the stacks that weigh nothing


def _shortened(frame: str) -> str:
    """Cut the middle out of a long name, since a C++ method follows its class's template arguments."""
    half = _LONGEST_FRAME // 2
    return frame if len(frame) <= _LONGEST_FRAME else f"{frame[:half]}…{frame[1 - half :]}"


def format_folded(stacks: Mapping[Stack, int]) -> str:
    """Format stacks as the text of a folded file."""
    return "".join(f"{';'.join(stack)} {weight}\n" for stack, weight in sorted(stacks.items()))


def looks_folded(head: str) -> bool:
    """Whether a file's first lines are folded stacks. A table of names and numbers has no semicolon."""
    lines = [line.rstrip() for line in head.split("\n")]
    whole = [line for line in lines[:-1] or lines if line]
    weighed = all(" " in line and _WEIGHT.fullmatch(line.rpartition(" ")[2]) for line in whole)
    return weighed and any(re.search(r"\S;\S", line) for line in whole)


def read_folded(path: Path) -> dict[Stack, float]:
    """Read a folded file, adding up the weights of equal stacks.

    Raise UnreadableProfileError if it is none.
    """
    stacks: dict[Stack, float] = {}
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            frames, _, weight = line.strip().rpartition(" ")
            if not weight:
                continue
            if not _WEIGHT.fullmatch(weight):
                raise UnreadableProfileError(f"line {number} is not a stack followed by a count")
            stack = tuple((frames.rstrip() or "[unknown]").split(";"))
            stacks[stack] = stacks.get(stack, 0) + float(weight)
    return stacks
