"""Parse the unit that a program prints after a number, as a multiple of a unit that never rescales."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """`factor` of `base`: a millisecond is 1/1000 of "s", and a bare `k` is 1000 of ""."""

    base: str
    factor: Fraction = Fraction(1)


_SECONDS = {
    name: Fraction(seconds)
    for seconds, names in {
        "1e-12": "ps psec picosecond",
        "1e-9": "ns nsec nanosecond nano",
        "1e-6": "us µs μs usec µsec μsec microsecond micro",
        "1e-3": "ms msec millisecond milli",
        "1": "s sec second",
        "60": "min minute",
        "3600": "h hr hour",
        "86400": "day",
    }.items()
    for name in names.split()
}
_MULTIPLES = {"k": 1000} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("KMGTP", 1)
    for suffix, base in (("", 1000), ("i", 1024))
}
_NUMERALS = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_SPELLED_PREFIX = re.compile(r"(?i)^(?:kilo|mega|giga|tera|kibi|mebi|gibi|tebi)")
_FRACTIONS = {"m": "1e-3", "u": "1e-6", "µ": "1e-6", "μ": "1e-6", "n": "1e-9"}
_QUANTITIES = {
    name: base
    for base, names in {
        "B": "b byte bytes",
        "bit": "bit bits",
        "bit/s": "bps",
        "FLOP": "flop",
        "FLOP/s": "flops",
        "Hz": "hz",
        "J": "j",
        "W": "w",
    }.items()
    for name in names.split()
}
# These are units only behind a prefix or in a rate: "12 items" may be a sentence's next word.
_COUNTED = re.compile(
    r"(op|iop|ip|elem|element|item|req|request|it|iter|tok|token|msg|row|sample|pixel|px|cycle|event|key|"
    r"hash|h|pp|qp|rp|tp|fp|node|line|record|packet|call)s?"
)
_WORD = r"[^\W\d_]+"
_UNIT = re.compile(
    rf"(?P<gap>[ \t\xa0\u202f]*)[\[(]?(?:(?P<multiple>[kKMGT]|{'|'.join(_NUMERALS)}) (?={_WORD}))?"
    rf"(?P<top>{_WORD}|%)?(?:(?: ?/ ?| per )(?P<per>{_WORD}))?"
)
_IS_A_KEY = re.compile(r"\w|[ \t]*=|:[ \t]*\d")  # the "min" of "avg=2 min=1"
_BEFORE_A_NUMBER = re.compile(r"[ \t]+\d")


def unit_at(text: str, position: int) -> tuple[Unit, int]:
    """Return the unit at `position` and where it ends. An ordinary word is no unit."""
    found = _UNIT.match(text, position)
    assert found
    top, per, end = found["top"] or "", found["per"], found.end()
    multiple = _MULTIPLES.get(found["multiple"]) or _NUMERALS.get(found["multiple"], 1)
    is_key = _IS_A_KEY.match(text, end) or (top == "min" and not per and _BEFORE_A_NUMBER.match(text, end))
    unit = None if is_key and found["gap"] else _unit(top, per, attached=not found["gap"])
    if unit:
        return unit if multiple == 1 else Unit(unit.base, unit.factor * multiple), end
    return (
        (Unit("", Fraction(multiple)), found.end("multiple")) if found["multiple"] else (Unit(""), position)
    )


@lru_cache(256)
def _unit(top: str, per: str | None, *, attached: bool) -> Unit | None:
    unit = _simple_unit(top)
    if per and (seconds := _seconds(per)):
        base, factor = unit or Unit(top)
        return Unit(f"{base.removesuffix('/s')}/s", factor / seconds)
    if unit is None and top and (attached or top == "%"):
        return Unit(top)  # not understood, so it can only be compared with itself
    return unit  # "ns/op" is a time


def _seconds(word: str) -> Fraction | None:
    word = word.lower() if len(word) > 2 or word in ("MS", "US", "NS") else word
    return _SECONDS.get(word) or (_SECONDS.get(word.removesuffix("s")) if len(word) > 2 else None)


def _prefix_symbol(found: re.Match[str]) -> str:
    """Abbreviate a prefix: "mega" is "M", and "mebi" is "Mi"."""
    letter = found[0][0].upper()
    return f"{letter}i" if found[0].endswith("bi") else letter


def _simple_unit(word: str) -> Unit | None:
    if seconds := _seconds(word):
        return Unit("s", seconds)
    if multiple := _MULTIPLES.get(word) or _NUMERALS.get(word):
        return Unit("", Fraction(multiple))
    if word[1:] in ("J", "W") and word[0] in _FRACTIONS:
        return Unit(word[1:], Fraction(_FRACTIONS[word[0]]))
    if word in ("mb", "gb", "tb", "kib", "mib", "gib", "tib", "gflops", "mflops", "tflops"):
        word = word.capitalize()[:-1] + word[-1].upper()
    word = _SPELLED_PREFIX.sub(_prefix_symbol, word)
    for length in (0, 2, 1):
        prefix, stem = word[:length], word[length:]
        if (prefix and prefix not in _MULTIPLES) or (not prefix and stem in ("b", "j", "w")):
            continue
        stem = "bit" if stem == "b" else stem
        if base := _QUANTITIES.get(stem.lower()) or (prefix and _COUNTED.fullmatch(stem.lower()) and stem):
            return Unit(base, Fraction(_MULTIPLES.get(prefix, 1)))
    return None


def parse(name: str) -> Unit:
    """Parse a unit as a campaign or a tool names it. One that is not understood is its own base."""
    unit, end = unit_at(name, 0)
    return unit if end == len(name) else Unit(name)


def convert(value: float, unit: str, wanted: str) -> float | None:
    """Convert `value` to the `wanted` unit, or return None when that measures something else."""
    have, want = parse(unit), parse(wanted)
    return scaled(value, have.factor / want.factor) if have.base == want.base else None


def scaled(value: float, factor: Fraction) -> float:
    """Multiply exactly in decimal, so that 1.9 ms comes back from seconds as 1.9."""
    try:
        return float(Fraction(repr(value)) * factor)
    except OverflowError:
        return float("inf")


def is_measure(base: str) -> bool:
    """Whether this is bytes, seconds or the like, or a rate of them, and not a count of things."""
    return base.removesuffix("/s") in {"s", *_QUANTITIES.values()}
