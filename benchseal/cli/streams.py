"""Keeping a command going after the reader of its stdout or stderr has closed the pipe.

A reader that leaves, as `head` does, has seen enough. It must not end a measurement, nor turn the
command's answer into another exit code. So from then on, what is written to it is dropped.
"""

import errno
import io
import os
import sys
from typing import Any, TextIO

# Windows reports a closed pipe as EINVAL.
_CLOSED_PIPE_ERRORS = {errno.EPIPE, errno.ECONNRESET, *([errno.EINVAL] if sys.platform == "win32" else [])}


def _redirect_to_null(descriptor: int) -> None:
    """Point a descriptor at the null device.

    Programs that are started later inherit this, and so are not killed by SIGPIPE either.
    """
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


class _BrokenPipeSafeFile(io.FileIO):
    """A standard stream that drops its output once a write has failed."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._terminal = self.isatty()

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _redirect_to_null(self.fileno())
            # A result that a full disk lost is a failure. Progress that it lost is not.
            if self.fileno() == 1 and not self._terminal and error.errno not in _CLOSED_PIPE_ERRORS:
                raise
            return len(data)


def _wrap_stream(stream: TextIO | None, descriptor: int) -> TextIO:
    if stream is None:  # closed from the start: the next file to be opened would get its number
        _redirect_to_null(descriptor)
        return open(descriptor, "w", encoding="utf-8", errors="replace", closefd=False)
    if stream not in (sys.__stdout__, sys.__stderr__) or not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="replace")  # a legacy code page must not lose a verdict
    if sys.platform == "win32" and stream.isatty():  # a console is no file
        return stream
    return io.TextIOWrapper(
        io.BufferedWriter(_BrokenPipeSafeFile(descriptor)),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )


def ignore_broken_pipes() -> None:
    """Replace stdout and stderr with streams that survive a closed pipe."""
    sys.stdout, sys.stderr = _wrap_stream(sys.stdout, 1), _wrap_stream(sys.stderr, 2)
