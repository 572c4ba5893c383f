"""SVG charts of a nightly run and a bisection. They have the width of the UI's column, to avoid scaling."""

import textwrap

from benchseal.bisect.records import Bisection
from benchseal.history.chart import commit_label
from benchseal.history.records import Step, Trend
from benchseal.output import pages
from benchseal.text import count

_WIDTH = 584  # of an artifact's column in a window of 1280 px
_HEADING_CHARS = 66  # characters of a heading that fit in it
_MAX_RUNS = 60


def trend_chart(series: Trend, step: Step) -> str:
    """Draw a series' newest runs in order, marking the stretch in which `step` began."""
    ids = [point.run_id for point in series.points]
    old, new = step.places or (ids.index(step.last_old_run), ids.index(step.first_new_run))
    first = max(0, min(len(ids) - _MAX_RUNS, old - 3))
    points = series.points[first:]
    values = [point.value for point in points]
    return pages.render(
        "benchseal.tasks",
        "trend.svg",
        width=_WIDTH,
        step=step,
        points=points,
        began=(old - first, new - first),
        x=pages.Scale(-0.5, len(points) - 0.5),
        y=pages.linear_scale(min(values), max(values), ticks=4, label=series.subject.format),
        commit=commit_label,
        heading=textwrap.wrap(
            f"{step.subject.title}: {step.movement}", _HEADING_CHARS, max_lines=4, placeholder="…"
        ),
    )


def bisection_chart(found: Bisection) -> str:
    """Draw each measured commit's cost relative to the first's.

    A culprit on a branch is drawn at its merge.
    """
    costs, span = [point.cost for point in found.points], found.range
    places = {point.commit: point.place for point in found.points}
    steps = {each.merged_by or each.commit: each.commit[:12] for each in found.culprits}
    heading = f"Cost over {count(found.commits, 'commit')}, by {found.metric}"
    return pages.render(
        "benchseal.tasks",
        "bisection.svg",
        width=_WIDTH,
        found=found,
        heading=textwrap.shorten(heading, _HEADING_CHARS, placeholder="…"),
        colour="#16713a" if found.direction == "improvement" else "#b8262d",
        steps={places[commit]: name for commit, name in steps.items() if commit in places},
        band=span and span.places,
        x=pages.Scale(-0.5, found.commits + 0.5),
        y=pages.linear_scale(min(costs), max(costs), ticks=4, label=lambda cost: f"{cost:.4g}×"),
    )
