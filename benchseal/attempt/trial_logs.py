"""Catching what trials print, one command at a time, and adding it to a log for the variant.

A command's `> /dev/stdout` truncates the file behind it, so trials never get the log itself.
"""

import contextlib
import shutil
import sys
from pathlib import Path

from benchseal.attempt.command_runner import CommandRunner
from benchseal.process.drain import Drain

OUTPUT_LIMIT = 256 << 20  # of one command
_LOG_LIMIT = 8 << 20  # from here on, a log takes only what failed commands print
_FAILED_TAIL = 64 << 10


class TrialLogs:
    """The files that the running command prints into, and the variants' logs that they are added to."""

    def __init__(self, runner: CommandRunner, scratch: Path, mode: str | None) -> None:
        """Set up the files to print into. `mode` is the campaign's `measure.stdout`."""
        self._runner, self._shows = runner, mode == "show"
        self.stdout, self.stderr = runner.log_folder / ".trial.stdout", runner.log_folder / ".trial.stderr"
        self._closing = contextlib.ExitStack()
        self.pipe: Path | None = None
        if sys.platform != "win32" and mode == "pipe":
            self.pipe = self._closing.enter_context(contextlib.closing(Drain(scratch / "pipe"))).path

    def roll(self, name: str, *, failed: bool) -> None:
        """Move what the last command printed to the end of `<name>.stdout` and `.stderr`."""
        for current, log in zip((self.stdout, self.stderr), self._runner.logs(name), strict=True):
            if current.exists() and (size := current.stat().st_size):
                if self._shows:
                    text = self._runner.masker.output(current.read_text("utf-8", "replace"))
                    self._runner.observer.printed(text, is_stderr=current == self.stderr)
                with current.open("rb") as source, log.open("ab") as target:
                    room = max(_LOG_LIMIT - target.tell(), _FAILED_TAIL if failed else 0)
                    source.seek(max(0, size - room))
                    shutil.copyfileobj(source, target)
                current.unlink()  # ext4 would flush a truncated file to disk during the next trial

    def close(self) -> None:
        """Remove the empty files. What an interrupted command printed stays where it is."""
        self._closing.close()
        for path in self._runner.log_folder.glob(".trial*.std*"):
            if not path.stat().st_size:
                path.unlink()
