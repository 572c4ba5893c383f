"""Write samples to a CSV file at a steady interval."""

import csv
import io
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from benchseal.files import tail
from benchseal.messages import Message
from benchseal.records import Caveat

Row = dict[str, float | str | None]
COST_COLUMN = "monitor_cpu_seconds"  # the CPU time spent on sampling so far
_NOTABLE_CORES = 0.02
_NOTABLE_SECONDS = 0.25


class Sampler(Protocol):
    """A backend: the columns of its CSV file, and a way to sample them."""

    @property
    def columns(self) -> Sequence[str]: ...

    def sample(self) -> list[Row]:
        """Return one row a device. A column that is left out or None stays blank."""


def _cell(value: float | str | None) -> object:
    return f"{value:.3f}".rstrip("0").rstrip(".") if isinstance(value, float) else value


@contextmanager
def recording(path: Path, sampler: Sampler, started: float) -> Iterator[Callable[[], float]]:
    """Start the file and yield a function that adds one sample. `started` is on the monotonic clock.

    A sample reaches the kernel in one write, so SIGKILL loses nothing that was sampled. The function
    returns the CPU seconds that all samples have taken.
    """
    spent = 0.0
    with path.open("wb") as stream:

        def write(rows: Sequence[Sequence[object]]) -> None:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(rows)
            stream.write(text.getvalue().encode())
            stream.flush()

        def record() -> float:
            nonlocal spent
            began = time.thread_time()
            epoch, elapsed = time.time(), _cell(time.monotonic() - started)
            stamp = (datetime.fromtimestamp(epoch, UTC).isoformat(timespec="milliseconds"), f"{epoch:.3f}")
            rows = sampler.sample()
            ending = (f"{spent + time.thread_time() - began:.4f}", elapsed)
            write([[*stamp, *(_cell(row.get(name)) for name in sampler.columns), *ending] for row in rows])
            spent += time.thread_time() - began
            return spent

        write([["timestamp_iso", "timestamp_epoch", *sampler.columns, COST_COLUMN, "elapsed_seconds"]])
        yield record


def cost_caveats(cpu_seconds: float, seconds: float, advice: Message) -> list[Caveat]:
    """Return the `monitor-cost` warning, if sampling took enough of a core to disturb what it watched."""
    if seconds <= 0 or cpu_seconds < max(_NOTABLE_SECONDS, _NOTABLE_CORES * seconds):
        return []
    message = Message("monitor-cost", share=cpu_seconds / seconds, advice=advice)
    return [Caveat.of(message)]


def ticks(interval: float, stop: threading.Event) -> Iterator[None]:
    """Yield every `interval` seconds without drift, and once more on `stop`. Missed ticks are skipped."""
    started = time.monotonic()
    while not stop.wait(interval - (time.monotonic() - started) % interval):
        yield
    yield


def newest_rows(path: Path) -> list[str]:
    """Return the newest sample's lines, one a device. Only the end of the file is read."""
    lines = tail(path, 8192).splitlines()[1:]  # the first is the header, or the end of an older row
    newest = lines[-1].partition(",")[0] if lines else None
    return [line for line in lines if line.partition(",")[0] == newest]
