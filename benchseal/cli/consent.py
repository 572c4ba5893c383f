"""Showing what someone else's campaign would run, and asking before it does."""

import sys
from collections.abc import Iterable

from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.reproduce.preview import Section


def show_preview(sections: Iterable[Section]) -> None:
    """Print a campaign's preview on stderr, and the warning that nothing confines it."""
    for title, lines in sections:
        console.note(f"\n{title}:", "bold")
        console.note("\n".join(f"  {line}" for line in lines))
    console.note(
        "\nThese commands, and the scripts and builds that they start, run as you: with your files, your "
        "variables and your network. There is no sandbox.",
        "yellow",
    )


def ask_for_consent() -> None:
    """Raise InputError unless the user types yes."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was run. There is no terminal to ask at: read the above, then add --yes.")
    console.note("Run them? Type yes:", "bold")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was run.")
