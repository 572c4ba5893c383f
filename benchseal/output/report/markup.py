"""Small pieces of HTML. Whatever is not `Markup` already is escaped."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from markupsafe import Markup, escape

from benchseal.output.pages import Scale, Tick
from benchseal.text import plain, quantity

TONES = {
    **dict.fromkeys(("holds", "complete", "passed", "clean", "recorded", "selected"), "good"),
    **dict.fromkeys(("refuted", "failed", "cancelled", "interrupted", "findings"), "bad"),
    **dict.fromkeys(("undecided", "incomplete", "running", "unavailable"), "warn"),
}
REPLICATE_TONES = {"a": "c0", "b": "c1"}
_LONGEST_NAME = 160
_LABEL_SIZE, _LABEL_GAP = 12, 6  # pixels
_EMS = {**dict.fromkeys(" .,:;'|!()[]ijlft/r-", 0.42), **dict.fromkeys("MWmw@%…&×=+<>#~^", 1.0)}


def text(value: object) -> Markup:
    """Escape a value, unless it is `Markup` already. None becomes a dash."""
    return value if isinstance(value, Markup) else escape(plain("–" if value is None else value))


def fill(pattern: str, *values: object) -> Markup:
    """Replace each `{}` in trusted HTML by an escaped value."""
    return Markup(pattern.format(*map(text, values)))


def join(parts: Iterable[object], between: str = "") -> Markup:
    """Join escaped parts."""
    return Markup(between.join(map(text, parts)))


def short(name: str, most: int = _LONGEST_NAME) -> str:
    """Shorten a long name by dropping its middle, since commands tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


def pair(first: float, second: float, unit: str, between: str) -> str:
    """Write two quantities, with their unit once if they share it."""
    one, other = quantity(first, unit), quantity(second, unit)
    figure, _, suffix = one.partition(" ")
    return (figure if other.partition(" ")[2] == suffix else one) + between + other


def tone(word: str) -> str:
    """Return the CSS class of a status word."""
    return TONES.get(word, "muted")


def badge(word: str, style: str = "") -> Markup:
    """Draw a word as a badge.

    A verdict's `style` comes from `wording.shown_verdict`, since the word alone does not settle it.
    """
    return fill('<span class="badge {}">{}</span>', style or tone(word), word)


def aside(words: object, style: str = "muted") -> Markup:
    """Write a second, smaller line in a cell, or nothing."""
    return fill('<small class="{}">{}</small>', style, words) if words else Markup()


def note(words: str) -> Markup:
    """Write a paragraph of small print, or nothing."""
    return fill('<p class="note">{}</p>', words) if words else Markup()


def more(omitted: int, what: str, where: str) -> Markup:
    """Say how many entries were left out, and where they are."""
    return note(f"{omitted:,} more {what} are in {where}." if omitted > 0 else "")


def fold(title: object, body: Markup, *, shown: bool) -> Markup:
    """Put content under a title that opens and closes it."""
    return fill("<details{}><summary>{}</summary>{}</details>", " open" if shown else "", title, body)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Collection[str] = (),
    *,
    may_stack: bool = True,
) -> Markup:
    """Draw a table without its empty columns, or nothing if it has no rows.

    On a phone, one with many columns is `stacked`: each row is a block whose cells repeat their headers.
    """
    rows = list(rows)
    used = [place for place in range(len(headers)) if any(row[place] not in ("", None) for row in rows)]
    kinds = {place: ' class="num"' if headers[place] in right else "" for place in used}
    head = "".join(f"<th{kinds[place]}>{text(headers[place])}</th>" for place in used)
    body = "".join(
        "<tr>" + "".join(f"<td{kinds[place]}>{text(row[place])}</td>" for place in used) + "</tr>\n"
        for row in rows
    )
    labels = ";".join(f"--h{n}:'{_css_text(headers[place])}'" for n, place in enumerate(used[1:], 2))
    stacked = f' class="stacked" style="{labels}"' if may_stack and len(used) > 2 else ""
    whole = f"<table{stacked}><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"
    return Markup(f'<div class="scroll">{whole}</div>' if rows else "")


def _css_text(words: str) -> str:
    """Escape text for a string in CSS, within an attribute."""
    return re.sub(r"[^\w ]", lambda found: f"\\{ord(found[0]):x} ", plain(words))


def upright(at: float, style: str) -> str:
    """Draw a vertical line down a whole plot."""
    return f'<line class="{style}" x1="{at}%" x2="{at}%" y2="100%"/>'


def grid(scale: Scale) -> str:
    """Draw a vertical line at each tick."""
    return "".join(upright(tick.at, "grid") for tick in scale.ticks)


def pixels(words: str, size: float) -> float:
    """Estimate the most width that text takes in the usual system fonts."""
    return size * sum(
        _EMS.get(each)
        or (1 if unicodedata.east_asian_width(each) in "WF" else 0.78 if each.isupper() else 0.64)
        for each in words
    )


def tick_labels(scale: Scale, y: str = "12", narrowest: int = 160, wide: int = 330, dy: int = 0) -> str:
    """Draw the labels that fit an axis of `narrowest` pixels, the scale's first ones first.

    Those that need it to be `wide` are spare, and a narrow page hides them. At the ends they turn inwards.
    """

    def turn(tick: Tick) -> float:
        """The share of the label that lies left of its tick."""
        half = pixels(tick.label, _LABEL_SIZE) / 2 - _LABEL_GAP / 2
        return 0 if tick.at / 100 * narrowest < half else 1 if (1 - tick.at / 100) * narrowest < half else 0.5

    def ends(tick: Tick, width: int) -> tuple[float, float]:
        length = pixels(tick.label, _LABEL_SIZE)
        left = tick.at / 100 * width - turn(tick) * length
        return left, left + length + _LABEL_GAP

    kept: dict[Tick, str] = {}
    for width, style in ((narrowest, ""), (wide, ' class="spare"')):
        for tick in scale.ticks:
            left, right = ends(tick, width)
            if all(right <= start or end <= left for start, end in (ends(other, width) for other in kept)):
                kept[tick] = style
    anchors = {0: "start", 0.5: "middle", 1: "end"}
    place = f'y="{y}"' + (f' dy="{dy}"' if dy else "")
    return "".join(
        f'<text{style} x="{tick.at}%" {place} text-anchor="{anchors[turn(tick)]}">{text(tick.label)}</text>'
        for tick, style in sorted(kept.items())
    )


def plot(marks: str, height: int, description: str = "") -> Markup:
    """Wrap marks in an SVG as wide as its place. Without a description it is hidden from screen readers."""
    role = f'role="img" aria-label="{text(description)}"' if description else 'aria-hidden="true"'
    return Markup(f'<svg class="plot" width="100%" height="{height}" {role}>{marks}</svg>')


def stretched(paths: str) -> str:
    """Wrap paths whose coordinates are percentages."""
    return f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{paths}</svg>'


def facts(known: Mapping[str, object]) -> Markup:
    """List names and their values, without those that have none."""
    rows = join(fill("<dt>{}</dt><dd>{}</dd>", name, value) for name, value in known.items() if value)
    return fill("<dl>{}</dl>", rows) if rows else Markup()


def titled(title: str, body: Markup, about: str = "") -> Markup:
    """Put a heading above content, unless it is empty."""
    return fill("<h3>{}</h3>{}{}", title, note(about), body) if body else body
