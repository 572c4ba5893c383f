"""A reproduction beside its original, in the terminal."""

from benchseal.analysis import reproduction_words
from benchseal.analysis.result import Result
from benchseal.cli import output

_MOST_ROWS = 40
_STYLES = {"confirmed": "green", "contradicted": "red", "undecided": "yellow", "": ""}


def print_side_by_side(result: Result) -> None:
    found = result.reproduces
    assert found
    rows = sorted(
        reproduction_words.rows(result), key=lambda row: row[3] not in ("contradicted", "undecided")
    )
    findings = [(*row[:3], output.styled(row[3], _STYLES[row[3]])) for row in rows]
    output.say(f"\nBeside run {found.run_id}, whose seal is sha256 {found.seal_sha256}:\n")
    for headers, lines in (
        (("question", "original", "this run", "outcome"), findings),
        (("differs", "name", "original", "this run"), reproduction_words.differences(found)),
    ):
        if lines:
            output.print_table(headers, lines[:_MOST_ROWS])
            rest = len(lines) - _MOST_ROWS
            output.say(f"and {rest:,} more, which --json lists\n" if rest > 0 else "")
