"""`history` and `prune`: showing campaigns' figures over time, and removing old runs."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich.text import Text

from benchseal.cli.options import Json, StoreOption
from benchseal.errors import InputError
from benchseal.files import write_atomic
from benchseal.history import retention
from benchseal.history.chart import commit_label
from benchseal.history.overview import Overview, read_overview
from benchseal.history.page import render_history, report_links_for_file
from benchseal.history.records import History, Regression, Trend, by_cause, describe_cause
from benchseal.history.trend import read_history
from benchseal.output.terminal import console
from benchseal.store.lookup import open_store
from benchseal.text import count

STYLES = {"regression": "red", "improvement": "green"}
_SPARKLINE_RUNS = 20
_MAX_MISSED_LISTED = 5
_STATUS_STYLES = {"standing": "red", "unconfirmed": "yellow", "accepted": "dim"}


def history(
    name: str | None = None, /, *, html: Path | None = None, store: StoreOption = None, json: Json = False
) -> int:
    """Show what is slower than it was in all campaigns, or one campaign's series, steps and missed nights.

    For example:
        benchseal history
        benchseal history parser --html history.html

    Args:
        name: The campaign's name, as `benchseal list` shows it.
        html: Also write that campaign's history to this file, as an offline page.
    """
    if name is None:
        if html:
            raise InputError("--html writes one campaign's page. Name it, or run: benchseal publish site/")
        overview = read_overview(store)
        console.print_json(overview.document()) if json else _show_overview(overview)
        return 3 if any(each.error for each in overview.campaigns) else 0
    if html and (html.is_dir() or not html.absolute().parent.is_dir()):
        raise InputError(f"{html} cannot be written. Give --html a file's name in a folder that exists.")
    found = read_history(name, store)
    if html:
        write_atomic(html, render_history(found, report_links_for_file(name, store, html)))
    for warning in found.warnings:
        console.note(f"warning: {warning.message}", "yellow")
    if json:
        console.print_json(found.document())
    else:
        _show(found)
        console.say(f"Page: {html}" if html else "For charts, add --html FILE.", "dim")
    return 0


def _show_overview(overview: Overview) -> None:
    if not overview.campaigns:
        console.say(
            "There is no history yet. Start one with `benchseal nightly` or `backfill`, or check --store."
        )
        return
    rows = [
        (each.name, each.series, night.started_at[:10] if night else "–", night.outcome if night else "–")
        for each in overview.campaigns
        for night in [each.last_night]
    ]
    console.print_table(("campaign", "series", "last night", "outcome"), rows, ("series",))
    console.say()
    for each in overview.campaigns:
        if each.error:
            console.error(f"{each.name}: {each.error}")
        if missed := each.stopped:
            console.say(f"{each.name}, stopped: missed {missed.dates}: {missed.reason}", "yellow")
        if each.stopped_series:
            first, *others = each.stopped_series
            more = f" and {len(others)} more series" if others else ""
            console.say(f"{each.name}, no longer measured: {first.subject.title}{more}", "yellow")
    for each in overview.campaigns:
        show_regressions(each.name, each.open)
    if not any(each.open or each.error for each in overview.campaigns):
        console.say("No regression is open.", "green")


def show_regressions(name: str, regressions: Sequence[Regression]) -> None:
    """Print one line for each cause of a campaign's regressions."""
    for cause in by_cause(regressions):
        console.say(
            f"{name}, {cause[0].label}: {describe_cause(cause)}", _STATUS_STYLES.get(cause[0].status, "")
        )


def _show(found: History) -> None:
    ordered = sorted(found.series, key=lambda each: each.subject.place)
    for place, members in groupby(ordered, key=lambda each: each.subject.place):
        series = list(members)
        console.say(f"{found.name} on {place}", "bold")
        console.print_table(
            ("series", "runs", "trend", "latest", "commit"), map(_row, series), ("runs", "latest")
        )
        console.say()
        steps = sorted((step for each in series for step in each.steps), key=lambda step: step.created_at)
        for step in steps:
            confirmation = "confirmed" if step.confirmed_by else "not confirmed by a rerun"
            console.say(f"{step.direction}, {confirmation}: {step.message}", STYLES[step.direction])
        console.say("" if steps else "No lasting step was found.\n")
    if not found.series:
        console.say(f"No run of {found.name} has given any figures.")
    if earlier := found.missed_nights[:-_MAX_MISSED_LISTED]:
        console.say(
            f"Missed {count(sum(each.nights for each in earlier), 'night')} up to {earlier[-1].until[:10]}"
        )
    for missed in found.missed_nights[-_MAX_MISSED_LISTED:]:
        console.say(f"Missed {missed.dates}: {missed.reason}", "yellow")
    show_regressions(found.name, [each for each in found.regressions if each.status != "mended"])


def _row(series: Trend) -> Sequence[object]:
    last = series.points[-1]
    return (
        series.subject.title,
        len(series.points),
        _sparkline(series),
        series.subject.format(last.value),
        commit_label(last),
    )


def _sparkline(series: Trend) -> Text:
    """Draw the newest runs, on a scale of at least 5% so that a steady series looks steady."""
    bars = "_.-:=+*#" if console.console().options.ascii_only else "▁▂▃▄▅▆▇█"
    points = [(index, point) for index, point in enumerate(series.points) if not point.rerun][
        -_SPARKLINE_RUNS:
    ]
    values = [point.value for _, point in points] or [0]
    middle = (max(values) + min(values)) / 2
    span = max(max(values) - min(values), abs(middle) / 20) or 1
    starts = {series.ends(step)[1]: STYLES[step.direction] for step in series.steps}
    line = Text()
    for index, point in points:
        line.append(bars[round(((point.value - middle) / span + 0.5) * 7)], starts.get(index, "cyan"))
    return line


def prune(
    name: str | None = None,
    /,
    *,
    keep_last: int | None = None,
    keep_days: float | None = None,
    dry_run: bool = False,
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Delete old runs. Their figures stay in the history, and a run that is in use or followed stays whole.

    For example:
        benchseal prune --keep-last 30 --dry-run

    Args:
        name: Only this campaign's runs.
        keep_last: Keep this many of each campaign's newest runs.
        keep_days: Keep the runs made within this many days. With both rules, either one keeps a run.
        dry_run: Say what would be deleted, and delete nothing.
    """
    from benchseal.remote.retention import prune_sent

    pruned = retention.prune(name, keep_last=keep_last, keep_days=keep_days, dry_run=dry_run, store=store)
    sent = prune_sent(open_store(store), {each.run_id for each in pruned.deleted}, dry_run=dry_run)
    pruned = pruned.model_copy(update={"sources": [*pruned.sources, *sent]})
    if json:
        console.print_json(pruned.document())
        return 0
    verb = "Would delete" if dry_run else "Deleted"
    for each in pruned.deleted:
        console.say(f"{verb} {each.path}: {each.reason}")
    for checkout in (*pruned.checkouts, *pruned.sources):
        console.say(f"{verb} {checkout.path}: {checkout.reason}")
    for each in pruned.spared:
        console.say(f"Keeping {each.path}: {each.reason}", "yellow")
    console.say(
        f"{verb} {count(len(pruned.deleted), 'run')}, leaving {pruned.kept:,}. The history stays whole.",
        "bold",
    )
    return 0
