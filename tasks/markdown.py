"""Building Markdown in which users' text cannot act as markup."""

import base64
import re
from collections.abc import Iterable, Sequence

from benchseal.output.pages.markdown import escaped
from benchseal.text import plain

__all__ = ["escaped", "fenced", "inline_svg", "link", "table"]


def fenced(text: object) -> str:
    """Put text in a Markdown code block that it cannot break out of."""
    body = plain(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}\n{body}\n{fence}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, with every cell escaped."""
    lines = [[*map(escaped, headers)], ["---"] * len(headers), *([*map(escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def link(words: str, address: str) -> str:
    return f"[{escaped(words)}]({address})"


def inline_svg(svg: str, description: str) -> str:
    """Embed an SVG as a Markdown image. An image artifact would also print the whole data URL under it."""
    return "!" + link(description, "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode())
