"""The report's table of a ranking: every candidate with its status, and its speedup or its error."""

from markupsafe import Markup

from benchseal.output.messages.ranking import HEADERS
from benchseal.output.report.markup import badge, join, more, note, short, table
from benchseal.output.view import ResultView
from benchseal.schemas import documents

_MOST_ROWS = 300
_METHOD = (
    "The pilot raced all the candidates, and its leaders were then measured afresh. Figures that are marked "
    "“in the pilot” are rough, and took part in that choice."
)


def candidates_html(view: ResultView) -> Markup:
    """Tabulate a ranking, or return nothing for any other run."""
    if not view.ranking:
        return Markup()
    rows = [
        (short(row.name), badge(row.status, row.tone), row.change, short(row.note, 400))
        for row in view.ranking[:_MOST_ROWS]
    ]
    rest = more(len(view.ranking) - _MOST_ROWS, "candidates", documents.RESULT)
    return join([table([each.capitalize() for each in HEADERS], rows), rest, note(_METHOD)])
