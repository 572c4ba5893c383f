"""Which way of taking blocks a campaign asks for."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from benchseal.attempt.context import PhaseContext
from benchseal.config.placeholders import Scope
from benchseal.kinds.commands.executor import CommandExecutor
from benchseal.kinds.harness.executor import HarnessExecutor
from benchseal.kinds.protocol import Config, Executor
from benchseal.process import Command


class Standalone(NamedTuple):
    """A command that does a variant's work by itself, for a profiler to run."""

    command: Command
    calls: int = 1  # how many times it does the work
    python: bool = False  # it is known to be Python
    untimed: tuple[str, ...] = ()  # the beginnings of frames under which nothing was measured


Alone = Callable[
    [PhaseContext, str, Config, Config, Scope], Standalone
]  # of a variant, a case and a configuration


class _Kind(NamedTuple):
    trials: Callable[[PhaseContext], Executor]
    standalone: Alone | None = None


def _command_alone(
    context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
) -> Standalone:
    template = context.campaign.variants[variant].command
    assert template is not None
    return Standalone(context.project.command("command", template, variant, scope.plus({**case, **config})))


def _load_trials(context: PhaseContext) -> Executor:
    from benchseal.kinds.load.executor import LoadExecutor

    return LoadExecutor(context)


def _functions(context: PhaseContext) -> Executor:
    from benchseal.kinds.functions.executor import FunctionExecutor

    return FunctionExecutor(context)


def _function_alone(
    context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
) -> Standalone:
    from benchseal.kinds.functions.standalone import UNTIMED, repeated

    return Standalone(*repeated(context, variant, case, config, scope), python=True, untimed=UNTIMED)


_KINDS = {
    "commands": _Kind(CommandExecutor, _command_alone),
    "functions": _Kind(_functions, _function_alone),
    "harness": _Kind(HarnessExecutor),
    "load": _Kind(_load_trials),
}


def open_executor(context: PhaseContext) -> contextlib.closing[Executor]:
    return contextlib.closing(_KINDS[context.campaign.kind].trials(context))


def standalone(
    context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
) -> Standalone | None:
    """None for a kind whose variants cannot run by themselves. `scope` has {seed} and {out}."""
    alone = _KINDS[context.campaign.kind].standalone
    return alone(context, variant, case, config, scope) if alone else None
