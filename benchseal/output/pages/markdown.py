"""Users' text in Markdown, for GitHub and for the Prefect UI alike."""

import re

from benchseal.text import plain

_SPECIAL = re.compile(
    r"[\\`*_\[\]<>|~&$#!@]"
    r"|:(?=\S)|(?<=www)\."  # an emoji's name, or an address that would become a link
    r"|^-(?=[- ]*$)|^[-+](?= |$)",  # a rule, or an item of a list
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^\d+(?=[.)]( |$))")


def one_line(text: object) -> str:
    """Return a text without control characters, with each run of whitespace as one space."""
    return " ".join(plain(text).split())


def escaped(text: object) -> str:
    """Escape a text as one line that renders as it was typed, wherever in a line it is put."""
    return _NUMBERED.sub(r"\g<0>\\", _SPECIAL.sub(r"\\\g<0>", one_line(text)))
