"""`--explain`: explanations in the terminal."""

from benchseal.analysis import explanations
from benchseal.analysis.result import Result
from benchseal.cli import output
from benchseal.report.markup import short
from benchseal.text import count, duration

_MOST_EXPLANATIONS, _MOST_FUNCTIONS = 6, 5
_HEADERS = ("function", "before", "after", "change", "interval (95%)", "note")


def print_explanations(result: Result) -> None:
    for each in explanations.weightiest(result, _MOST_EXPLANATIONS):
        output.say(f"Where the time changed: {explanations.title(each)}", "bold")
        output.say(explanations.overview(each), "dim")
        rows = [
            (
                short(row.name, 80),
                duration(row.baseline_seconds),
                duration(row.variant_seconds),
                output.styled(
                    explanations.signed(row.change_seconds),
                    "" if row.offset_by else "red" if row.change_seconds > 0 else "green",
                ),
                explanations.interval(row),
                explanations.remark(row),
            )
            for row in explanations.leading(each, _MOST_FUNCTIONS)
        ]
        if rows:
            columns = len(_HEADERS) - (not any(row[-1] for row in rows))
            output.print_table(_HEADERS[:columns], [row[:columns] for row in rows], right=_HEADERS[1:4])
        if left := len(each.functions) - len(rows):
            output.say(f"The report has {count(left, 'more function')}.")
        for note in explanations.notes(each, result):
            output.say(note)
        output.say()
    if (left := len(result.explanations) - _MOST_EXPLANATIONS) > 0:
        output.say(f"The report has {count(left, 'more explanation')}.")
