"""A reproduction beside its original."""

from markupsafe import Markup

from benchseal.output.messages import reproduction
from benchseal.output.report.markup import badge, facts, fill, join, more, note, short, table, titled
from benchseal.schemas import documents
from benchseal.schemas.result import Result

_MOST_ROWS = 60
_TONES = {"confirmed": "good", "contradicted": "bad", "undecided": "warn"}


def original_html(result: Result) -> Markup:
    """Tabulate both runs' findings, and what differs between their machines."""
    found = result.reproduces
    assert found
    rows = sorted(reproduction.rows(result), key=lambda row: row[3] not in ("contradicted", "undecided"))
    findings = [
        (short(name), one, other, outcome and badge(outcome, _TONES[outcome]))
        for name, one, other, outcome in rows[:_MOST_ROWS]
    ]
    differing = reproduction.differences(found)
    moved = [[fill("<code>{}</code>", short(path)) for path in pair] for pair in found.moved.items()]
    known = {
        "Outcome": badge(found.outcome, _TONES[found.outcome]),
        "Original run": fill("<code>{}</code>", found.run_id),
        "Its seal": fill("<code>{}</code>", found.seal_sha256),
    }
    return join(
        [
            facts(known),
            table(("Question", "Original", "This run", "Outcome"), findings),
            more(len(rows) - _MOST_ROWS, "rows", documents.RESULT),
            note("Each interval stands by itself. The runs were never paired, so neither is called faster."),
            titled(
                "What differs",
                table(
                    ("Kind", "Name", "Original", "This run"),
                    [[*map(short, row)] for row in differing[:_MOST_ROWS]],
                )
                or note("Nothing that was recorded of the machines, the programs or the packages."),
            ),
            more(len(differing) - _MOST_ROWS, "differences", documents.RESULT),
            titled(
                "Paths that were changed in the commands", table(("Original", "This run"), moved[:_MOST_ROWS])
            ),
        ]
    )
