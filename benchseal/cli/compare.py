"""`compare`: the campaign's method, for commands typed as they would be for hyperfine."""

from typing import Annotated, Literal

from cyclopts import Parameter

from benchseal.cli import hyperfine_metrics, inline_campaign
from benchseal.cli.hyperfine_flags import HyperfineFlags
from benchseal.cli.inline_campaign import (
    Builds,
    Lists,
    Lockstep,
    NoShell,
    Revs,
    RunFlags,
    Runs,
    Scans,
    Step,
    Target,
    repeated,
)
from benchseal.cli.options import Explain
from benchseal.cli.run import FailOnOption
from benchseal.config import from_commands
from benchseal.errors import InputError
from benchseal.output.terminal import console

MetricName = Literal["wall", "cpu", "user", "system", "peak_rss", "instructions"]
_WARMUP_SECONDS = 1  # for one run of every command


def compare(
    *commands: str,
    warmup: Annotated[int | None, Parameter(name=("--warmup", "-w"))] = None,
    runs: Runs = None,
    prepare: Annotated[tuple[str, ...], repeated("--prepare", "-p")] = (),
    check: Annotated[tuple[str, ...], repeated("--check")] = (),
    conclude: Annotated[tuple[str, ...], repeated("--conclude", "-C")] = (),
    names: Annotated[tuple[str, ...], repeated("--command-name", "-n")] = (),
    revs: Revs = (),
    builds: Builds = (),
    no_shell: NoShell = False,
    lists: Lists = (),
    scans: Scans = (),
    step: Step = "1",
    at_least: float | None = None,
    no_worse_than: float | None = None,
    margin: float = 0.02,
    metric: Annotated[tuple[MetricName, ...], repeated("--metric")] = (),
    metrics: str | None = None,
    precision: float | None = None,
    lockstep: Lockstep = None,
    layouts: int | None = None,
    same_output: bool = False,
    explain: Explain = False,
    timeout: float | None = None,
    budget: float | None = None,
    fail_on: FailOnOption = "undecided",
    export_json: Target = None,
    export_csv: Target = None,
    export_markdown: Target = None,
    run: RunFlags = RunFlags(),  # noqa: B008 - it is frozen
    more: HyperfineFlags = HyperfineFlags(),  # noqa: B008 - it is frozen
) -> int:
    """Find out which command is faster. The first is the baseline.

    The commands take turns in random order, everything is measured twice, and the result is sealed.

    For example:
        benchseal compare 'gzip -c big.txt' 'zstd -c big.txt'
        benchseal compare --rev main --rev WORKTREE --build make ./bench

    Args:
        commands: The commands, each in quotes. Their stdout is not kept.
        warmup: Untimed runs of each command before each of the two measurements. Default: 1, but the pilot
            is warm-up enough for commands that take over a second together and have no --setup.
        runs: Runs of each command in all. Default: until the answer is known.
        prepare: Run before each run. Give it once, or once for each command.
        check: Run after each run; a failure is a wrong answer. Once, or once for each command.
        conclude: Run last after each run, whatever happened. Once, or once for each command.
        names: A name for the command in the same position.
        revs: A git revision, or WORKTREE, to run in a private checkout. Repeat it to compare revisions.
            {here} is then your own folder.
        builds: Run first, untimed, in each checkout. Once, or once for each revision or command.
        no_shell: Never use a shell. Otherwise all commands get one if any needs it.
        lists: NAME A,B,C: compare for each value of {NAME}.
        scans: NAME MIN MAX: compare for each number in the range.
        step: The step of -P.
        at_least: Claim that each later command has this speedup over the first.
        no_worse_than: Claim that none is slower than the first by more than this fraction.
        margin: Differences within this fraction do not matter.
        metric: What to compare. Default: wall, or the commands' own figures if they print a benchmark
            format. Instructions repeat from run to run, but are not time. Repeatable: a claim covers each.
        metrics: The same by hyperfine's names, as in time_wall_clock:ms,memory_peak_resident; or default,
            time or all.
        precision: Go on until the interval is within this fraction either way, as in 0.01.
        lockstep: Run the commands at once on one core and compare their CPU times, which cancels most
            noise. Default: only with --rev. Commands that are unfit for it still run one at a time.
        layouts: Link the built programs in this many more ways, so that the result does not depend on where
            the linker put the code. Default: 48 with --rev. 0 is off.
        same_output: Require every command to print the same as the first, for each seed.
        timeout: Seconds that one run may take.
        budget: Seconds for everything. Given this, a close question may use all of it.
        export_json: Also write hyperfine's JSON here. - is stdout, as for the other exports.
        export_csv: Also write the samples as CSV here.
        export_markdown: Also write the table as Markdown here.
    """
    if not commands:
        raise InputError("Give the commands to compare, as in: benchseal compare 'gzip -k -f a' 'zstd -f a'")
    console.manner.style, console.manner.verbose = more.style, run.verbose
    exports = inline_campaign.exports_of(export_json, export_csv, export_markdown, json=run.json)
    commands, names = more.with_reference(commands, names)
    claim, view = inline_campaign.claim_of(at_least, no_worse_than), more.view
    compared: tuple[str, ...] = metric
    if metrics is not None:
        if metric:
            raise InputError("--metric and --metrics both say what to compare. Give one of them.")
        compared, time_unit = hyperfine_metrics.choose(metrics, has_claim=bool(claim))
        view = more.view_in(time_unit)
    document = from_commands.campaign_document(
        commands,
        names=names,
        cases=inline_campaign.command_cases(lists, scans, step),
        hooks={"prepare": prepare, "check": check, "cleanup": conclude, **more.hooks()},
        claim=claim,
        metrics=compared,
        revs=revs,
        builds=builds,
        measure={
            "warmup": warmup,
            "warmup_limit": _WARMUP_SECONDS if warmup is None and not more.setup else None,
            "blocks": inline_campaign.blocks_of(runs, precision),
            "margin": margin,
            "timeout": timeout,
            "precision": precision,
            "same_output": same_output or None,
            "lockstep": lockstep,
            "layouts": layouts,
            **more.measure(runs),
        },
    )
    document |= run.campaign_keys(has_revisions=bool(revs)) | more.top_level(no_shell=no_shell)
    document = inline_campaign.with_budget(document, budget, explain=explain)
    result = inline_campaign.run_and_show(
        document,
        exports,
        store=run.store,
        sign=run.sign,
        json=run.json,
        view=view,
        fail_on=fail_on,
        on=run.on,
    )
    return result.exit_code(fail_on)
