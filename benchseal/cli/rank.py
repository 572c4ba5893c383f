"""`rank`: the best of many functions, KernelBench candidates or commands, in one sealed run."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

from benchseal.cli import inline_campaign
from benchseal.cli.compare import MetricName
from benchseal.cli.inline_campaign import RunFlags
from benchseal.cli.python_options import interpreter
from benchseal.cli.run import Direct, drive_and_show, refuse_flags, require_prefect
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.rank.campaign import Document, command_campaign, function_campaign
from benchseal.runner import driver

_TO_PROVE_A_LEAD = 12  # soft limits, for a replicate in which the leader looks ahead
_SHARES = {"pilot": 0.5, "freeze": 0.04, "measurement": 0.21}  # of the budget. The race needs the most


@Parameter(name="*", group="For functions")
@dataclass(frozen=True)
class FunctionFlags:
    """The flags that apply only to functions and KernelBench's files.

    Args:
        arguments: FILE.py:NAME, which gets a seed and returns a tuple of arguments for one call.
        in_place: The functions may change their arguments.
        rtol: The relative tolerance for answers. Default: by their type, and 1e-4 for KernelBench.
        atol: The absolute tolerance. Default: rtol times the baseline's typical element.
        python: The interpreter, which need not have benchseal. Default: python on PATH.
    """

    arguments: str | None = None
    in_place: bool = False
    rtol: float | None = None
    atol: float | None = None
    python: str | None = None


@Parameter(name="*", group="For commands")
@dataclass(frozen=True)
class CommandFlags:
    """The flags that apply only to commands.

    Args:
        prepare: Run before each run.
        check: Run after each run; a failure is a wrong answer.
        same_output: A command that does not print the same as the first is wrong.
        metric: What to rank by.
    """

    prepare: str | None = None
    check: str | None = None
    same_output: bool = False
    metric: MetricName = "wall"


def rank(
    *entries: str,
    commands: bool = False,
    finalists: int = 8,
    margin: float = 0.02,
    timeout: float | None = None,
    budget: float | None = None,
    cpus: str | None = None,
    gpu: bool = False,
    direct: Direct = False,
    run: RunFlags = RunFlags(),  # noqa: B008 - it is frozen
    for_functions: FunctionFlags = FunctionFlags(),
    for_commands: CommandFlags = CommandFlags(),
) -> int:
    """Find the best of many functions, kernels or commands. The first is the baseline.

    All are raced briefly, and the leaders are then measured afresh.

    For example:
        benchseal rank base.py:f 'candidates/*.py:f' --arguments base.py:make
        benchseal rank --commands 'zstd -c big' 'lz4 -c big' 'gzip -c big'

    Args:
        entries: base.py:f 'candidates/*.py:f' for functions, or problem.py 'candidates/*.py' for
            KernelBench's Model and ModelNew.
        commands: The entries are commands, each in quotes.
        finalists: The most candidates that are measured afresh, or that are in memory at once.
        margin: Candidates within this fraction of each other tie.
        timeout: Seconds that one run, or one batch of calls, may take. Default: by the baseline's time.
        budget: Seconds for everything. Given this, close candidates may use all of it.
        cpus: The CPUs to run on, as in 0-3. Default for functions: one, the same for all.
        gpu: Record the GPUs' state, and warn of throttling and of other users.
    """
    console.manner.verbose = run.verbose
    if not entries:
        raise InputError(
            "Give a baseline and candidates, as in: benchseal rank base.py:f 'candidates/*.py:f'"
        )
    document = _campaign(
        entries, commands, for_functions, for_commands, {"margin": margin, "timeout": timeout}
    )
    document["rank"]["finalists"] = finalists
    document |= run.campaign_keys() | {"gpu": gpu}
    document = inline_campaign.with_budget(document | ({"cpus": cpus} if cpus else {}), budget, explain=False)
    document["budget"] |= {phase: share * document["budget"]["total"] for phase, share in _SHARES.items()}
    if soft_limit := document["measure"].get("soft_limit"):
        document["measure"]["claim_limit"] = _TO_PROVE_A_LEAD * soft_limit
    if run.on:
        refuse_flags({"--direct": direct}, "--on")
        return inline_campaign.run_and_show(
            document, {}, store=run.store, sign=run.sign, json=run.json, on=run.on
        ).exit_code()
    project = inline_campaign.project_of(document)
    require_prefect(direct)
    job = driver.start(
        project,
        store=run.store,
        sign=run.sign,
        observer=TerminalProgress(),
        invocation=inline_campaign.command_line(),
    )
    return drive_and_show(job, None, direct, run.json, "undecided")


def _campaign(
    entries: tuple[str, ...],
    are_commands: bool,
    functions: FunctionFlags,
    commands: CommandFlags,
    measure: dict[str, Any],
) -> Document:
    """Build the campaign for the entries, and refuse a flag that is for the other kind."""
    others = functions if are_commands else commands
    if given := [name for name, value in vars(others).items() if value != getattr(type(others), name)]:
        advice = "It is for functions; remove it." if are_commands else "It needs --commands."
        raise InputError(f"--{given[0].replace('_', '-')} does not apply here. {advice}")
    if are_commands:
        hooks = {"prepare": commands.prepare, "check": commands.check}
        return command_campaign(
            entries,
            hooks={name: [line] for name, line in hooks.items() if line},
            metric=commands.metric,
            measure=measure | {"same_output": commands.same_output or None},
        )
    document = function_campaign(
        entries,
        functions={"arguments": functions.arguments, "in_place": functions.in_place},
        answers={"rtol": functions.rtol, "atol": functions.atol},
        measure=measure,
    )
    document["functions"]["python"] = interpreter(functions.python, has_revisions=False)
    return document
