"""`bisect`: the commit that changed a command's speed, or a campaign's."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.bisect import driver, messages
from benchseal.bisect.records import Bisection, Question
from benchseal.bisect.template import CampaignTemplate, variant_name
from benchseal.cli import inline_campaign
from benchseal.cli.hyperfine_flags import HyperfineFlags
from benchseal.cli.inline_campaign import Inputs, Lists, Lockstep, NoShell, Runs, Scans, Step
from benchseal.cli.options import Accept, Json, Settings, StoreOption
from benchseal.cli.run import Sign
from benchseal.config.loader import parse_overrides
from benchseal.errors import InputError
from benchseal.output.result_table import TableOptions
from benchseal.output.summaries import read_result
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.output.terminal.results import print_findings
from benchseal.process.signals import signals_as_interrupts
from benchseal.schemas import documents
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.lookup import open_store
from benchseal.store.run import Run
from benchseal.text import count, duration, label

_MAX_SKIPPED_LISTED = 10


@signals_as_interrupts()
def bisect(
    good: str,
    bad: str,
    command: str | None = None,
    /,
    *,
    build: str | None = None,
    campaign: Path | None = None,
    variant: str | None = None,
    settings: Settings = (),
    metric: str | None = None,
    margin: float | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    fresh: bool = False,
    explain: bool = False,
    prepare: Annotated[str | None, Parameter(name=("--prepare", "-p"))] = None,
    check: str | None = None,
    conclude: Annotated[str | None, Parameter(name=("--conclude", "-C"))] = None,
    warmup: Annotated[int | None, Parameter(name=("--warmup", "-w"))] = None,
    runs: Runs = None,
    precision: float | None = None,
    layouts: int | None = None,
    lockstep: Lockstep = None,
    same_output: bool = False,
    scans: Scans = (),
    step: Step = "1",
    lists: Lists = (),
    no_shell: NoShell = False,
    inputs: Inputs = (),
    accept: Accept = (),
    direct: Annotated[bool, Parameter(show=False)] = True,  # always so; accepted because `run` has it
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Annotated[bool, Parameter(name=("--verbose", "-v"))] = False,
    more: HyperfineFlags = HyperfineFlags(),  # noqa: B008 - it is frozen
) -> int:
    """Find the commit that made a command slower, or faster. Exits 0 only if it names one.

    For example:
        benchseal bisect v1.7 v1.8 ./bench --build make

    Args:
        good: The older revision.
        bad: The newer one.
        command: What to time, in a private checkout of each commit. {here} is your own folder.
        build: Run first, untimed, in each checkout. A commit that does not build is skipped.
        campaign: Measure this campaign file's variant, in place of a command.
        variant: Which one, if the campaign has several besides its baseline.
        metric: wall, cpu, user, system, peak_rss or instructions; or one of the campaign's.
        margin: Steps within this fraction do not matter. Default: 0.02.
        timeout: Seconds that one run of the command may take. A commit that takes longer is slow.
        budget: Seconds for everything, builds included. The same command with a larger one goes on.
        fresh: Begin again. Otherwise the same command goes on from where it was stopped.
        explain: Profile each culprit and its parent, and say which functions changed.
        prepare: Run before each run.
        check: Run after each run. A commit that fails it is skipped.
        conclude: Run last after each run, whatever happened.
        warmup: Untimed runs of each commit before each replicate. Default: 1.
        runs: Runs of each commit, when the two ends are compared and when a culprit is confirmed.
            Default: until the answer is known.
        precision: In those comparisons, go on until the interval is within this fraction either way.
        layouts: Link each commit this many more ways. Default: 48. 0 is off.
        lockstep: Run the commits at once on one core. Default: where the pilot finds them fit for it.
        same_output: Skip a commit that prints something else than the others.
        scans: NAME MIN MAX: as -L, for each number in the range.
        step: The step of -P.
        lists: NAME A,B,C: compare the ends for each value of {NAME}, and bisect the one that changed most.
        no_shell: Never use a shell.
        inputs: A file, folder or glob that the command depends on, to be frozen. Repeatable.
        verbose: Also print each confirmation in full, and every skipped commit.
    """
    blocks = inline_campaign.blocks_of(runs, precision)
    if ".." in good and not (command or campaign):
        raise InputError("Give each end of a range by itself, as in: benchseal bisect v1.7 v1.8 './program'")
    if more.reference or more.reference_name:
        raise InputError("A bisection's baseline is its older revision. Leave out --reference.")
    console.manner.style, console.manner.stdout_is_taken = more.style, json
    console.manner.verbose = verbose
    hooks = {"prepare": prepare, "check": check, "cleanup": conclude}
    template = CampaignTemplate.from_arguments(
        command,
        campaign,
        variant=variant,
        overrides=parse_overrides(settings),
        metric=metric,
        build=build,
        hooks={hook: (given,) for hook, given in hooks.items() if given} | more.hooks(),
        cases=inline_campaign.command_cases(lists, scans, step),
        inputs=inputs,
        top_level=more.top_level(no_shell=no_shell),
        explain=explain,
    ).with_measure(
        margin=margin,
        timeout=timeout,
        warmup=warmup,
        blocks=blocks,
        precision=precision,
        layouts=layouts,
        lockstep=lockstep,
        same_output=same_output or None,
        **more.measure(runs),
    )
    found = driver.bisect(
        good,
        bad,
        template.accepting(accept),
        question=Question(metric=metric),
        budget=budget,
        store=store,
        fresh=fresh,
        sign=sign,
        observer=TerminalProgress(keep_notes=True),
        invocation=inline_campaign.command_line(),
    )
    if json:
        console.print_json(found.document())
    else:
        _show(found, store, more.view)
    return found.exit_code()


def _show(found: Bisection, store: str | None, view: TableOptions) -> None:
    console.say()
    for culprit in found.culprits:
        run = Run(open_store(store), found.name, culprit.run_id)
        if culprit.speedup is not None and run.sealed:
            print_findings(read_result(run), view, StoredRun(run.folder), full=False)
        console.say(f"Confirmation of {variant_name(culprit.commit)}: {run.data / documents.REPORT}\n", "dim")
    listed = len(found.skipped) if console.manner.verbose else _MAX_SKIPPED_LISTED
    for each in found.skipped[:listed]:
        console.say(f"Skipped {variant_name(each.commit)}: {messages.describe_skipped(each)}", "dim")
    if more := found.skipped[listed:]:
        console.say(f"Skipped {len(more)} more, which -v lists.", "dim")
    for caveat in found.warnings:
        console.say(f"Warning: {caveat.message}", "yellow")
    if found.ends:
        where = f" at {label(found.case)}" if found.case else ""
        console.say(
            f"From end to end, {found.metric}{where}: {messages.describe_change(found.ends, found.unit)}",
            "dim",
        )
    console.say(
        f"{count(len(found.runs), 'run')} of {found.name} in {duration(found.budget.spent_seconds)}", "dim"
    )
    console.say(found.summary, "bold")
