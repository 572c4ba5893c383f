"""What a training step leaves in PyTorch's parameters: their gradients, and whether it changed them."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Iterator

from .loading import attributes, file_of, is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_OBJECTS = 20_000  # that are looked at for parameters
_GRADIENTS, _WEIGHTS = 1 << 14, 64  # elements of each parameter that are compared, evenly spaced


def _global_names(code: types.CodeType) -> Iterator[str]:
    """Yield the global names and the attributes that some code uses."""
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _global_names(each)


def _parts(value: Any) -> list[Any]:
    """Return what a container holds, or what a function or an object of the user's refers to."""
    if issubclass(type(value), (list, tuple, dict)):
        return list(value.values() if issubclass(type(value), dict) else value)[:_MOST_OBJECTS]
    if issubclass(type(value), functools.partial):
        return [value.func, value.args, value.keywords]
    if issubclass(type(value), types.MethodType):
        return [value.__self__, value.__func__]
    if issubclass(type(value), types.FunctionType):
        parts = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        if not is_library(value.__code__.co_filename):
            parts += [value.__defaults__, *map(value.__globals__.get, _global_names(value.__code__))]
        return parts
    module = value if issubclass(type(value), types.ModuleType) else sys.modules.get(type(value).__module__)
    file = file_of(module)
    if issubclass(type(value), types.SimpleNamespace) or (file and not is_library(file)):
        return [attributes(value)]
    return [attributes(value).get("__wrapped__")]


def _parameters(torch: Any, roots: object) -> list[Any]:
    """Return the trainable tensors that can be reached from `roots`, models' first and in their order."""
    waiting: list[Any] = [roots]
    seen, of_models, others = set[int](), [], []
    for each in waiting:  # it grows
        if id(each) in seen or len(seen) > _MOST_OBJECTS:
            continue
        seen.add(id(each))
        if issubclass(type(each), torch.nn.Module):
            of_models += each.parameters()
        elif issubclass(type(each), torch.optim.Optimizer):
            waiting.append(each.param_groups)
        elif issubclass(type(each), torch.Tensor):
            others.append(each)
        else:
            waiting += _parts(each)
    return list(
        {id(each): each for each in of_models + others if each.requires_grad and each.is_leaf}.values()
    )


def _sample(tensor: Any, elements: int) -> Any:
    """Return a copy of at most so many of a tensor's elements."""
    flat = (tensor.to_dense() if tensor.is_sparse else tensor).detach().reshape(-1)
    return flat[:: flat.numel() // elements | 1].to("cpu", copy=True)


class Step:
    """Compares the parameters after one call with how they were before it."""

    def __init__(self, *roots: object) -> None:
        """Note the parameters that the arguments hold, or that the function refers to."""
        self._torch, self._roots = sys.modules["torch"], roots
        self._before = {
            id(each): (each, _sample(each, _WEIGHTS), each.grad, each.grad is not None and each.grad._version)
            for each in _parameters(self._torch, roots)
        }

    def left(self) -> dict[str, Any] | None:
        """Return the gradients that the call left and whether it changed any weight, or None if neither.

        The gradients are one vector, so that one whose true value is zero is held to the others' tolerance.
        """
        gradients, is_updated = [], False
        for each in _parameters(self._torch, self._roots):
            _, weights, gradient, version = self._before.get(id(each), (None, None, None, None))
            is_updated |= weights is not None and not weights.equal(_sample(each, _WEIGHTS))
            if each.grad is not None and (each.grad is not gradient or each.grad._version != version):
                gradients.append(_sample(each.grad, _GRADIENTS))
        if not (gradients or is_updated):
            return None
        return {"gradients": self._torch.cat(gradients) if gradients else None, "changes weights": is_updated}
