"""Messages between a Supervisor and its helper process: length-prefixed marshal over two pipes.

Reads are unbuffered, so that polling a pipe tells the truth. Both ends are the same interpreter.
The helpers load this file by its bare name, since they start without site-packages.
"""

import marshal
import os

LEAST_GRACE, MOST_GRACE = 0.1, 1.0
_MOST_PADDING = 4096
_HASH_SEED = b"PYTHONHASHSEED="


def leftover_grace(wall: float, ended: str) -> float:
    """How long what a command left running may go on: long enough to see whether it matters."""
    return min(max(wall, LEAST_GRACE), MOST_GRACE) if ended == "exited" else LEAST_GRACE


def varied(seed: int | None, env: bytes) -> tuple[bytes | None, bytes | None]:
    """The variables that a seed adds to `env`. Its size moves the stack, and Python's hashes its objects."""
    if seed is None:
        return None, None
    is_set = env.startswith(_HASH_SEED) or b"\0" + _HASH_SEED in env
    return b"BENCHSEAL_PADDING=" + b"x" * (seed % _MOST_PADDING), None if is_set else b"%s%d" % (
        _HASH_SEED,
        seed,
    )


def frame(message: object) -> bytes:
    body = marshal.dumps(message)  # type: ignore[arg-type]
    return len(body).to_bytes(4, "little") + body


def write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def receive(descriptor: int) -> object:
    """The next message, or None once the other side has gone."""
    try:
        return marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 4), "little")))
    except (EOFError, OSError):
        return None


def _read(descriptor: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := os.read(descriptor, size - len(data))):
            raise EOFError
        data += more
    return data
