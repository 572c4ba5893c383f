"""The messages between benchseal and its child processes: supervisors, load clients and function workers.

A message is its length in eight bytes, and then its body. The body is `marshal` by default, which is built
in, so a supervisor stays small. That suits a child that is benchseal's own code in benchseal's own
interpreter. A function worker is neither, so it passes `pickle`, and its replies are read with an unpickler
that calls nothing.

The children load this file by its path, and a worker's Python may be 3.9, so it imports only built-ins.
"""

from __future__ import annotations

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HEADER_BYTES = 8
_MOST_AT_ONCE = 1 << 24  # so that a false length reserves no memory


def encode(message: object, dumps: Callable[[Any], bytes] = marshal.dumps) -> bytes:
    """Return the bytes that carry a message."""
    body = dumps(message)
    return len(body).to_bytes(_HEADER_BYTES, "little") + body


def read_body(read: Callable[[int], bytes]) -> bytes | None:
    """Read one message's body, or return None if the stream ends first. Nothing beyond it is read.

    `read` returns at most so many bytes, and none at the end.
    """
    header = _read_exactly(read, _HEADER_BYTES)
    return None if header is None else _read_exactly(read, int.from_bytes(header, "little"))


def send(descriptor: int, message: object) -> None:
    """Write a message to a pipe. Raises OSError if the other side has gone."""
    unsent = memoryview(encode(message))
    while unsent:
        unsent = unsent[os.write(descriptor, unsent) :]


def receive(descriptor: int) -> Any:
    """Return a pipe's next message, or None once the other side has gone.

    The reads are unbuffered, so that polling the pipe tells the truth.
    """
    try:
        body = read_body(lambda size: os.read(descriptor, size))
    except OSError:
        return None
    return None if body is None else marshal.loads(body)


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes | None:
    parts = []
    while size:
        if not (part := read(min(size, _MOST_AT_ONCE))):
            return None
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
