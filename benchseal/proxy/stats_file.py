"""Read the stats file, and check that it is new, whole and this proxy's."""

import json
import math
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchseal.errors import OperationError

_MAX_BYTES = 16 << 20  # real stats are a few kilobytes


@contextmanager
def expect_rewrite(path: Path, name: str) -> Iterator[Callable[[], bytes]]:
    """Remember the file as it is now, and give a function that returns its content once it is replaced.

    Timestamps are too coarse to tell. The old file stays open, so no new one can get its inode number.
    """
    with ExitStack() as held:
        before = _read(path, name, held)

        def fresh() -> bytes:
            after = _read(path, name, held)
            if after is None:
                raise OperationError(
                    f"The proxy acknowledged the flush, but {name} does not exist. Its write failed, or it "
                    "writes elsewhere: check that folder's permissions and space, or name the stats file."
                )
            if after == before:
                raise OperationError(
                    f"The proxy acknowledged the flush, but {name} is stale: it was not rewritten. Its write "
                    "failed, or it writes elsewhere: check that folder's permissions and space, and the name."
                )
            return after[1]

        yield fresh


def _read(path: Path, name: str, held: ExitStack) -> tuple[int, bytes] | None:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
            raise OperationError(
                f"{name} is not a regular file of at most 16 MiB. Check the stats file's name."
            )
        stream = held.enter_context(path.open("rb"))
        return os.fstat(stream.fileno()).st_ino, stream.read(_MAX_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OperationError(f"{name} cannot be read: {error.strerror}. Check its path and owner.") from None


def parse_stats(content: bytes, name: str, own_pid: int) -> dict[str, Any]:
    """Parse the stats, and check that they are finite and that the process `own_pid` wrote them."""

    def finite(text: str) -> float:
        if math.isfinite(value := float(text)):
            return value
        raise OperationError(
            f"{name} holds {text}, which is not a finite number, so the stats cannot be trusted or printed "
            "as strict JSON. Look in that file for the value."
        )

    try:
        stats = json.loads(content, parse_float=finite, parse_constant=finite)
    except (ValueError, RecursionError) as error:
        raise OperationError(f"{name} is not valid JSON: {error}. Check the stats file's name.") from None
    process = stats.get("async_proxy_process") if isinstance(stats, dict) else None
    writer = process.get("pid") if isinstance(process, dict) else None
    if type(writer) is not int:
        raise OperationError(
            f"{name} has no async_proxy_process.pid, so it may not be this proxy's. Check the file's name."
        )
    if writer != own_pid:
        raise OperationError(
            f"{name} holds another proxy's stats: pid {writer}, not {own_pid}. "
            "Give each proxy its own VLLM_DSPARK_REMOTE_STATS_FILE."
        )
    return dict(stats)
