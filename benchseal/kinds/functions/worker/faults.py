"""Describing an error in the user's code, in a few lines that name the place."""

from __future__ import annotations

import os

from .wire import Message

_HERE = os.path.dirname(os.path.abspath(__file__))
_LONGEST = 2000


class UsageError(Exception):
    """The campaign and the code do not fit together, whatever the configuration."""


class UnreadableError(UsageError):
    """A value cannot be copied out for comparison."""


def _place(path: str, line: int | None, code: str | None) -> str:
    """Write a file, a line and its code as a traceback does."""
    shown = os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
    return f'\n  File "{shown}", line {line}' + (f"\n    {code.strip()}" if code else "")


def defined_at(function: object) -> str:
    """Say where a function is defined, or nothing if it has no Python code."""
    import linecache

    code = getattr(function, "__code__", None)
    if code is None:
        return ""
    return _place(
        code.co_filename, code.co_firstlineno, linecache.getline(code.co_filename, code.co_firstlineno)
    )


def describe(error: BaseException) -> str:
    """Describe an exception, with its traceback's last line that is the user's own, or else a library's."""
    import traceback

    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg}" + _place(error.filename, error.lineno, error.text)
    frames = [
        each
        for each in traceback.extract_tb(error.__traceback__)
        if not each.filename.startswith((_HERE, "<frozen", "<benchseal"))
    ]
    libraries = (os.path.dirname(os.__file__), "site-packages", "dist-packages")
    own = [each for each in frames if not any(part in each.filename for part in libraries)]
    last = "".join(_place(each.filename, each.lineno, each.line) for each in (own or frames)[-1:])
    return f"{type(error).__name__}: {str(error)[:_LONGEST]}".removesuffix(": ") + last


def reply(error: BaseException) -> Message:
    """Return the reply that reports an exception to benchseal."""
    kind = "usage" if isinstance(error, UsageError) else "raised"
    return {"fault": "unreadable" if isinstance(error, UnreadableError) else kind, "error": describe(error)}
