"""Turning users' text and measured numbers into words that are safe to show."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_UNSAFE_IN_FILE_NAME = re.compile(r"""[<>:"/\\|?*%\t\n\ufffd\u2028\u2029]""")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def plain(text: object) -> str:
    """Remove terminal escape codes from text, and replace control characters and direction overrides."""
    return _UNPRINTABLE.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", str(text)).replace("\r\n", "\n"))


def number(value: float, digits: int = 3) -> str:
    """Format a number to `digits` significant digits, with an exponent only if it is very small or large."""
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def duration(seconds: float) -> str:
    """Format seconds in a suitable unit, from ns to hours."""
    if seconds >= 7200:
        return f"{number(seconds / 3600)} h"
    if seconds >= 120:
        return f"{number(seconds / 60)} min"
    for unit in ("s", "ms", "µs"):
        if abs(seconds) >= SECONDS_PER[unit] or seconds == 0:
            return f"{number(seconds / SECONDS_PER[unit])} {unit}"
    return f"{number(seconds * 1e9)} ns"


def size(count: float) -> str:
    """Format a number of bytes in binary units."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= scale:
            return f"{number(count / scale)} {unit}"
    return f"{count:.0f} B"


def quantity(value: float, unit: str) -> str:
    """Format a value with its unit, rescaling times and bytes."""
    if unit in SECONDS_PER:
        return duration(value * SECONDS_PER[unit])
    return size(value) if unit in ("B", "bytes") else f"{number(value)} {unit}".rstrip()


def scalar(value: object) -> str:
    """Format a TOML value as it would be typed on a command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def label(values: Mapping[str, object]) -> str:
    """Format a case or configuration as `rows=1000, mode=wal`."""
    return ", ".join(f"{key}={scalar(value)}" for key, value in values.items())


def count(amount: int, noun: str) -> str:
    """Format an amount with its noun: "1 trial", "1,200 trials"."""
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def and_more(total: int, shown: int, remark: str = "") -> list[str]:
    """Return a line that counts the items that are not shown and ends in `remark`, or none if all are."""
    return [f"and {total - shown:,} more{remark}"] if total > shown else []


def abridged(items: Sequence[str], most: int, remark: str = "") -> list[str]:
    """Return the first `most` items, and if there are more, an item that counts them and ends in `remark`."""

    return [*items[:most], *and_more(len(items), most, remark)]


def some(names: Sequence[str], most: int = 3) -> str:
    """Join the first names with commas, and say how many more there are."""

    return " ".join([", ".join(names[:most]), *and_more(len(names), most)])


def file_name(name: str) -> str:
    """Turn a name into one path component that is safe on every platform.

    A name that had to change gets a hash, so that two names never collide.
    """
    safe = (
        _UNSAFE_IN_FILE_NAME.sub("_", plain(name)).encode("utf-8")[:100].decode("utf-8", "ignore").strip(". ")
    )
    if safe == name and safe and not _WINDOWS_DEVICE.match(safe):
        return safe
    stem, dot, suffix = safe.rpartition(".") if re.search(r"\.\w{1,8}$", safe) else (safe, "", "")
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:8]
    return f"{stem.replace('.', '_')}-{digest}{dot}{suffix}".lstrip("-")
