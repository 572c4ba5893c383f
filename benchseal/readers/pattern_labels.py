"""Work out which benchmark a number in free text belongs to, from the words round it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from benchseal.readers.units import unit_at

PARAMETERS = "size|threads|batch|concurrency|depth|width|len|length|dim|workers"

_REACH = 300  # characters of a line that count, on each side of the number
_TOKEN = re.compile(
    r"\d+(?:[x×]\d+)+"  # a shape
    r"|(?P<number>\d[\w.,:+-]*?(?<=\d)(?![\d.,:+-]*\d))"
    r"|[A-Z]\w*(?:/[\w=.-]*\w)+"  # Sort/size=10
    r"|[^\W\d](?:[\w/.:<>-]*[\w>])?"
)
_COUNTER = re.compile(
    r"(?i)(?<![a-z])(run|rep|repeat|repetition|iter|iteration|round|trial|epoch|step|pass|loop|sample|try|"
    r"attempt|lap|seed|pid|rank|worker|thread|request|req)[-_/:.]?\d+"
)
_RANDOM = re.compile(
    r"(?i)\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]+|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,})\b"
    r"|\btmp[\w.]{6,}|\d{4}-\d\d-\d\dT[\d:.,]+Z?"
)
_PARAMETER = re.compile(
    rf"(?i)(?<![^\W_])(n|{PARAMETERS})(?:[=:] ?| )"
    r"(\d+(?:x\d+)*(?: ?[kmg]i?b?\b)?)(?![.\d])"
)
_HEADING = re.compile(
    r"(?i)\s*(?:[=#*-]{2,}|#\s|\[[^]]*\]\s*$|(?:bench(?:mark)?|test|case|name|pkg|suite)\b)"
)


class Label(NamedTuple):
    """Identifies a number.

    `name` is the words before it; the settings matter only if those are not enough.
    """

    name: str
    settings: dict[str, str]


def label_numbers(text: str, spans: Sequence[tuple[int, int]]) -> list[Label]:
    """Return a label for each number. Counters, times of day and other figures are no part of one."""
    found: list[Label] = []
    headings = _headings(text, [start for start, _ in spans])
    for index, ((start, end), heading) in enumerate(zip(spans, headings, strict=True)):
        previous = spans[index - 1][1] if index else 0
        following = spans[index + 1][0] if index + 1 < len(spans) else len(text)
        _, first, before = text[max(previous, start - _REACH) : start].rpartition("\n")
        after, last, _ = text[end : min(following, end + _REACH)].partition("\n")
        shares_line = bool(index and not first and start - previous <= _REACH)
        name = _words(before)
        if shares_line and found[-1].name.endswith(name):  # "times: 1 ms, 2 ms"
            found.append(found[-1])
            continue
        if shares_line or not (last or index + 1 == len(spans)):
            after = ""
        settings = {
            word.lower(): value for word, value in _PARAMETER.findall(f"{heading}\n{before}\n{after}")
        }
        settings |= {"under": _words(heading), "then": _words(after) if name else ""}
        found.append(Label(name or _words(after), {key: value for key, value in settings.items() if value}))
    return _drop_counting_n(found)


def without_counters(text: str) -> str:
    """Remove what differs between repetitions, such as the 3 of `run3`, ids and timestamps."""
    return _COUNTER.sub(r"\1", _RANDOM.sub("0", text))


@lru_cache(1024)
def _words(text: str) -> str:
    """Return a text's words. Digits stay only where they are part of a name, as in `fib_10` and `Sort/64`."""
    text = without_counters(text)
    words, position = [], 0
    while token := _TOKEN.search(text, position):
        position = unit_at(text, token.end())[1] if token["number"] else token.end()
        if not token["number"]:
            words.append(re.sub(r"(?<!:):[\d.]+$", "", token[0]))
    return " ".join(words)


def _headings(text: str, positions: Sequence[int]) -> Iterator[str]:
    """Yield for each position the line that it is indented under, or else the last title."""
    outline: list[tuple[int, str]] = []
    title, index, end = "", 0, 0
    for line in text.split("\n"):
        end += len(line) + 1
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        while outline and outline[-1][0] >= indent:
            outline.pop()
        has_number = positions[index] < end
        while positions[index] < end:
            yield f"{title} {outline[-1][1]}" if outline and outline[-1][1] != title else title
            index += 1
            if index == len(positions):
                return
        if not has_number:
            outline.append((indent, line[:_REACH]))
            if _HEADING.match(line) and _words(line[:_REACH]):
                title = line[:_REACH]


def _drop_counting_n(found: list[Label]) -> list[Label]:
    """Drop the setting `n` if it only counts 1, 2, 3, and so is no size."""
    values = list(dict.fromkeys(label.settings["n"] for label in found if "n" in label.settings))
    if any(values == [str(first + step) for step in range(len(values))] for first in (0, 1)):
        for label in found:
            label.settings.pop("n", None)
    return found
