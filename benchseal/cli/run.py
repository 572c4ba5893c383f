"""`run`, `resume` and `retry`: starting a campaign, continuing a run, and attempting a phase again."""

from collections.abc import Mapping
from importlib import util
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.options import (
    Accept,
    Explain,
    Json,
    On,
    RunArgument,
    Settings,
    ShardOption,
    Shards,
    StoreOption,
    Verbose,
)
from benchseal.config.loader import load, parse_overrides
from benchseal.config.project import Project
from benchseal.config.shards import as_shard
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.output.terminal.results import print_result
from benchseal.process.signals import signals_as_interrupts
from benchseal.remote.archive import is_archive
from benchseal.remote.parts import Part, find_part
from benchseal.runner import driver
from benchseal.runner.dry_run import dry_run as plan_of
from benchseal.runner.job import Job
from benchseal.schemas.ledger import Review
from benchseal.schemas.result import FailOn, Result
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.store.run import RUN_ID, Run

Direct = Annotated[bool, Parameter(help="Run without Prefect. The result is the same.")]
Sign = Annotated[
    Path | None, Parameter(help="An SSH key to sign the seal with. Default: BENCHSEAL_SIGNING_KEY.")
]
FailOnOption = Annotated[
    FailOn,
    Parameter(
        help="Whether a claim that noise leaves undecided exits 1. undecided: always. refuted: never. "
        "unbounded: only if it could hide a slowdown of three times its limit, or of 10% if that is more."
    ),
]
FailOnAgain = Annotated[
    FailOn | None, Parameter(help="As for run. Default: undecided, or what a run with --on was started with.")
]
CampaignOption = Annotated[
    Path | None, Parameter(help="The campaign file, if it has moved or this is another machine.")
]


def run(
    file: Path = Path("campaign.toml"),
    /,
    *,
    direct: Direct = False,
    on: On = (),
    shards: Shards = None,
    shard: ShardOption = None,
    settings: Settings = (),
    follows: str | None = None,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"))] = False,
    explain: Explain = False,
    accept: Accept = (),
    fail_on: FailOnOption = "undecided",
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Run a campaign: a TOML file that says what to compare, and what would count as a win.

    It tunes, freezes the plan, measures twice, gathers any evidence, and seals the result.

    For example:
        benchseal run campaign.toml --direct

    Args:
        file: The campaign file, its folder, or an archive that `pack` made.
        follows: Take over from this earlier run, so that the time it spent counts against the budget.
        dry_run: Print every command and the worst-case cost, and run nothing.
        yes: Run an archive's commands without asking. They are still shown.
    """
    console.manner.verbose = verbose
    if is_archive(file):
        given = {
            "--on": on,
            "--shards": shards,
            "--set": settings,
            "--follows": follows,
            "--explain": explain,
            "--accept": accept,
        }
        refuse_flags(given, "an archive, which is run here as it was packed")
        from benchseal.cli.pack import start_packed

        packed = start_packed(file, shard=shard, yes=yes, dry_run=dry_run, store=store, sign=sign)
        return drive_and_show(packed, None, True, json, fail_on) if packed else 0
    project = load(file, parse_overrides(settings), look=not on, explain=explain).accepting(accept)
    project = as_shard(project, shard)
    if dry_run:
        return _print_plan(project, json, sending=bool(on))
    if on:
        refuse_flags({"--direct": direct, "--follows": follows}, "--on")
    if len(on) > 1 or shards is not None:
        from benchseal.cli.job import run_job

        return run_job(on, shards, project, store=store, sign=sign, fail_on=fail_on, json=json).exit_code()
    if on:
        from benchseal.cli.remote import run_on

        return _show(*run_on(on[0], project, store=store, sign=sign, fail_on=fail_on), json, fail_on)
    require_prefect(direct)
    job = driver.start(
        project, store=store, follows=follows, sign=sign, observer=TerminalProgress(show_freeze=True)
    )
    return drive_and_show(job, None, direct, json, fail_on)


def resume(
    run: RunArgument,
    /,
    *,
    direct: Direct = False,
    campaign: CampaignOption = None,
    settings: Settings = (),
    accept: Accept = (),
    fail_on: FailOnAgain = None,
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Go on with a run that stopped between phases, or follow one that --on started.

    For example:
        benchseal resume latest
    """
    from benchseal.remote.job import find_job

    console.manner.verbose = verbose
    changes = {"--campaign": campaign, "--set": settings, "--accept": accept}
    if found := find_job(opened := open_store(store), run):
        refuse_flags({**changes, "--direct": direct}, "a job that was sent to work pools")
        from benchseal.cli.job import pick_up_job

        return pick_up_job(found, opened, sign=sign, fail_on=fail_on or found.fail_on, json=json).exit_code()
    if sent := _sent_run(run, store, changes, direct, sign):
        from benchseal.cli.remote import pick_up

        return _show(*pick_up(*sent), json, fail_on or sent[0].fail_on)
    require_prefect(direct)
    job = driver.reopen(
        run,
        store=store,
        campaign=campaign,
        overrides=parse_overrides(settings),
        sign=sign,
        observer=TerminalProgress(show_freeze=True),
        accept=accept,
    )
    return drive_and_show(job, None, direct, json, fail_on or "undecided")


def retry(
    run: RunArgument,
    /,
    *,
    reason: str,
    add_budget: float = 0,
    direct: Direct = False,
    campaign: CampaignOption = None,
    settings: Settings = (),
    accept: Accept = (),
    fail_on: FailOnAgain = None,
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Try a run's failed phase again, and go on. The failed attempt and your reason stay in the record.

    For example:
        benchseal retry latest --reason 'the disk was full'

    Args:
        reason: What went wrong, and what was done about it.
        add_budget: Seconds to add to the total, recorded with the review.
    """
    console.manner.verbose = verbose
    if sent := _sent_run(
        run, store, {"--campaign": campaign, "--set": settings, "--accept": accept}, direct, sign
    ):
        from benchseal.cli.remote import pick_up

        return _show(*pick_up(*sent, reason, add_budget), json, fail_on or sent[0].fail_on)
    require_prefect(direct)
    job = driver.reopen(
        run,
        store=store,
        campaign=campaign,
        overrides=parse_overrides(settings),
        sign=sign,
        observer=TerminalProgress(show_freeze=True),
        accept=accept,
    )
    return drive_and_show(job, driver.review(job, reason, add_budget), direct, json, fail_on or "undecided")


def refuse_flags(flags: Mapping[str, object], situation: str) -> None:
    """Raise InputError if any of these flags was given."""
    if given := [name for name, value in flags.items() if value]:
        raise InputError(f"{given[0]} cannot be used with {situation}. Leave it out.")


def _sent_run(
    reference: str, store: str | None, changes: Mapping[str, object], direct: bool, sign: Path | None
) -> tuple[Part, Store] | None:
    """Return the part and the store of a run that `--on` started, or None for any other run."""
    if RUN_ID.fullmatch(run_id := reference.rstrip("/").rpartition("/")[2]) and reference.count("/") > 1:
        reference, store = run_id, reference.rstrip("/").rsplit("/", 2)[0]
    if (part := find_part(opened := open_store(store), reference)) is None:
        return None
    refuse_flags({**changes, "--direct": direct, "--sign": sign}, f"a run that was sent to {part.pool}")
    return part, opened


def require_prefect(direct: bool) -> None:
    """Raise InputError if Prefect is needed and not installed."""
    if not direct and util.find_spec("prefect") is None:
        raise InputError("Prefect is not installed. Install it, or add --direct to run without it.")


def drive_directly(job: Job, review: Review | None = None) -> Result:
    """Run a job's phases without Prefect, treating termination signals as Ctrl-C."""
    with signals_as_interrupts():
        return driver.drive(job, review=review)


def drive_and_show(job: Job, review: Review | None, direct: bool, json: bool, fail_on: FailOn) -> int:
    """Run a job's phases, as a flow unless `direct`, print its result and return the exit code."""
    job.observer.note(f"Run {job.run.id} of {job.project.campaign.name}")
    if direct:
        result = drive_directly(job, review)
    else:
        from benchseal.deployments.launch import drive_in_flow

        result = drive_in_flow(job, review, fail_on)
    return _show(result, job.run, json, fail_on)


def _show(result: Result, run: Run, json: bool, fail_on: FailOn) -> int:
    print_result(result, run, json=json, fail_on=fail_on)
    return result.exit_code(fail_on)


def _print_plan(project: Project, json: bool, *, sending: bool) -> int:
    plan = plan_of(project)
    if sending:
        from benchseal.cli.pack import show_files
        from benchseal.remote.packing import make_package

        show_files(make_package(project, open_store().root).package, "It would send", in_full=True)
    if json:
        console.print_json(plan.document())
        return 0
    for command in plan.commands:
        console.say(f"# {command.name} [{command.phases}]", "dim")
        console.say(command.command)
    console.say("\nLimits: " + ", ".join(f"{phase} {limit:.4g} s" for phase, limit in plan.limits.items()))
    console.say(
        f"At worst this costs {plan.worst_case_seconds:.0f} s of a budget of {plan.total_seconds:g} s. "
        "Nothing was run.",
        "bold",
    )
    return 0
