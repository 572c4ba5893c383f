"""The trials that failed, with their errors."""

from collections.abc import Sequence

from markupsafe import Markup

from benchseal.output.failed_trials import Failure
from benchseal.output.report.links import Links
from benchseal.output.report.markup import fill, join, more, short
from benchseal.schemas import documents

_MOST_SHOWN = 12


def failures_html(found: Sequence[Failure], link: Links) -> Markup:
    """Show each group of failures, with its first error."""
    shown = (
        fill(
            '<div class="callout bad failure"><p><b>{}</b>: {}, {}</p>{}{}</div>',
            short(each.first.variant),
            each.extent,
            short(each.place),
            fill("<pre>{}</pre>", short(each.first.error, 2000)) if each.first.error else "",
            link.files(each.attempt.path, [documents.SAMPLES]),
        )
        for each in found[:_MOST_SHOWN]
    )
    return join([*shown, more(len(found) - _MOST_SHOWN, "kinds of failure", documents.SAMPLES)])
