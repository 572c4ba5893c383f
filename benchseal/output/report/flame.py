"""A differential flame graph: callers above callees, and colour only where a change is more than noise."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby

from markupsafe import Markup

from benchseal.core.profile_changes import Stacks
from benchseal.output.messages.explanations import signed
from benchseal.output.report.markup import pixels, plot, short, text
from benchseal.readers.folded_stacks import Stack
from benchseal.text import duration

_ROW, _STRIP, _FONT, _PADDING = 23, 4, 11.5, 3  # pixels
_WIDTHS = {"narrow": 320, "middle": 680, "wide": 930}  # the least that the graph has, by the page's width
_NARROWEST, _NARROWEST_CHANGE = 0.01, 0.002  # of the graph
_OUTER_FRAMES, _INNER_FRAMES = 6, 11
_STARTUP_FRAMES = 3
_MOST_FRAMES = 500


@dataclass
class _Frame:
    """A function at one place in the call tree, with its time before and after."""

    before: float = 0  # seconds, with its callees
    after: float = 0
    own_change: float = 0  # without them
    width: float = 0  # each stack counts with the longer of its two times, so that what vanished shows too
    has_change: bool = False  # it, or a callee, is coloured
    callees: dict[str, "_Frame"] = field(default_factory=dict)


def _shortened(stack: Stack) -> Stack:
    """Collapse recursion into one frame, and drop the middle of a deep stack.

    The C library's frames above `main` go too. Unwinding does not always reach them, and `main` would split.
    """
    if "main" in stack[: _STARTUP_FRAMES + 1]:
        stack = stack[stack.index("main") :]
    frames = tuple(name for name, _ in groupby(stack))
    if len(frames) <= _OUTER_FRAMES + _INNER_FRAMES + 1:
        return frames
    return (*frames[:_OUTER_FRAMES], "…", *frames[-_INNER_FRAMES:])


def _tree(baseline: Stacks, variant: Stacks, changes: Mapping[str, float]) -> _Frame:
    """Merge both sides' stacks into one call tree."""
    pairs: dict[Stack, list[float]] = {}
    for side, stacks in enumerate((baseline, variant)):
        for stack, seconds in stacks.items():
            pairs.setdefault(_shortened(stack), [0, 0])[side] += seconds
    root = _Frame()
    for stack, (before, after) in pairs.items():
        path = [root]
        for name in stack:
            path.append(path[-1].callees.setdefault(name, _Frame()))
        for frame in path:
            frame.before += before
            frame.after += after
            frame.width += max(before, after)
            frame.has_change |= stack[-1] in changes
        path[-1].own_change += after - before
    return root


def _placed(
    name: str, frame: _Frame, left: float, depth: int, whole: float
) -> Iterator[tuple[str, _Frame, float, int]]:
    """Yield each frame that is wide enough to draw, with its left edge and depth."""
    yield name, frame, left, depth
    for callee, inner in sorted(frame.callees.items(), key=lambda pair: (-pair[1].width, pair[0])):
        if inner.width >= whole * (_NARROWEST_CHANGE if inner.has_change else _NARROWEST):
            yield from _placed(callee, inner, left, depth + 1, whole)
            left += inner.width


def _fitted(name: str, room: float) -> str:
    """Shorten a name to fit. Its file goes first, then its class or namespace, then its last letters."""
    bare = name.rpartition(" (")[0] or name
    last = found[0] if (found := re.search(r"(?<=[.:])\w+$", bare)) and "[" not in bare else bare
    cut = (f"{last[:length]}…" for length in range(min(len(last), int(room / 4)), 2, -1))
    return next((each for each in chain((name, bare, last), cut) if pixels(each, _FONT) <= room), "")


def flame_graph(baseline: Stacks, variant: Stacks, changes: Mapping[str, float], description: str) -> Markup:
    """Draw the flame graph.

    `changes` has the functions whose own time changed by more than noise, with the seconds.
    """
    root = _tree(baseline, variant, changes)
    if not root.width:
        return Markup()
    whole = root.width
    while len(frames := list(_placed("all", root, 0, 0, whole))) > _MOST_FRAMES:
        whole *= 1.5  # so that more frames count as too narrow
    marks = []
    for name, frame, left, depth in frames:
        share, top = frame.width / root.width, depth * _ROW
        x, width = f"{100 * left / root.width:.3f}%", f"{100 * share:.3f}%"
        changed = depth and changes.get(name, 0) * frame.own_change > 0
        style = ("more" if frame.own_change > 0 else "less") if changed else "same"
        about = f"{short(name, 200)}: {duration(frame.before)} before, {duration(frame.after)} after"
        about += f"; its own time here {signed(frame.own_change)}" if changed else ""
        marks.append(
            f'<g class="{style}"><title>{text(about)}</title>'
            f'<rect x="{x}" y="{top}" width="{width}" height="{_ROW - 1}"/>'
        )
        if changed:
            part = f"{100 * abs(frame.own_change) / root.width:.3f}%"
            marks.append(
                f'<rect class="part" x="{x}" y="{top + _ROW - 1 - _STRIP}" width="{part}" height="{_STRIP}"/>'
            )
        labels = {size: _fitted(name[:200], share * room - 2 * _PADDING) for size, room in _WIDTHS.items()}
        for words in filter(None, dict.fromkeys(labels.values())):
            sizes = " ".join(size for size, each in labels.items() if each == words)
            marks.append(f'<text class="{sizes}" x="{x}" dx="{_PADDING}" y="{top + 14}">{text(words)}</text>')
        marks.append("</g>")
    return plot("".join(marks), (1 + max(depth for *_, depth in frames)) * _ROW, description)
