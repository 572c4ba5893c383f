"""A reproduction beside its original, in the terminal."""

from benchseal.output.messages import reproduction
from benchseal.output.terminal import console
from benchseal.schemas.result import Result
from benchseal.text import and_more

_MOST_ROWS = 40
_STYLES = {"confirmed": "green", "contradicted": "red", "undecided": "yellow", "": ""}


def print_side_by_side(result: Result) -> None:
    """Print a reproduction's findings beside its original's, and what differed."""
    found = result.reproduces
    assert found
    rows = sorted(reproduction.rows(result), key=lambda row: row[3] not in ("contradicted", "undecided"))
    findings = [(*row[:3], console.styled(row[3], _STYLES[row[3]])) for row in rows]
    console.say(f"\nBeside run {found.run_id}, whose seal is sha256 {found.seal_sha256}:\n")
    for headers, lines in (
        (("question", "original", "this run", "outcome"), findings),
        (("differs", "name", "original", "this run"), reproduction.differences(found)),
    ):
        if lines:
            console.print_table(headers, lines[:_MOST_ROWS])
            console.say("".join(and_more(len(lines), _MOST_ROWS, ", which --json lists\n")))
