"""Waiting for accelerators and timing on them, through functions that are looked up only once."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST_FLUSH = 256 << 20  # bytes
_FLOOR_TRIES = 5


class Cuda:
    """Holds PyTorch's CUDA functions from before a variant could replace them."""

    def __init__(self, torch: Any) -> None:
        cuda = torch.cuda
        self._torch, self.tensor, self._zero = torch, torch.Tensor, torch.Tensor.zero_
        self.uses_cuda, self._synchronize = cuda.is_initialized, cuda.synchronize
        self._record, self._elapsed = cuda.Event.record, cuda.Event.elapsed_time
        self._flushers: dict[int, Any] = {}

    def devices_of(self, value: object, depth: int = 3) -> set[int]:
        """Return the CUDA devices of the tensors in a value."""
        if not self.uses_cuda():
            return set()
        if isinstance(value, self.tensor):
            return {value.device.index} if value.device.type == "cuda" else set()
        inner = value.values() if isinstance(value, dict) else value
        if depth and isinstance(value, (dict, list, tuple)):
            return set().union(*(self.devices_of(each, depth - 1) for each in inner))  # type: ignore[attr-defined]
        return set()

    def finish(self, devices: Iterable[int | None] = (None,)) -> None:
        """Wait for every stream."""
        for device in devices if self.uses_cuda() else ():
            self._synchronize(device)

    def _flush(self, device: int) -> None:
        """Empty a device's L2 cache, by writing a buffer that is larger."""
        if device not in self._flushers:
            l2 = getattr(self._torch.cuda.get_device_properties(device), "L2_cache_size", 0)
            self._flushers[device] = self._torch.empty(
                max(2 * l2, _LEAST_FLUSH), dtype=self._torch.int8, device=f"cuda:{device}"
            )
        self._zero(self._flushers[device])

    def timed(
        self, call: Callable[[], object], devices: Sequence[int], clock: Callable[[], float]
    ) -> tuple[float, Any]:
        """Time one call, from a flushed L2 and an idle device until all streams are idle again.

        The host's span lies inside the events', so it wins only where an event has been tampered with.
        """
        start, stop = (self._torch.cuda.Event(enable_timing=True) for _ in range(2))
        stream = self._torch.cuda.current_stream(devices[0])
        for device in devices:
            self._flush(device)
        self.finish(devices)
        self._record(start, stream)
        began = clock()
        result = call()
        self.finish(devices)
        on_host = clock() - began
        self._record(stop, stream)
        self.finish(devices)
        return max(self._elapsed(start, stop) / 1000, on_host), result

    def floor(self, devices: Sequence[int], clock: Callable[[], float]) -> float:
        """Return what `timed` gives for a call that does nothing."""
        return min(self.timed(tuple, devices, clock)[0] for _ in range(_FLOOR_TRIES))

    def capture(self, *, on: bool) -> None:
        """Begin or end the range that nsys and ncu record."""
        if self.uses_cuda():
            self.finish()
            (self._torch.cuda.profiler.start if on else self._torch.cuda.profiler.stop)()


_found: list[Cuda] = []


def cuda() -> Cuda | None:
    """Return the hold on PyTorch's CUDA functions, or None until the user's code has imported PyTorch."""
    if not _found and hasattr(sys.modules.get("torch"), "Tensor"):
        _found.append(Cuda(sys.modules["torch"]))
    return _found[0] if _found else None
