"""A run's progress on stderr: one redrawn line on a terminal, plain lines in a pipe.

Nothing here runs on a timer or a thread. While a command runs, a line is drawn only every five seconds.
"""

import contextlib
import shutil
import sys
import time

from benchseal.attempt.observer import Observer
from benchseal.output.terminal import console
from benchseal.schemas.ledger import Entry
from benchseal.text import duration, plain

_BAR = 24
_PIPED_SECONDS = 15  # between lines of one kind
_TOO_FAR_OFF = 3600  # a limit that says nothing about how long the wait is


class TerminalProgress(Observer):
    """Prints a run's progress, notes and warnings on stderr."""

    def __init__(self) -> None:
        self._live = console.manner.is_live()
        self._phase = ""
        self._drawn = 0  # the length of the line on screen
        self._next = self._next_wait = 0.0

    def _line(self, text: str, style: str = "") -> None:
        """Print a line that stays, in place of the redrawn one."""
        self._draw("")
        with contextlib.suppress(OSError):  # a reader that left must not end a measurement
            console.note(text, style)

    def _draw(self, text: str) -> None:
        """Replace the redrawn line, if there is a terminal to draw it on."""
        if self._live and (text or self._drawn):
            text = text[: shutil.get_terminal_size().columns - 1]
            with contextlib.suppress(OSError):
                print(f"\r{' ' * self._drawn}\r{text}", end="", file=sys.stderr, flush=True)
            self._drawn = len(text)

    def note(self, message: str) -> None:
        self._line(message)

    def warn(self, message: str) -> None:
        self._line(f"warning: {message}", "yellow")

    def private(self, message: str) -> None:
        self._line(message)

    def printed(self, text: str, *, is_stderr: bool) -> None:
        self._draw("")
        stream = sys.stderr if is_stderr or console.manner.stdout_is_taken else sys.stdout
        with contextlib.suppress(OSError):
            print(plain(text), end="", file=stream, flush=True)

    def phase_started(self, entry: Entry) -> None:
        self._phase, self._next = entry.phase, time.monotonic() + (0 if self._live else _PIPED_SECONDS)
        if self._live:
            self._draw(f"{entry.phase:<14} started")

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        if (now := time.monotonic()) < self._next:
            return
        self._next = now + (0.2 if self._live else _PIPED_SECONDS)
        text = f"{done:,}/{total:,}" if total else f"{done:,} trials"
        if total and self._phase.startswith("measurement"):
            text += f", about {seconds_left:.0f} s left"
        elif seconds_left < _TOO_FAR_OFF:
            text += f", at most {max(seconds_left, 0):.0f} s left"
        if self._live:
            filled = _BAR * done // total if total else 0
            self._draw(
                f"{self._phase:<14} {'█' * filled + '░' * (_BAR - filled) + ' ' if total else ''}{text}"
            )
        else:
            self._line(f"{self._phase:<14} {text}")

    def waiting(self, name: str, seconds: float) -> None:
        text = f"{self._phase:<14} {' '.join(plain(name).split())[:60]} has been running for {seconds:.0f} s"
        if self._live:
            self._draw(text)
        elif (now := time.monotonic()) >= self._next_wait:
            self._next_wait = now + _PIPED_SECONDS
            self._line(text)

    def phase_ended(self, entry: Entry) -> None:
        self._line(
            f"{entry.phase:<14} {entry.status} in {duration(entry.charge)}",
            "" if entry.status == "complete" else "red",
        )
