"""Copying PyTorch's tensors, through functions that are looked up only once."""

from __future__ import annotations

import contextlib
import sys
from pickle import PickleBuffer

from .faults import UnreadableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_METHODS = ("detach", "cpu", "resolve_conj", "resolve_neg", "contiguous")
_WIDENED = ("bfloat16", "float8")  # numpy has no such types, and float32 holds them exactly


class Torch:
    """Holds PyTorch's functions from before a variant could replace them."""

    def __init__(self, torch: Any) -> None:
        import ctypes

        tensor = torch.Tensor
        self._torch, self.tensor, self._byte = torch, tensor, ctypes.c_char
        self._plain = (tensor, torch.nn.Parameter)
        self._steps = [getattr(tensor, name) for name in _METHODS]
        self._widen, self._address = tensor.float, tensor.data_ptr
        self._no_hooks = getattr(getattr(torch, "_C", None), "DisableTorchFunction", contextlib.nullcontext)

    def describe(self, value: Any) -> tuple[object, ...]:
        """Return a tensor's device, its dtype, the dtype of the stored elements, its shape and its memory."""
        if type(value) not in self._plain:
            raise UnreadableError(
                f"a {type(value).__name__}, a subclass of Tensor, which could do its work when it is read"
            )
        with self._no_hooks():
            place, name = value.device.type, str(value.dtype).removeprefix("torch.")
            if (
                place not in ("cpu", "cuda", "mps")
                or value.layout != self._torch.strided
                or value.is_quantized
            ):
                raise UnreadableError(
                    f"a {name} tensor on {place} that is not dense, or not on cpu, cuda or mps"
                )
            for step in self._steps:
                value = step(value)
            stored = "float32" if name.startswith(_WIDENED) else name
            value = value if stored == name else self._widen(value)
            size = value.numel() * value.element_size()
            if not size:
                return place, name, stored, tuple(value.shape), b""
            memory = (self._byte * size).from_address(self._address(value))
            memory.owner = value  # which must live until the bytes are pickled
            return place, name, stored, tuple(value.shape), PickleBuffer(memoryview(memory).toreadonly())


_found: list[Torch] = []


def torch() -> Torch | None:
    """Return the hold on PyTorch, or None until the user's code has imported it."""
    if not _found and hasattr(sys.modules.get("torch"), "Tensor"):
        _found.append(Torch(sys.modules["torch"]))
    return _found[0] if _found else None
