"""Copying a value as it is at this moment, without running any code of its own.

Pickle walks the built-in containers. Everything else is read through its base type, so a subclass that
would compute itself when asked is seen unfinished.
"""

from __future__ import annotations

import array
import collections
import enum
import io
import pickle
import sys
import types

from . import frames, tensors
from .faults import UnreadableError
from .wire import PROTOCOL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BY_TEXT = {
    "builtins": ("range",),
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "pathlib": ("PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"),
    "uuid": ("UUID",),
}
_BASES: list[tuple[type, Any]] = [
    (int, int.__int__),
    (float, float.__float__),
    (str, str.__str__),
    (bytes, lambda value: bytes.__getitem__(value, slice(None))),
    (tuple, lambda value: tuple(tuple.__iter__(value))),
    (list, list.copy),
    (dict, lambda value: dict(dict.items(value))),
    (set, set.copy),
    (collections.deque, lambda value: list(collections.deque.__iter__(value))),
]


def tagged(*parts: object) -> None:
    """Stand for a copied value.

    It is the one global that a snapshot names, and the checker puts a function of its own in its place.
    """


def _of_numpy(numpy: Any, value: Any, place: str = "cpu") -> tuple[object, ...]:
    """Describe a numpy array or scalar as a tag and plain data."""
    if isinstance(value, numpy.generic):
        value = numpy.asarray(value)
        if value.dtype.kind in "biuSU" or value.dtype.name in ("float64", "complex128"):
            return "plain", value.item()
    if type(value) is not numpy.ndarray:
        raise UnreadableError(
            f"a {type(value).__name__}, a subclass of ndarray, which could do its work when it is read"
        )
    name = "text" if value.dtype.kind in "SU" else value.dtype.name
    if value.dtype.type.__module__ == "ml_dtypes":  # such as bfloat16, which a wider type holds exactly
        value = value.astype("int8" if "int" in name else "complex64" if "complex" in name else "float32")
    if value.dtype.kind in "OVT":
        return "plain", value.tolist()
    return "array", "numpy", place, name, value.dtype.str, value.shape, value.tobytes()


def _of_jax(jax: Any, numpy: Any, value: Any) -> tuple[object, ...]:
    """Describe a JAX array, or an array of random keys, as a tag and plain data."""
    if value.is_deleted():  # it was donated to a call
        return "text", "deleted array", ""
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    platform = next(iter(value.devices())).platform
    return _of_numpy(numpy, numpy.asarray(value), "cuda" if platform == "gpu" else platform)


def _fields(value: object, names: Any) -> dict[str, object]:
    """Read an object's attributes without running its properties."""
    kind, found = type(value), {}
    for name in names:
        slot = getattr(kind, name, None)
        if isinstance(slot, types.MemberDescriptorType):
            found[name] = slot.__get__(value)
        else:
            found[name] = object.__getattribute__(value, "__dict__").get(name)
    return found


def _describe(value: Any) -> tuple[object, ...]:
    """Describe a value as a tag and plain data, or raise UnreadableError."""
    kind, numpy, torch = type(value), sys.modules.get("numpy"), tensors.torch()
    if numpy and issubclass(kind, (numpy.ndarray, numpy.generic)):
        return _of_numpy(numpy, value)
    if torch and issubclass(kind, torch.tensor):
        return ("array", "torch", *torch.describe(value))
    if kind.__name__ in ("ArrayImpl", "PRNGKeyArray") and kind.__module__.startswith(("jax.", "jaxlib.")):
        return _of_jax(sys.modules["jax"], numpy, value)
    if kind is getattr(sys.modules.get("cupy"), "ndarray", None):
        return _of_numpy(numpy, value.get(), "cuda")
    if described := frames.describe(value):
        return described
    if kind is complex:
        return "complex", value.real, value.imag
    if kind is array.array:
        return "plain", value.tolist()
    if kind is memoryview:
        return "plain", value.tobytes()
    if issubclass(kind, collections.OrderedDict):
        return "ordered", list(collections.OrderedDict.items(value))
    for base, read in _BASES:
        if issubclass(kind, base):
            return "plain", read(value)
    if issubclass(kind, enum.Enum):
        return "text", kind.__name__, value._name_
    if kind is types.SimpleNamespace:
        return "fields", vars(value)
    if getattr(kind, "__dataclass_fields__", None):
        real = sys.modules["dataclasses"].fields(kind)  # without class variables
        return "fields", _fields(value, [field.name for field in real if field.compare])
    for module, names in _BY_TEXT.items():
        if kind.__name__ in names and kind is getattr(sys.modules.get(module), kind.__name__, None):
            return "text", kind.__name__, str(value)
    raise UnreadableError(f"an object of type {kind.__name__}, whose content benchseal cannot read")


class _Strict(pickle.Pickler):
    """Pickles values as plain data, and refuses what it cannot read."""

    def reducer_override(self, value: Any) -> Any:
        """Replace a value by its description."""
        return NotImplemented if value is tagged else (tagged, _describe(value))


class _Lenient(_Strict):
    """Pickles what it cannot read as its type's name."""

    def reducer_override(self, value: Any) -> Any:
        """Replace a value by its description, or else by its type's name."""
        try:
            return super().reducer_override(value)
        except UnreadableError:
            return tagged, ("text", type(value).__name__, "")


def snapshot(value: object, *, lenient: bool = False) -> bytes:
    """Copy a value into bytes. With `lenient`, what cannot be read counts by its type's name alone."""
    stream = io.BytesIO()
    pickler = (_Lenient if lenient else _Strict)(stream, PROTOCOL)
    pickler.fast = True  # no memo, so that equal values give equal bytes
    try:
        pickler.dump(value)
    except (ValueError, RecursionError):
        if lenient:
            return snapshot(None)
        raise UnreadableError("something that contains itself, or is nested too deeply") from None
    return stream.getvalue()
