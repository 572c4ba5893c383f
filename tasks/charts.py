"""Charts for artifacts. The UI scales a picture to its column, so they are drawn at that width."""

import textwrap
from collections.abc import Sequence

from benchseal import pages
from benchseal.analysis import wording
from benchseal.analysis.result import Result
from benchseal.history.page import commit_of
from benchseal.history.records import Step, Trend
from benchseal.report import forest
from benchseal.report.markup import short, tone

WIDTH = 584  # of an artifact's column in a window of 1280 px
_LINE = 66  # characters of a heading that fit in it
_MOST_ROWS = 60
_MOST_RUNS = 60


def _lines(text: str) -> Sequence[str]:
    return textwrap.wrap(text, _LINE, max_lines=4, placeholder="…")


def forest_plot(result: Result) -> str:
    """A row's name and figures have a line of their own, which leaves the whole width to its interval."""
    shown = result.model_copy(update={"comparisons": result.comparisons[:_MOST_ROWS]})
    return pages.render(
        "benchseal.tasks",
        "forest.svg",
        width=WIDTH,
        result=result,
        panels=list(forest.panels(shown)),
        omitted=len(result.comparisons) - len(shown.comparisons),
        thresholds=forest.thresholds,
        speedup=wording.speedup,
        lines=_lines,
        short=short,
        tone=tone,
    )


def trend_chart(series: Trend, step: Step) -> str:
    """A series' newest runs in their order, with the stretch in which `step` began."""
    ids = [point.run_id for point in series.points]
    old, new = (sum(each < run for each in ids) for run in (step.last_old_run, step.first_new_run))
    first = max(0, min(len(ids) - _MOST_RUNS, old - 3))
    points = series.points[first:]
    values = [point.value for point in points]
    return pages.render(
        "benchseal.tasks",
        "trend.svg",
        width=WIDTH,
        step=step,
        points=points,
        began=(old - first, new - first),
        x=pages.Scale(-0.5, len(points) - 0.5),
        y=pages.linear_scale(min(values), max(values), ticks=4, label=series.subject.format),
        commit=commit_of,
        lines=_lines,
        short=short,
    )
