"""The clocks, kept where patching `time`, or every module's copy of it, does not reach them."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Iterator

from . import devices

_LEAST_CHARGED = 2e-5  # seconds; less than this is the time between reading one clock and the next


class Stopwatch:
    """Holds the clocks from before the user's code was loaded."""

    def __init__(self) -> None:
        self.now, self._process = time.perf_counter, time.process_time
        self._thread = getattr(time, "thread_time", self._process)  # macOS has it from Python 3.10

    def used(self) -> tuple[float, float]:
        """Return the CPU time of the whole process, and of this thread."""
        return self._process(), self._thread()

    def by_others(self, since: tuple[float, float], began: float) -> float:
        """Return the seconds for which the process's other threads have run in place of this one."""
        whole, own = (after - before for after, before in zip(self.used(), since))
        taken = min(whole - own, self.now() - began - own)
        return taken if taken > _LEAST_CHARGED else 0.0

    def wait_for_device(self) -> float:
        """Wait until CUDA, if it is in use, has done what it was given, and return the seconds that took."""
        torch = devices.cuda()
        if not (torch and torch.uses_cuda()):
            return 0.0
        began = self.now()
        torch.finish()
        return self.now() - began


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """Turn garbage collection off, as `timeit` does.

    A collection costs what the whole process holds, whoever sets it off.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
