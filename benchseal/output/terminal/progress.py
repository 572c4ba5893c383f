"""A run's progress on stderr: on a terminal one line that clears itself, and in a pipe next to nothing.

With `-v`, every note, warning and phase gets a line that stays. Nothing here runs on a timer or a thread.
While a command runs, a line is drawn only every five seconds.
"""

import contextlib
import shutil
import sys
import time

from benchseal.attempt.observer import Observer
from benchseal.output.messages.warning_groups import MEASURED_LATER
from benchseal.output.terminal import console
from benchseal.records import Caveat
from benchseal.schemas.ledger import Entry
from benchseal.text import duration, plain

_BAR = 24
_VERBOSE_SECONDS = 15  # between lines in a pipe
_QUIET_SECONDS = 540  # some CI systems end a job that has printed nothing for ten minutes
_TOO_FAR_OFF = 3600  # a limit that says nothing about how long the wait is
_ACTIVITIES = {
    "pilot": "Preparing",
    "freeze": "Fixing the plan",
    "measurement-a": "Measuring (1 of 2)",
    "measurement-b": "Measuring (2 of 2)",
    "evidence": "Finishing",
}


class TerminalProgress(Observer):
    """Shows a run's progress on stderr. The result repeats its warnings, so they stay only with `-v`.

    `keep_notes` is for a job of many runs, whose notes are its record. `show_freeze` prints the plan's
    hash before the measurements, so that it can be published.
    """

    def __init__(self, *, keep_notes: bool = False, show_freeze: bool = False) -> None:
        self._live = console.manner.is_live()
        self._keep_notes, self._show_freeze = keep_notes, show_freeze
        self._activity = "Starting"
        self._next_draw = 0.0
        self._last_line = time.monotonic()

    def _line(self, text: str, style: str = "") -> None:
        """Print a line that stays, in place of the redrawn one."""
        self._last_line = time.monotonic()
        with contextlib.suppress(OSError):  # a reader that left must not end a measurement
            console.note(text, style)

    def _draw(self, text: str) -> None:
        """Replace the redrawn line, if there is a terminal to draw it on."""
        if self._live:
            console.redraw(" ".join(plain(text).split())[: shutil.get_terminal_size().columns - 1])

    def _status(self, text: str, bar: str = "") -> None:
        """Say how far the phase has got: on the redrawn line, or now and then on a line of its own."""
        interval = _VERBOSE_SECONDS if console.manner.verbose else _QUIET_SECONDS
        if self._live:
            self._draw(f"{self._activity}: {bar} {text}")
        elif time.monotonic() - self._last_line >= interval:
            self._line(f"{self._activity}: {text}")

    def _passing(self, text: str, style: str = "") -> None:
        """Show a line until the next one replaces it, or for good with `-v`."""
        if console.manner.verbose:
            self._line(text, style)
        else:
            self._draw(text)

    def note(self, message: str) -> None:
        (self._line if self._keep_notes else self._passing)(message)

    def frozen(self, sha256: str) -> None:
        if self._show_freeze or console.manner.verbose:
            self._line(f"Frozen: sha256 {sha256}", "dim")

    def queued(self, message: str) -> None:
        (self._passing if self._live else self._line)(message)

    def warn(self, message: str) -> None:
        if console.manner.verbose or self._keep_notes:
            self._line(f"Warning: {message}", "yellow")

    def machine_problem(self, finding: Caveat) -> None:
        if console.manner.verbose or finding.code not in MEASURED_LATER:  # no result records the others
            self._line(f"Warning: {finding.message}", "yellow")

    def private(self, message: str) -> None:
        self._line(message)

    def printed(self, text: str, *, is_stderr: bool) -> None:
        console.redraw("")
        stream = sys.stderr if is_stderr or console.manner.stdout_is_taken else sys.stdout
        with contextlib.suppress(OSError):
            print(plain(text), end="", file=stream, flush=True)

    def phase_started(self, entry: Entry) -> None:
        self._activity, self._next_draw = _ACTIVITIES.get(entry.phase, entry.phase), 0
        self._draw(self._activity)

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        if (now := time.monotonic()) < self._next_draw:
            return
        self._next_draw = now + 0.2
        text = f"{done:,}/{total:,}" if total else f"{done:,} runs"
        if total and self._activity.startswith("Measuring"):
            text += f", about {seconds_left:.0f} s left"
        elif seconds_left < _TOO_FAR_OFF:
            text += f", at most {max(seconds_left, 0):.0f} s left"
        filled = _BAR * done // total if total else 0
        self._status(text, "█" * filled + "░" * (_BAR - filled) if total else "")

    def waiting(self, name: str, seconds: float) -> None:
        self._status(f"{' '.join(plain(name).split())[:60]} has been running for {seconds:.0f} s")

    def phase_ended(self, entry: Entry) -> None:
        if console.manner.verbose:
            style = "" if entry.status == "complete" else "red"
            self._line(f"{entry.phase:<14} {entry.status} in {duration(entry.charge)}", style)
