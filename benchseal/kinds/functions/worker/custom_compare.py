"""Calling the user's `answers.compare` function on pairs of answers, which are rebuilt from their copies."""

from __future__ import annotations

import importlib
import io
import math
import pickle

from .faults import UsageError, defined_at, describe
from .loading import load
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Fields(dict):  # type: ignore[type-arg]
    """Stands for a dataclass or an ordered dict, whose members may be read by key or as attributes."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


def _array(library: str, dtype: str, stored: str, shape: tuple[int, ...], data: bytes) -> Any:
    """Rebuild a tensor on the CPU, or else a numpy array."""
    if library != "torch":
        return importlib.import_module("numpy").frombuffer(bytearray(data), stored).reshape(shape)
    torch = importlib.import_module("torch")
    flat = torch.frombuffer(bytearray(data), dtype=getattr(torch, stored)) if data else torch.empty(0)
    return flat.reshape(shape).to(getattr(torch, dtype))


def _frame(library: str, names: list[Any] | None, columns: list[Any], index: Any) -> Any:
    """Rebuild a frame or a series of pandas or polars."""
    module, options = importlib.import_module(library), {} if index is None else {"index": index}
    if names is None:
        return module.Series(columns[0], **options)
    return module.DataFrame(dict(zip(names, columns)), **options)


_BUILDERS: dict[str, Any] = {"array": _array, "frame": _frame, "fields": _Fields, "text": lambda text: text}


class _Unpickler(pickle.Unpickler):
    """Rebuilds the values that `answers.for_worker` has replaced by a tag and parts."""

    def persistent_load(self, pid: Any) -> Any:
        return _BUILDERS[pid[0]](*pid[1:])


def _outcome(function: Any, reference: str, pair: tuple[Any, Any], wants_score: bool) -> bool | float | str:
    """Return what the function says of two answers, or a description of what it raised."""
    try:
        said = function(*pair)
    except Exception as error:
        return describe(error)
    said = said.item() if getattr(said, "shape", None) == () else said
    if wants_score and type(said) in (int, float):
        return float(said) if math.isfinite(said) else f"it returned {said}"
    if not wants_score and isinstance(said, bool):
        return said
    wanted = "a number, since at_least is set" if wants_score else "True or False, or a number with at_least"
    raise UsageError(
        f"{reference} returned {type(said).__name__}; have it return {wanted}{defined_at(function)}"
    )


def compare(reference: str, request: Message) -> Message:
    """Reply with the function's outcome for each pair of a variant's answer and the baseline's."""
    function, pairs = load(reference), _Unpickler(io.BytesIO(request["pairs"])).load()
    return {"outcomes": [_outcome(function, reference, pair, request["wants_score"]) for pair in pairs]}
