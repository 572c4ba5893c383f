"""The whole number, with its unit, of which a pattern's group matched all or a part."""

import math
import re
from typing import NamedTuple

from benchseal.readers.csv_tables import is_number
from benchseal.readers.source import UnreadableError
from benchseal.readers.units import Unit, unit_at

_REACH = 64  # how far from the group a number's other digits are looked for
_SPACING = re.compile("(?<=\\d)[ '\xa0\u202f\u2009\u2019](?=\\d{3}(?!\\d))")
_THOUSANDS = re.compile(r"\d{1,3}((,\d{3}){2,}(\.\d*)?|(,\d{3})+\.\d*)")  # the commas can be nothing else
_PLAIN = re.compile(
    "(?:\\d+(?:['_\xa0\u202f\u2009\u2019]\\d{3}(?!\\d))*(?:\\.\\d+)*|(?<![\\w.])\\.\\d+)(?:[eE][-+]?\\d+)?"
)
_WITH_COMMAS = re.compile(r"\d+(?:[.,]\d+)+")
_WITH_SPACES = re.compile(r"(?<![\w.,])\d{1,3}(?: \d{3}(?!\d))+(?:[.,]\d+)?")
_CLASS_OR_COUNT = re.compile(r"\[(?:\\.|[^]\\])*\]|\{\d*,\d*\}")
_SPREAD = re.compile(r" *\(?(?:±|\+/?-) *[\d.]+\)?(?= *[^\W\d])")  # "1.2 ± 0.1 ms"
_HOURS_AND_MINUTES = re.compile(
    r"(?<![\w.])(?=\d+ ?[hm])(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:(\d+(?:\.\d+)?) ?s(?:ec)?)?(?!\w)"
)
_CLOCK = re.compile(r"(?<![\w.])(?<!\d:)(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)(?![\d:])")
_ELAPSED = re.compile(r"(?i)elapsed|wall|real|time|total|took|duration")
_MORE_BEFORE = re.compile(r"(?:[\d.]|\d\D|\d ?(?:h|m|min) ?)\Z")
_MORE_AFTER = re.compile(r"\d|\D[-+]?\d| ?[hm]")


class PrintedNumber(NamedTuple):
    """A number found in text, with its unit and its position."""

    number: float
    unit: Unit
    start: int
    end: int  # of the unit


def read_printed(found: re.Match[str]) -> PrintedNumber:
    """Read the whole number, with its unit, of which a pattern's group matched all or a part.

    Raises UnreadableError where the text could be two different numbers, or is none.
    """
    text, group = found.string, min(found.re.groups, 1)
    captured = found[group] or ""
    start = found.start(group) + len(captured) - len(captured.lstrip())
    end = start + len(captured.strip())
    _number(captured)
    if _MORE_BEFORE.search(text, max(0, start - 6), start) or _MORE_AFTER.match(text, end):
        _refuse_partial_match(found, start, end)
        if duration := _duration(text, start, end):
            return duration
        if whole := _enclosing_match(_PLAIN, text, start, end):
            start, end = whole.span()
    spread = _SPREAD.match(text, end)
    unit, unit_end = unit_at(text, spread.end() if spread else end)
    return PrintedNumber(_number(text[start:end]), unit, start, unit_end)


def _duration(text: str, start: int, end: int) -> PrintedNumber | None:
    """Read `1m30.5s`, or `1:30.50` where the line speaks of time."""
    found = _enclosing_match(_HOURS_AND_MINUTES, text, start, end)
    if found is None or sum(map(bool, found.groups())) < 2:
        line = (
            text[max(0, start - _REACH) : start].rpartition("\n")[2] + text[end : end + 16].partition("\n")[0]
        )
        found = _enclosing_match(_CLOCK, text, start, end) if _ELAPSED.search(line) else None
    if found is None:
        return None
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return PrintedNumber(_number(str(hours * 3600 + minutes * 60 + seconds)), Unit("s"), *found.span())


def _enclosing_match(shape: re.Pattern[str], text: str, start: int, end: int) -> re.Match[str] | None:
    """Return the match of `shape` that contains `start..end`, if there is one."""
    for found in shape.finditer(text, max(0, start - _REACH), end + _REACH):
        if found.end() >= end:
            return found if found.start() <= start else None
    return None


def _refuse_partial_match(found: re.Match[str], start: int, end: int) -> None:
    """Raise if the group may be only a part of a number.

    A comma or a space between digits may group them or separate two numbers, and only the pattern can say
    which.
    """
    text = found.string
    for shape, separator in ((_WITH_COMMAS, ","), (_WITH_SPACES, " ")):
        whole = _enclosing_match(shape, text, start, end)
        if whole is None or not is_number(whole[0]):
            continue
        outside = [at for at in range(*whole.span()) if text[at] == separator and not start <= at < end]
        if not outside or any(_is_spelled_out(found, at) for at in outside):
            continue
        if separator == "," or _spaces_group_digits(whole, start):
            raise UnreadableError(
                f"the pattern found {text[start:end]!r}, which may be only a part of {whole[0]!r}; "
                "if that is one number, set LC_ALL=C or widen the group, "
                f"and if not, match the {separator!r} outside the group"
            )


def _is_spelled_out(found: re.Match[str], at: int) -> bool:
    """Whether the pattern itself matches this separator, and so knows of the number beyond it."""
    if found.string[at] == " ":
        return found.start() < at < found.end() - 1
    return found.start() <= at < found.end() and "," in _CLASS_OR_COUNT.sub("", found.re.pattern)


def _spaces_group_digits(whole: re.Match[str], start: int) -> bool:
    """Whether spaces group this number's digits. They usually separate numbers, as in "run 3 125 ms"."""
    if whole[0].count(" ") > 1 or " 0" in whole[0]:
        return True
    if whole.start() == start:
        return bool(unit_at(whole.string, whole.end())[0].base)
    return whole.string.endswith(": ", 0, whole.start())


def _number(text: str) -> float:
    digits = _SPACING.sub("", text.strip()) if " " not in text.strip() or text.count(" ") > 1 else text
    try:
        number = float(digits.replace(",", "") if _THOUSANDS.fullmatch(digits) else digits)
    except ValueError:
        advice = (
            "its comma could be a decimal point or a separator, so set LC_ALL=C"
            if "," in text
            else "narrow the pattern's group"
        )
        raise UnreadableError(f"the pattern found {text[:40]!r}, which is not a number; {advice}") from None
    if not 0 <= number < math.inf:
        raise UnreadableError(f"it is {text.strip()}, and a ratio needs a finite value above zero")
    return number
