"""Pickling what `torch.compile` returns, so that a worker compiles it again with the same settings.

PyTorch refuses to pickle a compiled function, and silently turns a module back to eager after `compile()`.
"""

import importlib
import inspect
import pickle
import sys
import types
from typing import Any


def _compile(target: Any, settings: dict[str, Any]) -> Any:
    """Compile a function or a module, as `torch.compile` does once it has read its options."""
    return importlib.import_module("torch._dynamo").optimize(**settings)(target)


def _restore_compiled_module(module: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    """Give a module its state, and compile it in place."""
    module.__setstate__(state[0])
    module._compiled_call_impl = _compile(module._call_impl, state[1])


def _context_of(function: Any) -> Any:
    """Return the object that holds a compiled function's settings."""
    return inspect.getclosurevars(function).nonlocals.get("self")


def _settings(context: Any) -> dict[str, Any]:
    """Return the backend, which holds the mode and options, and the other settings of a compilation."""
    backend = getattr(context, "callback", None)
    while backend and not type(backend).__name__.startswith("_TorchCompile"):
        backend = getattr(backend, "_torchdynamo_orig_backend", None)
    if backend is None:
        raise pickle.PicklingError("the settings that it gave torch.compile cannot be read")
    return {"backend": backend, "nopython": context.fullgraph, "dynamic": context._dynamic}


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Return how pickle rebuilds a compiled function or module, or None for any other value."""
    if not (frames := sys.modules.get("torch._dynamo.eval_frame")):
        return None
    if isinstance(value, frames.OptimizedModule) and isinstance(value.dynamo_ctx, frames.OptimizeContext):
        return _compile, (value._orig_mod, _settings(value.dynamo_ctx))
    if isinstance(value, sys.modules["torch"].nn.Module) and (call := vars(value).get("_compiled_call_impl")):
        state = (value.__getstate__(), _settings(_context_of(call)))
        return object.__new__, (type(value),), state, None, None, _restore_compiled_module
    is_wrapper = isinstance(value, types.FunctionType) and value.__code__.co_filename == frames.__file__
    if is_wrapper and isinstance(context := _context_of(value), frames.OptimizeContext):
        return _compile, (value._torchdynamo_orig_callable, _settings(context))
    return None
