"""`backfill`: a history of past commits, for a campaign, a command or a suite."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.backfill import driver, messages
from benchseal.backfill.commits import split_range
from benchseal.backfill.records import Backfill, BackfilledSeries
from benchseal.bisect.template import CampaignTemplate
from benchseal.cli import inline_campaign
from benchseal.cli.inline_campaign import Inputs, Lists, Lockstep, repeated
from benchseal.cli.options import Accept, Json, Settings, StoreOption, Verbose
from benchseal.cli.suite import suite_document
from benchseal.config.loader import parse_overrides
from benchseal.config.placeholders import escape_unknown
from benchseal.config.shell import display
from benchseal.errors import InputError
from benchseal.history.acceptance import apply_trailers
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.process.signals import signals_as_interrupts
from benchseal.store.lookup import open_store
from benchseal.text import count, file_name

_STYLES = {"regression": "red", "improvement": "green"}
_MOST_ROWS, _TITLE_CHARS = 40, 40


@signals_as_interrupts()
def backfill(
    revisions: str,
    command: str | None = None,
    /,
    *,
    campaign: Path | None = None,
    suite: Annotated[tuple[str, ...], repeated("--suite")] = (),
    tags: bool = False,
    every: int | None = None,
    build: str | None = None,
    variant: str | None = None,
    settings: Settings = (),
    keywords: Annotated[str | None, Parameter(name="-k")] = None,
    tool: str | None = None,
    name: str | None = None,
    metric: str | None = None,
    prepare: Annotated[str | None, Parameter(name=("--prepare", "-p"))] = None,
    check: str | None = None,
    lists: Lists = (),
    inputs: Inputs = (),
    margin: float | None = None,
    precision: float | None = None,
    layouts: int | None = None,
    lockstep: Lockstep = None,
    timeout: float | None = None,
    budget: float | None = None,
    fresh: bool = False,
    accept: Accept = (),
    direct: Annotated[bool, Parameter(show=False)] = True,  # always so; accepted because `run` has it
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Measure past commits or tags beside a common one, and name the commits that changed the speed.

    The result is a history that later nights continue. The same command goes on where it stopped, and
    later measures only the new commits.

    For example:
        benchseal backfill v1.0..main ./bench --build make

    Args:
        revisions: OLD..NEW, as in v1.0..main. Both ends are measured.
        command: What to time, in a private checkout of each commit. {here} is your own folder.
        campaign: Measure this campaign file's variant, in place of a command.
        suite: Measure the benchmark suite in this folder, or these packages or files of it. Repeatable.
        tags: Measure the tagged commits first, in place of evenly spaced ones.
        every: Measure every Nth commit first, or every Nth tag. Default: about 20 commits, or all tags.
        build: Run first, untimed, in each checkout. A commit that does not build is skipped.
        variant: Which of the campaign's, if it has several besides its baseline.
        keywords: Only the suite's benchmarks whose names match this regular expression.
        tool: Which tool's suite to run, where a folder has several.
        name: The name of the history. Default: the campaign's, or one made from the command.
        metric: For a command: wall, cpu, user, system, peak_rss or instructions.
        prepare: Run before each run of the command.
        check: Run after each run of the command. A commit that fails it is skipped.
        lists: NAME A,B,C: a series for each value of {NAME} in the command.
        inputs: A file, folder or glob that the command depends on, to be frozen. Repeatable.
        margin: Steps within this fraction do not matter. Default: 0.02.
        precision: Measure each commit to within this fraction either way. Default: the margin, if quick.
        layouts: Link each commit this many more ways. Default: 48. 0 is off.
        lockstep: Run the commits at once on one core. Default: where the pilot finds them fit for it.
        timeout: Seconds that one run may take. Default: 20 times the newest commits' time, plus 10.
        budget: Seconds for this call, builds included. The same command goes on from there.
        fresh: Measure everything again, in place of adding to the stored backfill.
    """
    console.manner.verbose, console.manner.stdout_is_taken = verbose, json
    if sum(map(bool, (command, campaign, suite))) != 1:
        raise InputError("Give one thing to measure: a command, --campaign FILE or --suite FOLDER.")
    misplaced = {
        "-k and --tool are for --suite.": not suite and (keywords or tool),
        "--variant and --set are for --campaign.": not campaign and (variant or settings),
        "--metric, --prepare, --check, -L and --inputs are for a command.": not command
        and (metric or prepare or check or lists or inputs),
    }
    if problem := next((text for text, holds in misplaced.items() if holds), None):
        raise InputError(f"{problem} Leave them out.")
    if suite:
        keys = {"paths": None if suite == (".",) else list(suite), "k": keywords, "tool": tool}
        template = _suite_template(split_range(revisions)[0], keys, build)
    else:
        template = CampaignTemplate.from_arguments(
            command,
            campaign,
            variant=variant,
            overrides=parse_overrides(settings),
            metric=metric,
            build=build,
            hooks={hook: (given,) for hook, given in {"prepare": prepare, "check": check}.items() if given},
            cases=inline_campaign.command_cases(lists, (), "1"),
            inputs=inputs,
        )
    template = template.with_measure(
        margin=margin, precision=precision, layouts=layouts, lockstep=lockstep, timeout=timeout
    )
    observer = TerminalProgress(keep_notes=True)
    found = driver.backfill(
        revisions,
        template.accepting(accept),
        tags=tags,
        every=every,
        name=name,
        budget=budget,
        store=store,
        fresh=fresh,
        observer=observer,
        invocation=inline_campaign.command_line(),
    )
    if found.series:
        apply_trailers(open_store(store), file_name(found.name), template.root, observer)
    if json:
        console.print_json(found.document())
    else:
        _show(found, store)
    return found.exit_code()


def _suite_template(oldest: str, keys: Mapping[str, object], build: str | None) -> CampaignTemplate:
    """Make a template of what `benchseal suite` would run here, under the same names."""
    document = suite_document(
        {key: value for key, value in keys.items() if value} | {"rev": [oldest]}, {}, None
    )
    if build:
        document["build"] = escape_unknown(build, {"here"})
    return CampaignTemplate.from_project(inline_campaign.project_of(document, look=False), {})


def _show(found: Backfill, store: str | None) -> None:
    is_brief = len(found.series) == 1 and len(found.series[0].points) <= _MOST_ROWS
    for series in found.series if is_brief or console.manner.verbose else ():
        _show_points(found, series)
    if found.skipped:
        console.say(f"Skipped {count(len(found.skipped), 'commit')}; --json says why.", "dim")
    for caveat in found.warnings:
        console.say(f"Warning: {caveat.message}", "yellow")
    if found.series:
        words = [
            "benchseal",
            "history",
            found.name,
            *(["--store", store] if store else []),
            "--html",
            "history.html",
        ]
        console.say(f"Charts: {display(words)}", "dim")
    place_of = found.places()
    steps = [(series, step) for series in found.series for step in series.steps]
    for series, step in sorted(steps, key=lambda pair: place_of[pair[1].commit]):
        console.say(messages.describe_step(found, series, step), _STYLES[step.direction])
    console.say(found.summary, "bold")


def _show_points(found: Backfill, series: BackfilledSeries) -> None:
    commit_of = {each.commit: each for each in found.commits}
    heading = (
        f"{messages.series_title(series)} against {messages.commit_name(commit_of[found.reference or ''])}"
    )
    rows = [
        (
            messages.commit_name(commit),
            commit.date[:10],
            "baseline" if point.commit == found.reference else messages.describe_ratio(point, series),
            commit.title if len(commit.title) <= _TITLE_CHARS else f"{commit.title[: _TITLE_CHARS - 1]}…",
        )
        for point in series.points
        for commit in [commit_of[point.commit]]
    ]
    console.say()
    console.print_table(("commit", "date", heading, "subject"), rows, ())
    console.say()
