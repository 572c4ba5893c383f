"""`--explain`: explanations in the terminal."""

from benchseal.output.messages import explanations
from benchseal.output.terminal import console
from benchseal.schemas.result import Result
from benchseal.text import count, duration

_MOST_EXPLANATIONS, _MOST_FUNCTIONS = 6, 5
_HEADERS = ("function", "before", "after", "change", "interval (95%)", "note")


def print_explanations(result: Result) -> None:
    """Print, for the largest explanations, the functions whose time changed."""
    for each in explanations.largest_explanations(result, _MOST_EXPLANATIONS):
        console.say(f"Where the time changed: {explanations.title(each)}", "bold")
        console.say(explanations.overview(each), "dim")
        rows = [
            (
                explanations.function_name(each, row),
                duration(row.baseline_seconds),
                duration(row.variant_seconds),
                console.styled(
                    explanations.signed(row.change_seconds),
                    "" if row.offset_by else "red" if row.change_seconds > 0 else "green",
                ),
                explanations.interval(row),
                explanations.remark(row),
            )
            for row in explanations.largest_changes(each, _MOST_FUNCTIONS)
        ]
        if rows:
            columns = len(_HEADERS) - (not any(row[-1] for row in rows))
            console.print_table(
                _HEADERS[:columns], [row[:columns] for row in rows], right=_HEADERS[1:4], rule=False
            )
        if left := len(each.functions) - len(rows):
            console.say(f"The report has {count(left, 'more function')}.")
        for note in explanations.notes(each, result):
            console.say(note)
        console.say()
    if (left := len(result.explanations) - _MOST_EXPLANATIONS) > 0:
        console.say(f"The report has {count(left, 'more explanation')}.")
