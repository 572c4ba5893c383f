"""A reproduction beside its original."""

from markupsafe import Markup

from benchseal.core.study import case_id
from benchseal.output.messages import reproduction, wording
from benchseal.output.report.markup import aside, badge, facts, fill, join, more, note, short, table, titled
from benchseal.schemas import documents
from benchseal.schemas.result import Measurement, Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import label

_MOST_ROWS = 60
_OF_SOLO_RUNS = "Each variant ran alone for these. A change measured in lockstep is not their ratio."
_RUNS = ("Original", "This run")
_TONES = {"confirmed": "good", "contradicted": "bad", "undecided": "warn"}


def _medians(contents: StoredRun, result: Result) -> Markup:
    """Tabulate each variant's own median in both runs.

    These are result.json's, since the original's samples are not at hand. In lockstep they are of solo runs.
    """
    first, moved = contents.original.result, contents.moves.text

    def key(each: Measurement) -> tuple[str, ...]:
        return moved(each.variant), each.metric, moved(label(dict(sorted(case_id(each.case)))))

    def median(each: Measurement | None) -> Markup:
        if each is None:
            return Markup("not measured")
        return join([wording.format_median(each), aside("does not count" if each.unsound else "", "bad")])

    before, now = ({key(each): each for each in run.measurements} for run in (first, result))
    rows = [
        (
            join([short(each.variant), aside(short(wording.metric_name(each.metric) + wording.where(each)))]),
            median(before.get(place)),
            median(now.get(place)),
        )
        for place, each in (before | now).items()
    ]
    in_lockstep = any(each.mode == "lockstep" for run in (first, result) for each in run.comparisons)
    return titled(
        "Medians",
        table(("Variant", *_RUNS), rows[:_MOST_ROWS], _RUNS, may_stack=False)
        + more(len(rows) - _MOST_ROWS, "medians", documents.RESULT),
        _OF_SOLO_RUNS if in_lockstep else "",
    )


def original_html(contents: StoredRun, result: Result) -> Markup:
    """Tabulate both runs' findings and medians, and what differs between their machines."""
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
        "Original run": fill("<code>{}</code>", found.run_id),
        "Its seal": fill("<code>{}</code>", found.seal_sha256),
    }
    return join(
        [
            table(("Question", "Original", "This run", "Outcome"), findings),
            more(len(rows) - _MOST_ROWS, "rows", documents.RESULT),
            note("Each interval stands by itself. The runs were never paired, so neither is called faster."),
            _medians(contents, result),
            titled(
                "What differs",
                table(
                    ("Name", *_RUNS),
                    [
                        (join([short(name), aside(kind)]), short(one), short(other))
                        for kind, name, one, other in differing[:_MOST_ROWS]
                    ],
                )
                or note("Nothing that was recorded of the machines, the programs or the packages."),
            ),
            more(len(differing) - _MOST_ROWS, "differences", documents.RESULT),
            titled(
                "Paths that were changed in the commands", table(("Original", "This run"), moved[:_MOST_ROWS])
            ),
            facts(known),
        ]
    )
