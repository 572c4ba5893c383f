"""What commands without a campaign file share: their flags, and running the campaign that those describe."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from benchseal.cli.options import Accept, Json, On, Requirements, StoreOption, Verbose
from benchseal.cli.run import Sign, drive_directly
from benchseal.config import from_commands, shell
from benchseal.config.loader import from_document
from benchseal.config.placeholders import escape_unknown
from benchseal.config.project import Project
from benchseal.config.shards import as_shard
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.errors import InputError
from benchseal.output.result_table import DEFAULT_OPTIONS, TableOptions
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.output.terminal.results import print_result
from benchseal.output.view import UNLIMITED_SECONDS
from benchseal.records import Scalar
from benchseal.runner import driver
from benchseal.schemas.result import FailOn, Result

if TYPE_CHECKING:
    from benchseal.output.combined.view import CombinedView

_STDOUT = Path("-")
_GATE_SECONDS = 180.0  # of a replicate


def repeated(*names: str, hyphens: bool = False) -> Parameter:
    """Declare a flag that may be given several times. With `hyphens`, its value may begin with one."""
    return Parameter(name=names, show_default=False, json_list=False, allow_leading_hyphen=hyphens)


Runs = Annotated[int | None, Parameter(name=("--runs", "-r"))]
Revs = Annotated[tuple[str, ...], repeated("--rev")]
Builds = Annotated[tuple[str, ...], repeated("--build")]
Inputs = Annotated[tuple[str, ...], repeated("--inputs")]
Lists = Annotated[tuple[tuple[str, str], ...], repeated("--parameter-list", "-L", hyphens=True)]
Scans = Annotated[tuple[tuple[str, str, str], ...], repeated("--parameter-scan", "-P")]
Step = Annotated[str, Parameter(name=("--parameter-step-size", "-D"))]
NoShell = Annotated[bool, Parameter(name=("--no-shell", "-N"))]
Lockstep = Annotated[bool | None, Parameter(negative="--no-lockstep")]
Target = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="The run")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """The flags of `compare` and `rank` that say what a run freezes, where it runs and what it prints.

    Args:
        inputs: A file, folder or glob that the measured code depends on, to be frozen. Repeatable.
    """

    inputs: Inputs = ()
    accept: Accept = ()
    on: On = ()
    requirements: Requirements = None
    sign: Sign = None
    store: StoreOption = None
    json: Json = False
    verbose: Verbose = False

    def campaign_keys(self, *, has_revisions: bool = False) -> dict[str, Any]:
        """Return the top-level keys of a campaign that these flags stand for."""
        inputs = [escape_unknown(each, {"here"} if has_revisions else set()) for each in self.inputs]
        return {"inputs": inputs, "accept": list(self.accept)} | environment_of(self.requirements)


def command_line() -> str:
    """Return this process's command line, as the user could type it again."""
    return shell.display(["benchseal", *sys.argv[1:]])


def blocks_of(runs: int | None, precision: float | None) -> int | None:
    """Turn `-r` into the number of blocks in a replicate, which is half of the runs."""
    if runs is None:
        return None
    if runs < 2 * FEWEST_BLOCKS:
        raise InputError(
            f"-r {runs} is too few for an interval in each of two replicates. "
            f"Use -r {2 * FEWEST_BLOCKS} or more."
        )
    if precision is not None:
        raise InputError("-r fixes the number of runs, and --precision leaves it open. Give one of them.")
    return (runs + 1) // 2


def command_cases(lists: Lists, scans: Scans, step: str) -> dict[str, list[Scalar]]:
    """Turn `-L` and `-P` into cases, warning of any value that hyperfine would have split into words."""
    cases = {name: from_commands.parse_value_list(values) for name, values in lists}
    cases |= {name: from_commands.parse_value_range(name, first, last, step) for name, first, last in scans}
    for name, values in cases.items():
        if any(isinstance(value, str) and len(value.split()) != 1 for value in values):
            console.note(
                f"Warning: each value of {{{name}}} is one argument, even when empty or with spaces. "
                "To have it split into words, as hyperfine would, write the command as: sh -c 'COMMAND'",
                "yellow",
            )
    return cases


def claim_of(at_least: float | None, no_worse_than: float | None) -> dict[str, float]:
    """Turn `--at-least` and `--no-worse-than` into a claim's keys."""
    given = {"at_least": at_least, "no_worse_than": no_worse_than}
    return {key: value for key, value in given.items() if value is not None}


def exports_of(hyperfine: Target, csv: Target, markdown: Target, *, json: bool) -> dict[str, Path]:
    """Check the export flags before anything is measured, and return their paths by format.

    If one of them takes stdout, all other output goes to stderr.
    """
    given = {"hyperfine": hyperfine, "csv": csv, "markdown": markdown}
    exports = {kind: path for kind, path in given.items() if path}
    for path in exports.values():
        if path == _STDOUT and json:
            raise InputError("--json and an export to - would both write to stdout. Give the export a file.")
        if path != _STDOUT and (not path.parent.is_dir() or path.is_dir() or str(path).startswith("--")):
            raise InputError(f"Cannot export to {path}. Name a file in a folder that exists.")
    console.manner.stdout_is_taken = json or _STDOUT in exports.values()
    return exports


def with_budget(document: Mapping[str, Any], budget: float | None, *, explain: bool) -> dict[str, Any]:
    """Add each phase's time limit to a campaign, and a profile if `explain` is set.

    Given a budget or a precision, the soft limit is dropped, so that a close question is not cut short.
    Otherwise a gate gets longer than other questions, for as long as it is open.
    """
    total, measure = UNLIMITED_SECONDS if budget is None else budget, dict(document["measure"])
    if budget is not None or "precision" in measure:
        del measure["soft_limit"]
    elif "blocks" not in measure and any("no_worse_than" in each for each in document.get("claims", ())):
        measure["claim_limit"] = _GATE_SECONDS
    shares = {"total": 1, "pilot": 0.2, "measurement": 0.28 if explain else 0.38, "freeze": 0.04}
    with_limits = {
        **document,
        "measure": measure,
        "budget": {key: total * share for key, share in shares.items()},
    }
    if explain:
        from benchseal.config.explain import with_profile

        return with_profile(with_limits)
    return with_limits


def environment_of(requirements: str | None) -> dict[str, Any]:
    """Turn `--requirements` into a campaign's keys."""
    return {} if requirements is None else {"environment": {"requirements": requirements}}


def project_of(document: Mapping[str, Any], *, look: bool = True) -> Project:
    """Validate a campaign document as a project in the current folder. `look` also looks for its programs."""
    return from_document(document, Path.cwd(), None, {}, look=look)


def run_and_show(
    document: Mapping[str, Any],
    exports: Mapping[str, Path],
    *,
    store: str | None,
    sign: Path | None,
    json: bool,
    view: TableOptions = DEFAULT_OPTIONS,
    fail_on: FailOn | None = None,
    on: tuple[str, ...] = (),
    shards: int | None = None,
    shard: str | None = None,
) -> "Result | CombinedView":
    """Run a campaign document, print its result and write its exports. Only with `on` is Prefect used."""
    project = as_shard(project_of(document, look=not on), shard)
    if len(on) > 1 or shards is not None:
        from benchseal.cli.job import run_job

        return run_job(
            on,
            shards,
            project,
            store=store,
            sign=sign,
            fail_on=fail_on or "undecided",
            json=json,
            exports=exports,
            invocation=command_line(),
        )
    if on:
        from benchseal.cli.remote import run_on

        result, run = run_on(
            on[0], project, store=store, sign=sign, fail_on=fail_on or "undecided", invocation=command_line()
        )
    else:
        progress = TerminalProgress(show_freeze=bool(sign or os.environ.get("BENCHSEAL_SIGNING_KEY")))
        job = driver.start(project, store=store, sign=sign, observer=progress, invocation=command_line())
        result, run = drive_directly(job), job.run
    print_result(result, run, json=json, view=view, fail_on=fail_on)
    for kind, target in exports.items():
        from benchseal.bundle.export import export_run, export_text

        if target == _STDOUT:
            print(export_text(run, kind, view=view, fail_on=fail_on), end="")
        else:
            export_run(run, kind, target, view=view, fail_on=fail_on)
    return result
