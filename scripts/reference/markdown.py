"""Writing pages and tables, and collecting what has no description."""

from collections.abc import Iterable, Sequence

problems: list[str] = []


def described(text: str | None, subject: str, where: str) -> str:
    """Return a description on one line. If there is none, note that as a problem and say where it goes."""
    if not (text and text.strip()):
        problems.append(f"{subject} has no description. Add {where}.")
    return " ".join((text or "").split())


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, or nothing if it has no rows."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]]) if lines[1:] else ""


def either(words: Sequence[str]) -> str:
    """Join alternatives, as in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def anchor(heading: str) -> str:
    """Return the link target that GitHub gives a heading."""
    return "#" + "".join(each for each in heading.lower().replace(" ", "-") if each.isalnum() or each in "-_")


def page_of(title: str, source: str, parts: Iterable[str]) -> str:
    """Join paragraphs into a page, with a note for editors on where its text comes from."""
    note = f"<!-- Written by `make docs` from {source}. Edit those, not this file. -->"
    return "\n\n".join([f"# {title}", note, *filter(None, parts)]) + "\n"
