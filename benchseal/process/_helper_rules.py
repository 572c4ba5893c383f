"""The rules that the Linux helper and the portable one share. They load this file by its bare name."""

import os

# Where output goes that is not kept. Programs such as grep and tar notice /dev/null, and skip their work.
SINK = "/dev/zero" if os.path.exists("/dev/zero") else os.devnull
LEAST_GRACE, MOST_GRACE = 0.1, 1.0
MOST_VARIED = 3
_MOST_PADDING = 4096
_HASH_SEED = b"PYTHONHASHSEED="


def leftover_grace(wall: float, ended: str) -> float:
    """Return how long what a command left running may go on: long enough to see whether it matters."""
    return min(max(wall, LEAST_GRACE), MOST_GRACE) if ended == "exited" else LEAST_GRACE


def varied_variables(seed: int | None, iteration: str | None, env: bytes) -> list[bytes | None]:
    """Return the variables that one run adds to `env`, filled up to `MOST_VARIED` with None.

    The padding's size moves the stack, and the hash seed moves Python's objects.
    """
    added: list[bytes | None] = [] if iteration is None else [b"HYPERFINE_ITERATION=" + iteration.encode()]
    if seed is not None:
        added.append(b"BENCHSEAL_PADDING=" + b"x" * (seed % _MOST_PADDING))
        if not (env.startswith(_HASH_SEED) or b"\0" + _HASH_SEED in env):
            added.append(b"%s%d" % (_HASH_SEED, seed))
    return added + [None] * (MOST_VARIED - len(added))
