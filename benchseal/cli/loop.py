"""`loop`: refereeing edits one after another."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from benchseal import loop
from benchseal.cli import inline_campaign
from benchseal.cli.inline_campaign import Inputs, Lists, Lockstep, Scans, Step, repeated
from benchseal.cli.options import Accept, Json, Settings, StoreOption, Verbose
from benchseal.cli.run import Sign
from benchseal.config.from_commands import parse_value_list
from benchseal.config.loader import parse_overrides
from benchseal.output.messages.wording import change_of
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.process.signals import signals_as_interrupts
from benchseal.text import count, some

app = App(name="loop", help="Try edits one after another, keep the real gains, and seal the total.")

_STYLES = {"keep": "bold green", "discard": "bold", "undecided": "bold yellow", "invalid": "bold red"}
_LATEST = 10  # tries that `status` lists, beside the kept ones
_SHORT_KEYS = {"number", "message", "decision", "reason_code", "speedup"}


def _progress(json: bool, verbose: bool) -> TerminalProgress:
    console.manner.stdout_is_taken, console.manner.verbose = json, verbose
    return TerminalProgress()


@app.command(sort_key=0)
@signals_as_interrupts()
def start(
    command: str | None = None,
    /,
    *,
    build: str | None = None,
    lists: Lists = (),
    scans: Scans = (),
    step: Step = "1",
    holdout: Annotated[tuple[tuple[str, str], ...], repeated("--holdout", hyphens=True)] = (),
    prepare: Annotated[str | None, Parameter(name=("--prepare", "-p"))] = None,
    check: str | None = None,
    inputs: Inputs = (),
    campaign: Path | None = None,
    variant: str | None = None,
    settings: Settings = (),
    metric: str | None = None,
    margin: float | None = None,
    budget: float | None = None,
    timeout: float | None = None,
    warmup: Annotated[int | None, Parameter(name=("--warmup", "-w"))] = None,
    layouts: int | None = None,
    lockstep: Lockstep = None,
    accept: Accept = (),
    fresh: bool = False,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Begin a loop: fix the benchmark and its inputs, and take your files as the first version.

    For example:
        benchseal loop start --build make ./bench

    Args:
        command: What to time, in a private copy of each version. {here} is your own folder.
        build: Run first, untimed, in each copy.
        lists: NAME A,B,C: time the command for each value of {NAME}.
        scans: NAME MIN MAX: as -L, for each number in the range.
        step: The step of -P.
        holdout: NAME A,B,C: other values of {NAME}, on which a gain must hold too. They answer pass or fail.
        prepare: Run before each run.
        check: Run after each run. An edit that fails it is invalid.
        inputs: A file, folder or glob that is part of the benchmark, and must not change. Repeatable.
        campaign: Optimise this campaign file's variant, in place of a command.
        variant: Which one, if the campaign has several besides its baseline.
        metric: wall, cpu, user, system, peak_rss or instructions; or one of the campaign's.
        margin: An edit is kept only if it surely gains more than this fraction. Default: 0.02.
        budget: Seconds for which one confirmation may go on measuring. Default: 180.
        timeout: Seconds that one run may take. Default: 10, plus ten times the first version's.
        warmup: Untimed runs of each version before each replicate. Default: 1.
        layouts: Confirm a gain over this many code layouts. Default: 48. 0 is off.
        lockstep: Run two versions at once on one core. Default: where they are fit for it.
        fresh: Leave this folder's open loop unfinished, and start another.
    """
    measure = {
        "margin": margin,
        "timeout": timeout,
        "warmup": warmup,
        "layouts": layouts,
        "lockstep": lockstep,
    }
    found = loop.start(
        command,
        build=build,
        cases=inline_campaign.command_cases(lists, scans, step),
        holdout={name: parse_value_list(values) for name, values in holdout},
        prepare=prepare,
        check=check,
        inputs=inputs,
        campaign=campaign,
        variant=variant,
        overrides=parse_overrides(settings),
        metric=metric,
        measure={key: value for key, value in measure.items() if value is not None},
        accept=accept,
        budget=budget,
        fresh=fresh,
        store=store,
        observer=_progress(json, verbose),
    ).status()
    if json:
        console.print_json(_status_document(found))
        return 0
    if found.fixed:
        console.say(f"Fixed as the benchmark: {some(found.fixed, len(found.fixed) if verbose else 8)}", "dim")
    console.say(f"Started {found.name}. Make an edit, then run: benchseal loop try -m 'what it does'", "bold")
    return 0


@app.command(name="try", sort_key=1)
@signals_as_interrupts()
def try_edit(
    *,
    message: Annotated[str, Parameter(name=("--message", "-m"), allow_leading_hyphen=True)] = "",
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Compare your files as they are now with the last kept version. Exits 0 only if they are kept.

    For example:
        benchseal loop try -m 'reuse the buffer'

    Args:
        message: What the edit does, for the list of tries.
    """
    found = loop.reopen(store=store, observer=_progress(json, verbose)).try_edit(message)
    if json:
        console.print_json(
            found.model_dump(mode="json", exclude={"version": True, "runs": {"__all__": {"seal_sha256"}}})
        )
        return found.exit_code()
    for each in found.runs:
        console.detail(f"Its {each.role}: benchseal show {each.run_id}")
    for note in found.notes:
        console.say(note, "dim")
    console.say(f"Try {found.number}: {found.decision}. {found.reason}", _STYLES[found.decision])
    return found.exit_code()


@app.command(sort_key=2)
def status(*, store: StoreOption = None, json: Json = False, verbose: Verbose = False) -> int:
    """List the tries, and say which version is kept.

    For example:
        benchseal loop status
    """
    found = loop.reopen(store=store).status()
    if json:
        console.print_json(_status_document(found))
        return 0
    latest = 0 if verbose else len(found.tries) - _LATEST
    rows = [
        (
            each.number,
            console.styled(each.decision, _STYLES[each.decision]),
            change_of(each.speedup, each.low, each.high, unit=found.unit, better=found.better)
            if each.speedup
            else "",
            each.reason_code,
            each.message.partition("\n")[0][:60],
        )
        for each in found.tries
        if each.decision == "keep" or each.number > latest
    ]
    if rows:
        console.print_table(("try", "decision", "change", "why", "edit"), rows, right=["try"])
    if len(rows) < len(found.tries):
        console.say(f"-v lists {len(found.tries) - len(rows):,} more.", "dim")
    if found.under_way:
        console.say(f"Try {found.under_way} is under way.")
    if found.undecided and not found.finish:
        numbers = some(list(map(str, found.undecided)), _LATEST)
        console.say(
            f"Undecided: {numbers}. To try them together, first run: benchseal loop restore --undecided"
        )
    files = "a new edit" if found.files is None else _version_words(found.files)
    console.say(
        f"Kept: {_version_words(str(found.kept))}. Your files are {files}.", "" if found.finish else "bold"
    )
    if found.finish:
        console.say(f"Finished. {found.finish.summary}", "bold")
    return 0


@app.command(sort_key=3)
@signals_as_interrupts()
def restore(
    version: str = "kept", /, *, undecided: bool = False, store: StoreOption = None, json: Json = False
) -> int:
    """Put back the files of an earlier version. Those that it replaces are saved first.

    For example:
        benchseal loop restore kept

    Args:
        version: kept, first, a try's number, or a name such as saved-1 that an earlier restore printed.
        undecided: Put the edits of the undecided tries on top, so that the next try judges them together.
    """
    found = loop.reopen(store=store, observer=_progress(json, False)).restore(version, undecided=undecided)
    if json:
        console.print_json(found.document())
        return 0
    if found.skipped:
        console.say(f"Left as it is, being large and untracked: {some(found.skipped)}", "yellow")
    if found.left_out:
        console.say(
            f"Left out, since the edits conflict: try {some(list(map(str, found.left_out)), 20)}", "yellow"
        )
    if found.changed:
        console.say(f"To undo this: benchseal loop restore {found.previous}", "dim")
    added = f", with the edits of try {some(list(map(str, found.added)), 20)}" if found.added else ""
    changed = f"{count(len(found.changed), 'file')} changed"
    console.say(f"Your files are {_version_words(found.version)}{added} ({changed}).", "bold")
    return 0


@app.command(sort_key=4)
@signals_as_interrupts()
def finish(
    *, sign: Sign = None, store: StoreOption = None, json: Json = False, verbose: Verbose = False
) -> int:
    """Measure the last kept version against the first afresh, and seal that with every try.

    For example:
        benchseal loop finish
    """
    referee = loop.reopen(store=store, observer=_progress(json, verbose))
    found = referee.finish(sign=sign)
    if json:
        console.print_json(found.document())
        return found.exit_code()
    if referee.status().files != "kept":
        console.say("Your files are not the kept version. To make them so: benchseal loop restore", "yellow")
    for note in found.notes:
        console.say(note, "dim")
    console.say(f"Report: {found.report}", "dim")
    console.say(found.summary, "bold")
    return found.exit_code()


def _version_words(name: str) -> str:
    """Word a version's name for a sentence."""
    words = {"kept": "the kept version", "first": "the first version", "0": "the first version"}
    return words.get(name, f"try {name}" if name.isdigit() else name)


def _status_document(found: loop.Status) -> dict[str, Any]:
    """Return the status as JSON data, with a few keys of each try."""
    tries = [each.model_dump(mode="json", include=_SHORT_KEYS) for each in found.tries]
    return found.document() | {"tries": tries}
