"""`nightly`: running campaigns afresh, and alerting on confirmed changes in their figures."""

from typing import Annotated, Any

from cyclopts import Parameter

from benchseal.cli.history import STYLES, show_regressions
from benchseal.cli.options import Accept, Json, StoreOption, Verbose
from benchseal.cli.run import Direct, FailOnOption, require_prefect
from benchseal.errors import InputError, OperationError
from benchseal.history.night_records import Night
from benchseal.history.nightly import BISECT_SECONDS, UPDATE_SECONDS, run_night
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.process.signals import signals_as_interrupts


@signals_as_interrupts()
def nightly(
    campaigns: Annotated[list[str], Parameter(name="CAMPAIGN", help="The campaign files, or their folders.")],
    /,
    *,
    update: str | None = None,
    update_timeout: float = UPDATE_SECONDS,
    bisect: bool = False,
    bisect_budget: float = BISECT_SECONDS,
    accept: Accept = (),
    direct: Direct = False,
    fail_on: FailOnOption = "undecided",
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Run one night of campaigns now, and look for regressions against their history.

    A lasting change is confirmed by a second run. A new regression exits 1, once.

    For example:
        benchseal nightly campaign.toml --update 'git pull' --bisect

    Args:
        update: A command to run first, such as 'git pull'. If it fails, nothing is measured.
        update_timeout: Seconds that the update command may take.
        bisect: Turn each confirmed step's range into a commit, and name it in the alert.
        bisect_budget: Seconds that each campaign may spend on measuring its steps' commits.
    """
    console.manner.verbose = verbose
    require_prefect(direct)
    options: dict[str, Any] = {
        "update": update,
        "update_timeout": update_timeout,
        "bisect": bisect,
        "bisect_budget": bisect_budget,
        "store": store,
        "fail_on": fail_on,
        "accept": list(accept),
    }
    night = (_run_directly if direct else _run_in_flow)(campaigns, options)
    errors = [f"{each.title}: {each.error}" for each in night.campaigns if each.error]
    if night.exit_code() == InputError.exit_code:
        raise InputError("\n".join(errors))
    for error in errors:
        console.note(f"error: {error}", "red")
    if json:
        console.print_json(night.document())
    else:
        _show(night)
    return night.exit_code()


def _run_directly(campaigns: list[str], options: dict[str, Any]) -> Night:
    return run_night(campaigns, observer=TerminalProgress(keep_notes=True), **options)


def _run_in_flow(campaigns: list[str], options: dict[str, Any]) -> Night:
    from prefect.exceptions import Abort

    from benchseal.deployments.launch import prefect_api
    from benchseal.flows.nightly_evidence import Caller, caller, nightly_evidence

    nights: list[Night] = []
    caller.set(Caller(TerminalProgress(keep_notes=True), nights.append))
    with prefect_api():
        try:
            state = nightly_evidence(campaigns, **options, return_state=True)
        except (Exception, Abort) as error:
            if not nights:
                raise
            # Alerts are raised once, so they must be shown whatever became of the server.
            console.note(f"warning: Prefect did not record the night's end: {error}", "yellow")
    if nights:
        return nights[0]
    raise (InputError if state.name == "Invalid" else OperationError)(state.message or str(state.name))


def _show(night: Night) -> None:
    console.say()
    rows = [(each.title, each.outcome, each.run_id or "–", each.finding) for each in night.campaigns]
    console.print_table(("campaign", "outcome", "run", "result"), rows)
    console.say()
    for each in night.campaigns:
        for row in each.fairness:
            console.say(f"{each.title}, check {row.status}: {row.check}: {row.reason}", "yellow")
        for step in each.alerts:
            console.say(f"{each.title}, {step.direction}: {step.message}", STYLES[step.direction])
        for step in each.unconfirmed:
            console.say(f"{each.title}, not confirmed: {step.message}", "dim")
        show_regressions(each.title, [*each.accepted, *each.standing])
    console.say(night.summary, "bold")
    if any(each.regressions or each.standing for each in night.campaigns):
        console.note("If a slowdown is intended: benchseal accept NAME --reason TEXT", "dim")
