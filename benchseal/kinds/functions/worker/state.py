"""Noticing that timed code changes the data that it is given, and putting that data back before each call.

The data is restored in place. So every reference to it stays good, and whatever has been compiled stays so.
"""

from __future__ import annotations

import array
import collections
import copyreg
import functools
import io
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator

from .finishing import SCALARS
from .loading import attributes, is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_OBJECTS = 200_000
_MOST_BYTES = 512 << 20  # of the arrays that are copied. Any further ones are not watched
_MISSING = object()


def _is_constant(value: Any) -> bool:
    """Whether a value is a number or a text, or a tuple of those, and so cannot change."""
    return type(value) in SCALARS or (type(value) is tuple and SCALARS.issuperset(map(type, value)))


def _is_same(old: object, new: object) -> bool:
    """Whether a member is the same object as before, or an equal number or text."""
    return old is new or (type(old) is type(new) and type(old) in SCALARS and old == new)


def _are_same(old: list[Any], new: list[Any]) -> bool:
    """Whether a container has the same members as before, in the same order."""
    return len(old) == len(new) and (all(map(operator.is_, old, new)) or all(map(_is_same, old, new)))


class _Saved:
    """One object's content, with the means to compare it and, unless `restore` is None, to put it back."""

    def __init__(
        self,
        value: object,
        has_changed: Callable[[], object],
        restore: Callable[[], object] | None,
        is_warming: Callable[[], bool] = bool,
    ) -> None:
        self.kind, self.has_changed, self.restore = type(value).__name__, has_changed, restore
        self.is_warming = is_warming  # whether the change may be a cache that fills, or a counter


def _save_container(value: Any, members: list[Any]) -> _Saved:
    """Save a list, a deque or a set."""
    base: Any = next(each for each in (list, collections.deque, set) if issubclass(type(value), each))

    def restore() -> None:
        if base is list:  # it keeps its spare room, or every `append` would pay for growing it
            list.__setitem__(value, slice(None), members)
        else:
            base.clear(value)
            (base.update if base is set else base.extend)(value, members)

    if base is set:
        return _Saved(value, lambda: set(members) != value, restore)
    return _Saved(value, lambda: not _are_same(members, list(base.__iter__(value))), restore)


def _save_dict(value: dict[Any, Any], *, is_private: bool) -> _Saved:
    """Save a dict. A private one belongs to an object, and may be its attributes."""
    base: Any = collections.OrderedDict if issubclass(type(value), collections.OrderedDict) else dict
    items = dict(base.items(value))

    def has_changed() -> bool:
        return not _are_same([*items, *items.values()], [*base.keys(value), *base.values(value)])

    def restore() -> None:
        if not _are_same(list(items), list(base.keys(value))):  # an emptied `__dict__` is slower ever after
            base.clear(value)
        base.update(value, items)

    def is_warming() -> bool:
        kept = (type(old) in SCALARS or base.get(value, key, _MISSING) is old for key, old in items.items())
        return is_private and all(kept)

    return _Saved(value, has_changed, restore, is_warming)


def _slots(value: object) -> dict[str, Any]:
    """Return the attributes that an object keeps in slots."""
    names = copyreg._slotnames(type(value))  # type: ignore[attr-defined]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _save_slots(value: object, slots: dict[str, Any]) -> _Saved:
    """Save an object's slots."""
    return _Saved(
        value,
        lambda: not _are_same(list(slots.values()), list(_slots(value).values())),
        lambda: list(map(functools.partial(object.__setattr__, value), slots, slots.values())),
        lambda: all(type(old) in SCALARS or getattr(value, name, None) is old for name, old in slots.items()),
    )


def _is_a(value: object, module: str, *names: str) -> bool:
    """Whether a value is of one of a library's classes, if that library has been imported."""
    return any(issubclass(type(value), getattr(sys.modules.get(module), name, ())) for name in names)


def _bytes_of(value: Any, *, is_private: bool) -> int | None:
    """Return the size of an array, a tensor or a data frame that can be saved, or None for anything else.

    An object's own tensors are a model's weights, whose values do not change its work.
    """
    if issubclass(type(value), (bytearray, array.array)):
        return memoryview(value).nbytes
    if _is_a(value, "numpy", "ndarray"):
        return value.nbytes if value.flags.writeable else None
    if _is_a(value, "torch", "Tensor"):
        is_data = not (is_private or value.requires_grad or value.is_inference())
        return value.numel() * value.element_size() if is_data else None
    return 8 * value.size if _is_a(value, "pandas", "DataFrame", "Series") else None


def _save_array(value: Any) -> _Saved:
    """Save what `_bytes_of` gives a size for."""
    if _is_a(value, "torch", "Tensor"):
        tensor, version = value.clone(), value._version
        return _Saved(value, lambda: value._version != version, lambda: value.copy_(tensor))
    if issubclass(type(value), (bytearray, array.array)):
        plain: Any = value[:]
        return _Saved(
            value, lambda: bytes(value) != bytes(plain), lambda: value.__setitem__(slice(None), plain)
        )
    copy = value.copy()
    if _is_a(value, "numpy", "ndarray"):
        return _Saved(value, lambda: value.tobytes() != copy.tobytes(), lambda: value.__setitem__(..., copy))
    return _Saved(value, lambda: not copy.equals(value), lambda: value._update_inplace(copy.copy()))


def _save_stream(value: Any) -> _Saved:
    """Save a file that lies in memory."""
    content, position = value.getvalue(), value.tell()

    def restore() -> None:
        if value.getvalue() != content:
            value.seek(0)
            value.truncate(value.write(content))
        value.seek(position)

    return _Saved(value, lambda: not value.closed and value.tell() != position, restore)


def _is_used_up(iterator: Any) -> bool:
    """Whether an iterator is known to have no more items."""
    if isinstance(iterator, types.GeneratorType):
        return iterator.gi_frame is None
    return not operator.length_hint(iterator, 1)


def _is_users(kind: type) -> bool:
    """Whether a class is the user's own. A library's objects keep caches that are none of the timed data."""
    if kind is types.SimpleNamespace or kind.__module__ == "__main__":
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return bool(file) and not is_library(str(file))


def _parts(value: Any) -> Iterator[Any]:
    """Yield what a function or a wrapping iterator works on."""
    if issubclass(type(value), functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif issubclass(type(value), (types.MethodType, types.BuiltinMethodType)):
        yield value.__self__
    elif issubclass(type(value), (map, filter, zip, enumerate)):
        yield value.__reduce__()[1]


class State:
    """A copy of the data that can be reached from some values."""

    def __init__(self, values: Iterable[object]) -> None:
        self._saved: list[_Saved] = []
        self._volatile: dict[_Saved, Callable[[], object]] = {}  # has changed once, so needs no further look
        self._bytes_left = _MOST_BYTES
        waiting, seen = [(each, False) for each in values], set[int]()
        for value, is_private in waiting:  # it grows
            if id(value) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(value))
                for members, are_private in self._save(value, is_private=is_private):
                    if not SCALARS.issuperset(map(type, members)):
                        waiting += [(each, are_private) for each in members if not _is_constant(each)]
        self._is_whole = len(seen) < _MOST_OBJECTS

    def _save(self, value: Any, *, is_private: bool) -> Iterator[tuple[list[Any], bool]]:
        """Save one object. Yield the objects that it holds, and whether they are private to an object."""
        saved = self._saved
        if issubclass(type(value), dict):
            saved.append(_save_dict(value, is_private=is_private))
            yield list(dict.values(value)), is_private
        elif issubclass(type(value), (list, collections.deque, set)):
            saved.append(_save_container(value, members := list(value)))
            yield members, is_private
        elif issubclass(type(value), tuple):
            yield list(value), is_private
        elif (size := _bytes_of(value, is_private=is_private)) is not None:
            if size <= self._bytes_left:
                self._bytes_left -= size
                saved.append(_save_array(value))
        elif issubclass(type(value), (io.BytesIO, io.StringIO)):
            saved += [] if value.closed else [_save_stream(value)]
        elif issubclass(type(value), types.FunctionType):
            if not is_library(value.__code__.co_filename):
                cells = (cell for cell in value.__closure__ or () if cell != types.CellType())
                yield [cell.cell_contents for cell in cells], True
        elif hasattr(type(value), "__next__") and not _is_users(type(value)) and not _is_used_up(value):
            saved.append(_Saved(value, lambda: _is_used_up(value), None))
        yield list(_parts(value)), is_private
        if _is_users(type(value)) and not issubclass(type(value), type):
            if slots := _slots(value):
                saved.append(_save_slots(value, slots))
            yield [attributes(value), *slots.values()], True

    def changes(self) -> list[_Saved]:
        """Return the saved objects that have changed."""
        return [each for each in self._saved if each.has_changed()]

    def obstacle(self) -> str | None:
        """Return the type of an object that has changed and cannot be put back, if there is one."""
        return next((each.kind for each in self.changes() if not (each.restore and self._is_whole)), None)

    def restore(self) -> None:
        """Put everything back, since a later call may change what the first did not."""
        for each in self._saved:
            if each.restore and each not in self._volatile and each.has_changed():
                self._volatile[each] = each.restore
        self.restore_volatile()

    def restore_volatile(self) -> None:
        """Put back only what has been seen to change. Reading all the rest would empty the CPU's caches."""
        for restore in self._volatile.values():
            restore()
