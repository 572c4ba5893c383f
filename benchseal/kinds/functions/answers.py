"""Reading the answers that workers copied out, and finding the worst difference between two."""

import io
import math
import pickle
import statistics
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchseal.kinds.functions import similarity
from benchseal.kinds.functions.worker.wire import PROTOCOL

# Wide enough for sums in another order, and too narrow for the next type down.
RTOL = {"float64": 1e-9, "float32": 5e-5, "float16": 5e-3, "bfloat16": 4e-2}
_RTOL_OF_OTHERS = {"complex128": 1e-9, "complex64": 5e-5, "float128": 1e-9, "complex256": 1e-9}
_RTOL_OF_BYTES = 0.25  # the 8-bit floats
# A 16-bit float has so little room that rounding alone takes a few elements of a large array beyond the
# default tolerance. Plain attention against PyTorch's own has up to 0.9% there, by up to 4 times.
_STRAY_SHARE, _STRAY_FACTOR = 0.01, 5
# It has up to half of one row there. A mistake at a tile's edge takes nearly all of a row or a column.
_LINE_SHARE, _SHORTEST_LINE = 0.75, 32
_SAMPLED = 4096  # elements from which a typical size is taken
_CHUNK = 1 << 16  # elements compared at once, so that the copies stay in the cache
_SHOWN = 60


@dataclass(frozen=True, eq=False)
class Array:
    """A numpy array or a tensor, with the device and the dtype that it had."""

    library: str  # "torch" or "numpy", as which a user's function is given it
    place: str
    dtype: str
    values: NDArray[Any]

    def __eq__(self, other: object) -> bool:
        """Compare scalars, which may be keys. Larger arrays are compared elsewhere, with a tolerance."""
        return isinstance(other, Array) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        """Return a scalar's content, or a larger array's identity."""
        return id(self) if self.values.ndim else (self.place, self.dtype, self.values.tobytes())


@dataclass(frozen=True)
class Text:
    """A value of the standard library, such as a date, that counts by how it is written."""

    kind: str
    text: object


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame or a series of pandas or polars. A column, and the index, is an Array or a list."""

    library: str
    names: list[Any] | None  # None for a series
    columns: list[Any]
    index: Any  # None where there is none

    def by_path(self, path: str) -> Iterator[tuple[str, Any]]:
        """Yield each column with its path."""
        for place, column in enumerate(self.columns):
            yield path if self.names is None else f"{path}[{_short(self.names[place])}]", column


_HASHABLE = (int, float, str, bytes, Text)


class Fields(dict[str, Any]):
    """A dataclass, which may be a set's member."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(each for each in self.items() if isinstance(each[1], _HASHABLE)))


def _tagged(tag: str, *parts: Any) -> object:
    """Rebuild a value from the tag and parts under which a worker copied it."""
    match tag:
        case "array":
            library, place, dtype, stored, shape, data = parts
            return Array(library, place, dtype, np.frombuffer(data, stored).reshape(shape))
        case "frame":
            return Frame(*parts)
        case "text":
            return Text(parts[0], Decimal(parts[1]) if parts[0] == "Decimal" else parts[1])
        case "complex":
            return complex(*parts)
        case "ordered":
            return OrderedDict(parts[0])
        case "fields":
            return Fields(parts[0])
    return parts[0]


class _SafeUnpickler(pickle.Unpickler):
    """Unpickles plain data only.

    A worker runs the user's code, so nothing that it sends may name anything to call.
    """

    def find_class(self, module: str, name: str) -> object:
        """Allow only the one function that rebuilds tagged values."""
        if name != "tagged":
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return _tagged


def read(data: bytes) -> Any:
    """Decode what a worker sent. Raises ValueError for what no worker would send."""
    try:
        return _SafeUnpickler(io.BytesIO(data)).load()
    except Exception as error:
        raise ValueError(str(error)) from None


class _WorkerPickler(pickle.Pickler):
    """Pickles answers as the tags and parts that `worker/custom_compare.py` rebuilds."""

    def persistent_id(self, value: Any) -> tuple[object, ...] | None:
        """Return the tag and parts of a value whose class the worker lacks."""
        match value:
            case Array(library, _, dtype, values):
                stored = values.dtype.name if library == "torch" else values.dtype.str
                return "array", library, dtype, stored, values.shape, values.tobytes()
            case Frame(library, names, columns, index):
                return "frame", library, names, columns, index
            case Fields() | OrderedDict():
                return "fields", list(value.items())
            case Text(_, text):
                return "text", text
        return None


def for_worker(value: object) -> bytes:
    """Encode answers for the user's own function to compare."""
    stream = io.BytesIO()
    _WorkerPickler(stream, PROTOCOL).dump(value)
    return stream.getvalue()


class Mismatch(NamedTuple):
    """One difference between two answers."""

    text: str
    excess: float = math.inf  # the error over what is allowed; infinite where no tolerance would help


class Deviation(NamedTuple):
    """How far a part of an answer is from the baseline's, whether or not that is allowed."""

    error: float  # the largest, over the size of its element or of the typical one, whichever is larger
    score: float | None = None  # the cosine, or the mean share of the top k
    rows: int = 1  # over which that mean is taken


Findings = Iterator[Mismatch | Deviation]


def _is_number(value: object) -> bool:
    """Whether a value is an int, a float or a complex, and no subclass."""
    return type(value) in (int, float, complex)


def _magnitude(number: complex) -> float:
    """Return a number's magnitude. `abs` would raise for a complex number whose size no float holds."""
    return math.hypot(number.real, number.imag)


def _short(value: object) -> str:
    """Describe a value in a few words."""
    if isinstance(value, Array):
        return f"an array of shape {value.values.shape}"
    if isinstance(value, Frame):
        return "a series" if value.names is None else f"a frame with the columns {_cut(repr(value.names))}"
    if isinstance(value, dict | list | tuple | set | frozenset):
        return f"a {'dataclass' if isinstance(value, Fields) else type(value).__name__} of {len(value)}"
    if isinstance(value, int) and value.bit_length() > 4 * _SHOWN:
        return f"an integer of {value.bit_length()} bits, ending in {abs(value) % 10**9}"
    return _cut(f"{value.kind}({value.text})" if isinstance(value, Text) else repr(value))


def _cut(text: str) -> str:
    """Shorten a text that is too long to show."""
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "…"


def _differs(path: str, got: object, wanted: object, what: str = "is") -> Mismatch:
    """Word a difference that no tolerance would excuse."""
    return Mismatch(f"{path} {what} {got}, where the baseline has {wanted}")


def _as_floats(values: Sequence[Any]) -> NDArray[Any] | None:
    """Return a list of floats as one vector, or else None. In a tuple, each may be a quantity of its own."""
    return np.array(values) if type(values) is list and set(map(type, values)) == {float} else None


def typical_size(values: NDArray[Any]) -> float:
    """Return the median magnitude, without zeros, and without the largest, which may be a mask's filler."""
    flat = values.reshape(-1)
    sizes = np.abs(flat[:: flat.size // _SAMPLED | 1]).astype(float)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    lesser = sizes[sizes < sizes.max()]
    return float(np.median(lesser if lesser.size else sizes))


def typical_sizes(answers: Sequence[object]) -> dict[str, float]:
    """Return the typical magnitude at each path, over several answers.

    A sum that happens to cancel has the rounding errors of its terms.
    """
    sizes: dict[str, list[float]] = {}

    def visit(path: str, value: Any) -> None:
        vector = value.values if isinstance(value, Array) else _as_floats(value)
        if vector is not None or type(value) in (float, complex):
            vector = np.array([value]) if vector is None else vector
            if vector.dtype.kind in "fc":
                sizes.setdefault(path, []).append(typical_size(vector))
        elif isinstance(value, Frame):
            for where, column in value.by_path(path):
                visit(where, column)
        elif isinstance(value, dict):
            for key, each in value.items():
                visit(f"{path}[{_short(key)}]", each)
        elif type(value) in (list, tuple):
            for place, each in enumerate(value):
                visit(f"{path}[{place}]", each)

    for answer in answers:
        visit("answer", answer)
    return {path: statistics.median(each) for path, each in sizes.items()}


@dataclass(frozen=True)
class Comparer:
    """Compares two answers. An element may be off by `atol + rtol × |the baseline's|`.

    By default `rtol` is the dtype's, and `atol` is `rtol` times the typical element. A fixed `atol` would
    pass anything where the answers are small, as a long softmax's are. With a `measure`, arrays of floats are
    held to that instead.
    """

    rtol: float | None = None
    atol: float | None = None
    usual: Mapping[str, float] = field(default_factory=dict)  # from `typical_sizes`
    measure: str | None = None  # "cosine" or "top-k"
    at_least: float = 1  # of a cosine. A share of the top k is judged over many calls, and so not here
    k: int = 1

    def compare(self, got: object, wanted: object) -> tuple[Mismatch | None, list[Deviation]]:
        """Return the difference that exceeds the tolerance most, if any, and how far off each part is."""
        worst, deviations = None, []
        for found in self._walk("answer", got, wanted):
            if isinstance(found, Deviation):
                deviations.append(found)
            elif found.excess == math.inf:
                return found, deviations
            elif worst is None or found.excess > worst.excess:
                worst = found
        return worst, deviations

    def worst(self, got: object, wanted: object) -> Mismatch | None:
        """Return the difference that exceeds the tolerance most, or None if the answers agree."""
        return self.compare(got, wanted)[0]

    def _walk(self, path: str, got: Any, wanted: Any) -> Findings:
        """Yield the differences between two values, going into their containers."""
        if not self.measure and type(got) is type(wanted) and got == wanted:
            return
        if isinstance(got, Array) and isinstance(wanted, Array):
            yield from self._compare_arrays(path, got, wanted)
        elif isinstance(got, Frame) and isinstance(wanted, Frame):
            yield from self._compare_frames(path, got, wanted)
        elif _is_number(got) and _is_number(wanted):
            yield from self._compare_numbers(path, got, wanted)
        elif isinstance(got, dict) and isinstance(wanted, dict):
            if odd := got.keys() ^ wanted.keys():
                yield self._odd_one(path, odd, got, "key")
                return
            if type(got) is type(wanted) is OrderedDict and list(got) != list(wanted):
                yield Mismatch(f"{path} has its keys in another order than the baseline's")
            for key in wanted:
                yield from self._walk(f"{path}[{_short(key)}]", got[key], wanted[key])
        elif isinstance(got, set | frozenset) and isinstance(wanted, set | frozenset):
            if got != wanted:
                yield self._odd_one(path, got ^ wanted, got, "member")
        elif type(got) in (list, tuple) and type(wanted) in (list, tuple) and len(got) == len(wanted):
            ours, theirs = _as_floats(wanted), _as_floats(list(got))
            if ours is not None and theirs is not None:
                yield from self._compare_floats(path, theirs, ours, "float64")
                return
            for place, pair in enumerate(zip(got, wanted, strict=True)):
                yield from self._walk(f"{path}[{place}]", *pair)
        elif isinstance(got, str | bytes | bytearray) and type(got) is type(wanted) and got != wanted:
            pairs = enumerate(zip(got, wanted, strict=False))
            first = next((place for place, (a, b) in pairs if a != b), min(len(got), len(wanted)))
            start = max(0, first - _SHOWN // 4)
            yield _differs(path + f"[{start}:]" * bool(start), _short(got[start:]), _short(wanted[start:]))
        elif got != wanted:
            yield _differs(path, _short(got), _short(wanted))

    def _odd_one(self, path: str, odd: Any, got: Any, noun: str) -> Mismatch:
        """Word a key or member that only one of the answers has."""
        one = min(odd, key=_short)
        how = ("has", "lacks") if one in got else ("lacks", "has")
        return Mismatch(f"{path} {how[0]} the {noun} {_short(one)}, which the baseline {how[1]}")

    def _compare_numbers(self, path: str, got: Any, wanted: Any) -> Findings:
        """Compare two numbers. An integer of the baseline's is exact, and an estimate of it is wrong."""
        if got == wanted:
            return
        if type(wanted) is int or (type(got) is int and got.bit_length() > 1000):
            yield _differs(path, _short(got), _short(wanted))
            return
        error, usual = _magnitude(got - wanted), self.usual.get(path, 0)
        size = max(_magnitude(wanted), usual if self.rtol is None and self.atol is None else 0)
        if error <= (RTOL["float64"] if self.rtol is None else self.rtol) * size < math.inf:
            yield Deviation(error / size if error else 0)
        else:
            yield from self._compare_floats(path, np.array(got * 1.0), np.array(wanted), "float64")

    def _compare_frames(self, path: str, got: Frame, wanted: Frame) -> Findings:
        """Compare two frames' names, columns and, where both have one, indexes."""
        if got.names != wanted.names:
            yield _differs(path, _short(got), _short(wanted))
            return
        for (where, theirs), ours in zip(got.by_path(path), wanted.columns, strict=True):
            yield from self._walk(where, *_alike_columns(theirs, ours))
        if got.index is not None and wanted.index is not None:
            yield from Comparer()._walk(f"{path}.index", *_alike_columns(got.index, wanted.index))

    def _compare_arrays(self, path: str, got: Array, wanted: Array) -> Findings:
        """Compare two arrays' shapes, dtypes, devices and elements."""
        theirs, ours = got.values, wanted.values
        if theirs.shape != ours.shape:
            yield _differs(path, theirs.shape, ours.shape, "has the shape")
        elif got.dtype != wanted.dtype and not (self.measure and theirs.dtype.kind == ours.dtype.kind == "f"):
            yield _differs(path, got.dtype, wanted.dtype, "has the dtype")
        elif got.place != wanted.place:
            yield _differs(path, got.place, f"it on {wanted.place}", "is on")
        elif ours.dtype.kind in "fc":
            yield from self._compare_floats(path, theirs, ours, wanted.dtype)
        elif (wrong := (theirs != ours) & ((theirs == theirs) | (ours == ours))).any():  # NaT is like NaN
            index = np.unravel_index(wrong.argmax(), ours.shape)
            first = _differs(path + _index(index), theirs[index], ours[index])
            yield Mismatch(f"{first.text}; {wrong.sum():,} of {ours.size:,} elements differ")

    def _compare_floats(self, path: str, got: NDArray[Any], wanted: NDArray[Any], dtype: str) -> Findings:
        """Compare floats by the measure, or else within the tolerance, as a single number always is."""
        if self.measure and wanted.size > 1:
            return self._measure_floats(path, got, wanted)
        return self._within_tolerance(path, got, wanted, dtype)

    def _measure_floats(self, path: str, got: NDArray[Any], wanted: NDArray[Any]) -> Findings:
        """Score two arrays by the measure. Their NaNs and infinities must still be the same."""
        finite = np.isfinite(got) & np.isfinite(wanted)
        if (odd := ~(finite | (got == wanted) | (np.isnan(got) & np.isnan(wanted)))).any():
            index = np.unravel_index(odd.argmax(), wanted.shape)
            yield _differs(path + _index(index), got[index], wanted[index])
            return
        error = _relative_error(got, wanted, typical_size(wanted))
        if self.measure == "cosine":
            yield Deviation(error, score := similarity.cosine(got, wanted))
            if score < self.at_least:
                text = f"{path} has a cosine of {score:.6g} with the baseline's, below {self.at_least:g}"
                yield Mismatch(text, 2 - score)
        elif wanted.shape[-1] <= self.k:
            yield Mismatch(
                f"{path} has rows of {wanted.shape[-1]}, so any answer has its top {self.k}; set a lower k"
            )
        else:
            shares = similarity.top_k_shares(got, wanted, self.k)
            yield Deviation(error, float(shares.mean()), shares.size)

    def _within_tolerance(self, path: str, got: NDArray[Any], wanted: NDArray[Any], dtype: str) -> Findings:
        """Compare floats within the tolerance, a chunk at a time, and yield the worst element."""
        rtol = (RTOL | _RTOL_OF_OTHERS).get(dtype, _RTOL_OF_BYTES) if self.rtol is None else self.rtol
        atol, size = self.atol, max(typical_size(wanted) if wanted.size > 1 else 0, self.usual.get(path, 0))
        if atol is None:  # hardware may flush what is below the smallest normal number
            limits = np.finfo(wanted.dtype)
            least = limits.smallest_subnormal if dtype == "float16" else limits.tiny
            atol = max(rtol * size, float(least)) if rtol else 0
        theirs, ours = got.reshape(-1), wanted.reshape(-1)
        wide = np.promote_types(np.result_type(theirs, ours), np.float32)
        beyond, worst, place, largest = np.zeros(ours.size, bool), 0.0, 0, 0.0
        for start in range(0, ours.size, _CHUNK):
            a, b = (each[start : start + _CHUNK].astype(wide, copy=False) for each in (theirs, ours))
            largest = max(largest, _relative_error(a, b, size))
            with np.errstate(all="ignore"):
                error, sizes = np.abs(a - b), np.abs(b)
                allowed = atol + rtol * sizes
                if (fine := (error <= allowed) & np.isfinite(sizes)).all():
                    continue
                fine |= (a == b) | (np.isnan(a) & np.isnan(b))
                excess = np.where(fine, 0, np.nan_to_num(error / allowed, nan=np.inf, posinf=np.inf))
            beyond[start : start + _CHUNK] = ~fine
            if excess.max() > worst:
                worst, place = float(excess.max()), start + int(excess.argmax())
        yield Deviation(largest)
        may_stray = dtype in ("float16", "bfloat16") and self.rtol is None and self.atol is None
        if may_stray and 0 < worst <= _STRAY_FACTOR and _are_scattered(beyond.reshape(wanted.shape)):
            return
        if wrong := np.count_nonzero(beyond):
            index = np.unravel_index(place, wanted.shape)
            text = _differs(path + _index(index), str(theirs[place]), str(ours[place])).text
            share = f"; {wrong:,} of {ours.size:,} elements differ" if ours.size > 1 else ""
            measurable = np.isfinite(theirs[place]) and np.isfinite(ours[place])
            yield Mismatch(
                f"{text}{share} (rtol {rtol:g}, atol {atol:.2g})",
                min(worst, 1e300) if measurable else math.inf,
            )


def _are_scattered(marked: NDArray[np.bool_]) -> bool:
    """Whether the marked elements of an array are few, and fill none of its rows or columns."""
    axes = (axis for axis in range(marked.ndim)[-2:] if marked.shape[axis] >= _SHORTEST_LINE)
    return bool(
        marked.mean() <= _STRAY_SHARE and all(marked.mean(axis).max() <= _LINE_SHARE for axis in axes)
    )


def _relative_error(got: NDArray[Any], wanted: NDArray[Any], typical: float) -> float:
    """Return the largest finite difference, each over the larger of its two elements and the typical one."""
    with np.errstate(all="ignore"):
        errors = np.abs(got - wanted) / np.maximum(np.maximum(np.abs(got), np.abs(wanted)), typical)
    return float(errors.max(initial=0, where=np.isfinite(errors)))


def _alike_columns(got: Any, wanted: Any) -> tuple[Any, Any]:
    """Put two columns into one form. Libraries choose their own widths of integers, and units of time."""
    if not (isinstance(got, Array) and isinstance(wanted, Array)):
        return _as_list(got), _as_list(wanted)
    kinds = {got.values.dtype.kind, wanted.values.dtype.kind}
    if kinds <= {"i", "u"} or kinds in ({"M"}, {"m"}):
        return replace(got, dtype=wanted.dtype), wanted
    return got, wanted


def _as_list(column: Any) -> Any:
    """Return a column as a list, with None for NaN, by which pandas marks a missing number."""
    if not isinstance(column, Array):
        return column
    return [None if each != each else each for each in column.values.tolist()]


def _index(index: Sequence[Any]) -> str:
    """Write an array's index as `[1, 2]`."""
    return f"[{', '.join(str(int(each)) for each in index)}]" if index else ""
