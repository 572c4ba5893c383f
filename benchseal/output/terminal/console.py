"""Terminal output. Results go to stdout, everything else to stderr, and users' text stays text."""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchseal.files import strict_json
from benchseal.text import plain

_PIPED_WIDTH = 10_000  # a pipe has no edge to wrap at


TONE_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "plain": ""}
Style = Literal["auto", "basic", "full", "nocolor", "color", "none"]


@dataclass
class ConsoleSettings:
    """How this process prints."""

    style: Style = "auto"
    stdout_is_taken: bool = False  # by a document, so that results go to stderr too
    verbose: bool = False
    drawn: int = 0  # the length of the line of progress that is on screen
    lines_on_stderr: int = 0  # so far; a short result leaves room for them

    def is_live(self) -> bool:
        """Whether progress is one line that is redrawn."""
        return sys.stderr.isatty() if self.style == "auto" else self.style in ("full", "nocolor")


manner = ConsoleSettings()  # of this process


def redraw(text: str) -> None:
    """Replace the line of progress on stderr. Whatever is printed next clears it."""
    if text or manner.drawn:
        with contextlib.suppress(OSError):
            print(f"\r{' ' * manner.drawn}\r{text}", end="", file=sys.stderr, flush=True)
        manner.drawn = cell_len(text)


def console(*, stderr: bool = False, urgent: bool = False) -> Console:
    """Return a console on stdout or stderr. Only an `urgent` one prints under `--style none`."""
    redraw("")
    stream = sys.stderr if stderr or manner.stdout_is_taken else sys.stdout
    return Console(
        file=stream,
        width=None if stream.isatty() else _PIPED_WIDTH,
        force_terminal=None if manner.style == "auto" else manner.style in ("full", "color"),
        quiet=manner.style == "none" and not urgent,
        force_jupyter=False,  # in a notebook, rich would ignore the stream
        markup=False,
        highlight=False,
        emoji=False,
    )


def styled(text: object, style: str = "") -> Text:
    """Return a text with a style, and without its own escape codes."""
    return Text(plain(text), style=style)


def say(text: object = "", style: str = "") -> None:
    """Print one line of a result."""
    console().print(styled(text, style), soft_wrap=True)


def note(text: object, style: str = "") -> None:
    """Print one line of progress, or a warning."""
    manner.lines_on_stderr += 1
    console(stderr=True).print(styled(text, style), soft_wrap=True)


def detail(text: object, style: str = "") -> None:
    """Print one line on stderr, but only with `-v`."""
    if manner.verbose:
        note(text, style)


def error(message: object) -> None:
    """Print an error on stderr, whatever the style."""
    console(stderr=True, urgent=True).print(styled(f"error: {message}", "red"), soft_wrap=True)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = (), *, rule: bool = True
) -> None:
    """Print a table on stdout. `right` names the right-aligned columns; a cell may come from `styled`."""
    table = Table(box=box.SIMPLE_HEAD if rule else None, pad_edge=False, show_edge=False)
    for header in headers:
        table.add_column(styled(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else styled(cell) for cell in row))
    target = console()
    for pieces in target.render_lines(table, pad=False):
        line = Text.assemble(*((piece.text, piece.style or "") for piece in pieces))
        line.rstrip()  # rich pads the last column, which a pasted table would keep
        target.print(line, soft_wrap=True)


def print_json(document: object) -> None:
    """Print a document as JSON on stdout."""
    redraw("")
    print(strict_json(document), flush=True)
