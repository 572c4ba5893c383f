"""Waiting for every accelerator that the process uses, and timing PyTorch's calls on CUDA devices."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST_FLUSH = 256 << 20  # bytes
_LONG_HOLD = 100  # flushes, which outlast the launching of any call short enough for it to matter
_FLOOR_TRIES = 5


class Cuda:
    """Holds PyTorch's CUDA functions from before a variant could replace them."""

    def __init__(self, torch: Any) -> None:
        cuda = torch.cuda
        self._torch, self.tensor, self._zero = torch, torch.Tensor, torch.Tensor.zero_
        self.uses_cuda, self._synchronize = cuda.is_initialized, cuda.synchronize
        self._record, self._elapsed = cuda.Event.record, cuda.Event.elapsed_time
        self._has_happened = cuda.Event.query
        self._count, self._has_context = cuda.device_count, getattr(torch._C, "_cuda_hasPrimaryContext", None)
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

    def _in_use(self) -> list[int]:
        """Return the devices on which the process has a context."""
        return list(filter(self._has_context, range(self._count())))

    def finish(self) -> bool:
        """Wait for every stream of every device that the process uses. Return False if CUDA is not in use.

        Waiting for any other device would make a context there, which takes time and memory.
        """
        if not self.uses_cuda():
            return False
        for device in self._in_use():
            self._synchronize(device)
        return True

    def _flush(self, device: int) -> None:
        """Empty a device's L2 cache, by writing a buffer that is larger."""
        if device not in self._flushers:
            l2 = getattr(self._torch.cuda.get_device_properties(device), "L2_cache_size", 0)
            self._flushers[device] = self._torch.empty(
                max(2 * l2, _LEAST_FLUSH), dtype=self._torch.int8, device=f"cuda:{device}"
            )
        self._zero(self._flushers[device])

    def _hold(self, device: int, flushes: int) -> Any:
        """Keep a device busy with flushes, and have all its streams wait. Return the event that frees them.

        Returns None where that cannot be done: with several devices in use, or a driver before CUDA 12.5.
        """
        if self._in_use() != [device]:
            return None
        freed = self._torch.cuda.Event(enable_timing=True)
        for _ in range(flushes):
            self._flush(device)
        self._record(freed, self._torch.cuda.current_stream(device))
        return freed if driver.hold_streams(freed.cuda_event) else None

    def only_queues(self, call: Callable[[], object], devices: Sequence[int]) -> bool:
        """Make a call while the device is held, and return whether it came back without waiting for that."""
        freed = self._hold(devices[0], _LONG_HOLD)
        call()
        came_back = freed is not None and not self._has_happened(freed)
        self.finish()
        return came_back

    def timed(
        self, call: Callable[[], object], devices: Sequence[int], clock: Callable[[], float], *, queued: bool
    ) -> tuple[float, Any]:
        """Time one call, from a flushed L2 until all streams are idle again.

        A `queued` call is launched during the flush, as it would be behind a program's earlier kernels. It
        takes as long as the device or the host does, whichever is longer. Any other starts on an idle device.
        """
        stream = self._torch.cuda.current_stream(devices[0])
        stop = self._torch.cuda.Event(enable_timing=True)
        self.finish()
        if not (start := queued and self._hold(devices[0], 1)):
            start, queued = self._torch.cuda.Event(enable_timing=True), False
            for device in devices:
                self._flush(device)
            self.finish()
            self._record(start, stream)
        began = clock()
        result = call()
        returned = clock()
        self.finish()
        on_host = (returned if queued else clock()) - began
        self._record(stop, stream)
        self.finish()
        return max(self._elapsed(start, stop) / 1000, on_host), result

    def floor(
        self, idle: Callable[[], object], devices: Sequence[int], clock: Callable[[], float], *, queued: bool
    ) -> float:
        """Return the least seconds that device timing reports for an empty call."""
        return min(self.timed(idle, devices, clock, queued=queued)[0] for _ in range(_FLOOR_TRIES))

    def capture(self, *, on: bool) -> None:
        """Begin or end the range that nsys and ncu record."""
        if self.finish():
            (self._torch.cuda.profiler.start if on else self._torch.cuda.profiler.stop)()


_found: list[Cuda] = []


def cuda() -> Cuda | None:
    """Return the hold on PyTorch's CUDA functions, or None until the user's code has imported PyTorch."""
    if not _found and hasattr(sys.modules.get("torch"), "Tensor"):
        _found.append(Cuda(sys.modules["torch"]))
    return _found[0] if _found else None


class _Driver:
    """NVIDIA's driver, through which CuPy, numba, JAX and ONNX Runtime all reach their devices."""

    def __init__(self) -> None:
        self._library: Any = None

    def find(self) -> None:
        """Take hold of the driver if the user's code has loaded it. It is never loaded for this."""
        with contextlib.suppress(ImportError, OSError):
            import ctypes

            if sys.platform == "linux":
                self._library = self._library or ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
            elif sys.platform == "win32" and ctypes.windll.kernel32.GetModuleHandleW("nvcuda.dll"):
                self._library = self._library or ctypes.WinDLL("nvcuda.dll")

    def hold_streams(self, event: int) -> bool:
        """Have all later work of the current context wait for an event. Return False if the driver cannot."""
        if not hasattr(self._library, "cuCtxWaitEvent"):
            return False
        from ctypes import byref, c_void_p

        self._library.cuCtxGetCurrent(byref(context := c_void_p()))
        return not self._library.cuCtxWaitEvent(context, c_void_p(event))

    def finish(self) -> bool:
        """Wait for every device on which the process has a context. Return False if there is none."""
        if not (driver := self._library):
            return False
        from ctypes import byref, c_int, c_uint, c_void_p

        count, device, is_active, context, waited = c_int(), c_int(), c_int(), c_void_p(), False
        driver.cuDeviceGetCount(byref(count))  # it leaves 0 until the driver has been initialised
        for place in range(count.value):
            driver.cuDeviceGet(byref(device), place)
            if driver.cuDevicePrimaryCtxGetState(device, byref(c_uint()), byref(is_active)) or not is_active:
                continue
            driver.cuDevicePrimaryCtxRetain(byref(context), device)
            driver.cuCtxPushCurrent_v2(context)
            error = driver.cuCtxSynchronize()
            driver.cuCtxPopCurrent_v2(byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)
            if error:
                raise RuntimeError(f"the work on CUDA device {place} failed with the driver's error {error}")
            waited = True
        return waited


def _finish_mps() -> bool:
    """Wait for PyTorch's work on Apple's GPU. Return False if it holds nothing there."""
    torch: Any = sys.modules.get("torch")
    if not (hasattr(torch, "mps") and torch.backends.mps.is_available()):
        return False
    if is_used := bool(torch.mps.current_allocated_memory()):
        torch.mps.synchronize()
    return is_used


def _finish_jax() -> bool:
    """Wait for JAX's arrays, wherever the code has put them. Return False if all were ready."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    if not getattr(bridge, "_backends", None):  # asking would start a backend
        return False
    pending = [each for each in sys.modules["jax"].live_arrays() if not each.is_ready()]
    for each in pending:
        each.block_until_ready()
    return bool(pending)


def is_all_jax(value: object) -> bool:
    """Whether a value holds only JAX's arrays, which nothing can change once they are ready."""
    jax: Any = sys.modules.get("jax")
    leaves = jax.tree_util.tree_leaves(value) if hasattr(jax, "tree_util") else []
    return bool(leaves) and all(isinstance(each, jax.Array) for each in leaves)


driver = _Driver()


def wait_for_cuda() -> bool:
    """Wait until every CUDA device in use is idle. Return False if the process uses none."""
    torch = cuda()
    return bool(torch and torch.finish()) or driver.finish()


def wait() -> bool:
    """Wait until every device in use is idle. Return False if there was nothing to wait for."""
    return any([_finish_jax(), _finish_mps(), wait_for_cuda()])
