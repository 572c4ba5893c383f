"""`publish`: writing a store's history as a static site."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.options import Json, StoreOption
from benchseal.history import publishing
from benchseal.output.terminal import console
from benchseal.text import abridged, count

_MAX_WITHHELD_LISTED = 5


def publish(
    folder: Path,
    /,
    *,
    campaign: Annotated[tuple[str, ...], Parameter(show_default=False, json_list=False)] = (),
    not_secret: Annotated[tuple[str, ...], Parameter(show_default=False, json_list=False)] = (),
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Write the overview, the charts and the reports as a static site. A run with a secret is withheld.

    For example:
        benchseal publish site/

    For example:
        benchseal publish site/

    Args:
        folder: The site's folder. An earlier site there is updated, and your own files are left alone.
        campaign: Only the campaign of this name. Repeatable.
        not_secret: A file, variable or flag that only looks as if it held a secret. Repeatable.
    """
    done = publishing.publish(folder, campaigns=campaign, not_secret=not_secret, store=store)
    withheld = [f"{each.name}: {each.reason}" for each in done.withheld]
    for line in abridged(withheld, _MAX_WITHHELD_LISTED, ", which --json lists"):
        console.note(f"warning: withheld: {line}", "yellow")
    if not done.campaigns:
        console.note("warning: the site has no campaigns. Check --store.", "yellow")
    if json:
        console.print_json(done.document())
    else:
        amount = f"{count(len(done.campaigns), 'campaign')} and {count(done.reports, 'report')}"
        console.say(f"Published {amount}: {done.path}")
    return 0
