"""The rules that the Linux helper and the portable one share. They load this file by its bare name."""

import os

# Where output goes that is not kept. Programs such as grep and tar notice /dev/null, and skip their work.
SINK = "/dev/zero" if os.path.exists("/dev/zero") else os.devnull
LEAST_GRACE, MOST_GRACE = 0.1, 1.0
_MOST_PADDING = 4096
_HASH_SEED = b"PYTHONHASHSEED="


def leftover_grace(wall: float, ended: str) -> float:
    """Return how long what a command left running may go on: long enough to see whether it matters."""
    return min(max(wall, LEAST_GRACE), MOST_GRACE) if ended == "exited" else LEAST_GRACE


def seeded_variables(seed: int | None, env: bytes) -> tuple[bytes | None, bytes | None]:
    """Return the variables that a seed adds to `env`.

    The size of the first moves the stack, and the second moves Python's objects.
    """
    if seed is None:
        return None, None
    is_set = env.startswith(_HASH_SEED) or b"\0" + _HASH_SEED in env
    return b"BENCHSEAL_PADDING=" + b"x" * (seed % _MOST_PADDING), None if is_set else b"%s%d" % (
        _HASH_SEED,
        seed,
    )
