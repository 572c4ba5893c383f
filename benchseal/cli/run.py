"""`run`, `resume` and `retry`: starting a campaign, continuing a run, and attempting a phase again."""

from importlib import util
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.options import Accept, Explain, Json, RunArgument, StoreOption, Verbose
from benchseal.config.loader import load, parse_overrides
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.output.terminal.results import print_result
from benchseal.process.signals import signals_as_interrupts
from benchseal.runner import driver
from benchseal.runner.dry_run import dry_run as plan_of
from benchseal.runner.job import Job
from benchseal.schemas.ledger import Review
from benchseal.schemas.result import FailOn, Result

Direct = Annotated[bool, Parameter(help="Run the same phases without Prefect.")]
Settings = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        help="NAME=VALUE: override one of the campaign's [vars]. Repeatable.",
        show_default=False,
    ),
]
Sign = Annotated[
    Path | None, Parameter(help="An SSH key to sign the seal with. Default: BENCHSEAL_SIGNING_KEY.")
]
FailOnOption = Annotated[
    FailOn,
    Parameter(
        help="When an open claim exits 1: always, never ('refuted'), or, for a gate, when it cannot rule out "
        "a slowdown of 10% or of three times its limit ('unbounded')."
    ),
]
CampaignOption = Annotated[
    Path | None, Parameter(help="The campaign file, if it has moved or this is another machine.")
]


def run(
    file: Path = Path("campaign.toml"),
    /,
    *,
    direct: Direct = False,
    settings: Settings = (),
    follows: str | None = None,
    dry_run: bool = False,
    explain: Explain = False,
    accept: Accept = (),
    fail_on: FailOnOption = "undecided",
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Run a campaign: pilot, freeze, measurement-a, measurement-b, evidence, and the seal.

    Args:
        file: The campaign file, or its folder.
        follows: Start on a copy of this run's ledger, so that its cost counts.
        dry_run: Print every command and the worst-case cost, and run nothing.
    """
    console.manner.verbose = verbose
    project = load(file, parse_overrides(settings), explain=explain).accepting(accept)
    if dry_run:
        return _print_plan(project, json)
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
    fail_on: FailOnOption = "undecided",
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Run the phases that a run never attempted, and seal it again."""
    console.manner.verbose = verbose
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
    return drive_and_show(job, None, direct, json, fail_on)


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
    fail_on: FailOnOption = "undecided",
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Record a review, try a failed phase again and go on. The failed attempt stays in the record.

    Args:
        reason: What went wrong, and what was done about it.
        add_budget: Seconds to add to the total, recorded with the review.
    """
    console.manner.verbose = verbose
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
    return drive_and_show(job, driver.review(job, reason, add_budget), direct, json, fail_on)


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
    print_result(result, job.run, json=json, fail_on=fail_on)
    return result.exit_code(fail_on)


def _print_plan(project: Project, json: bool) -> int:
    plan = plan_of(project)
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
