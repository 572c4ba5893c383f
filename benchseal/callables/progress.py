"""Showing a comparison's progress on one line that clears itself, in a terminal or a notebook."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from benchseal.output.terminal.progress import TerminalProgress


class _NotebookProgress(TerminalProgress):
    """Shows the line as an output of the running cell."""

    def __init__(self, ipython: Any) -> None:
        super().__init__()
        self._live, self._output = (
            True,
            ipython.display.display({"text/plain": ""}, raw=True, display_id=True),
        )

    def _draw(self, text: str) -> None:
        self._output.update({"text/plain": text}, raw=True)


@contextlib.contextmanager
def progress_line() -> Iterator[TerminalProgress]:
    """Yield the observer for where this program runs, and clear its line at the end."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython and hasattr(ipython.get_ipython(), "kernel")
    observer = _NotebookProgress(ipython) if in_notebook else TerminalProgress()
    try:
        yield observer
    finally:
        observer.note("")
