"""Markdown in which users' text stays text."""

import base64
import re
from collections.abc import Iterable, Sequence

from benchseal.output.pages.markdown import escaped
from benchseal.text import plain

__all__ = ["escaped", "fenced", "link", "picture", "table"]


def fenced(text: object) -> str:
    """Users' text as a Markdown code block that it cannot leave."""
    body = plain(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}\n{body}\n{fence}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, with every cell escaped."""
    lines = [[*map(escaped, headers)], ["---"] * len(headers), *([*map(escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def link(words: str, address: str) -> str:
    return f"[{escaped(words)}]({address})"


def picture(svg: str, description: str) -> str:
    """An image artifact would show the same, and under it the whole of this address."""
    return "!" + link(description, "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode())
