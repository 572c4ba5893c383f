"""The report of a combined run. `combined.html` has its order and its prose."""

from markupsafe import Markup

from benchseal.output.combined.view import CombinedView, RunView
from benchseal.output.messages.wording import full_stop
from benchseal.output.pages import render
from benchseal.output.report import attempts, first_screen
from benchseal.output.report.forest import forest_html
from benchseal.output.report.markup import aside, badge, fill, more, short, table
from benchseal.schemas import documents
from benchseal.schemas.combined import RUNS

_MOST_ROWS, _MOST_DRAWN = 40, 12  # comparisons in the first table; runs that have a plot


def render_combined(view: CombinedView, *, links: str = "") -> str:
    """Render one offline page. `links` is the URL of the run's data/ folder, for a page elsewhere."""
    found, answer = view.table(_MOST_ROWS), view.answer
    rows = [
        [
            fill('<span class="change {}">{}</span>', tone, cell)
            if cell and tone != "plain" and header in ("change", "verdict")
            else short(cell)
            for header, cell in zip(found.headers, cells, strict=True)
        ]
        for cells, tone in found.rows
    ]

    def link(run: RunView) -> Markup:
        return fill(
            '<a href="{}">{}</a>', f"{links}{RUNS}/{run.row.run_id}/data/{documents.REPORT}", run.row.run_id
        )

    runs = [
        (
            fill("{}{}", link(each), aside(each.name)),
            badge(each.row.status),
            short(full_stop(each.view.answer), 400),
        )
        for each in view.runs
    ]
    return render(
        "benchseal.output.report",
        "combined.html",
        result=view.result,
        title=short(view.title, 240),
        answer=answer,
        sentence=full_stop(answer.text),
        problems=first_screen.lines_html(list(view.problems())),
        figures=table(found.headers, rows, right=["median"]) + more(found.left_out, "rows", documents.RESULT),
        caveats=first_screen.lines_html(list(view.warnings())),
        created=attempts.moment(view.result.created_at),
        runs=table(("Run", "Status", "Its own answer"), runs),
        plots=[(each.name, forest_html(each.view)) for each in view.runs[:_MOST_DRAWN]],
    )
