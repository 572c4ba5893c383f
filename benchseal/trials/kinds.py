"""Which way of taking blocks a campaign asks for."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from benchseal.campaign.placeholders import Scope
from benchseal.process import Command
from benchseal.trials.bench import Bench
from benchseal.trials.commands import CommandTrials
from benchseal.trials.harness import HarnessTrials
from benchseal.trials.protocol import Config, Trials


class Standalone(NamedTuple):
    """A command that does a variant's work by itself, for a profiler to run."""

    command: Command
    calls: int = 1  # how many times it does the work
    python: bool = False  # it is known to be Python
    untimed: tuple[str, ...] = ()  # the beginnings of frames under which nothing was measured


Alone = Callable[[Bench, str, Config, Config, Scope], Standalone]  # of a variant, a case and a configuration


class _Kind(NamedTuple):
    trials: Callable[[Bench], Trials]
    standalone: Alone | None = None


def _command_alone(bench: Bench, variant: str, case: Config, config: Config, scope: Scope) -> Standalone:
    template = bench.campaign.variants[variant].command
    assert template is not None
    return Standalone(bench.project.command("command", template, variant, scope.plus({**case, **config})))


def _load_trials(bench: Bench) -> Trials:
    from benchseal.trials.load import LoadTrials

    return LoadTrials(bench)


def _functions(bench: Bench) -> Trials:
    from benchseal.trials.functions import FunctionTrials

    return FunctionTrials(bench)


def _function_alone(bench: Bench, variant: str, case: Config, config: Config, scope: Scope) -> Standalone:
    from benchseal.trials.functions_alone import UNTIMED, repeated

    return Standalone(*repeated(bench, variant, case, config, scope), python=True, untimed=UNTIMED)


_KINDS = {
    "commands": _Kind(CommandTrials, _command_alone),
    "functions": _Kind(_functions, _function_alone),
    "harness": _Kind(HarnessTrials),
    "load": _Kind(_load_trials),
}


def open_trials(bench: Bench) -> contextlib.closing[Trials]:
    return contextlib.closing(_KINDS[bench.campaign.kind].trials(bench))


def standalone(bench: Bench, variant: str, case: Config, config: Config, scope: Scope) -> Standalone | None:
    """None for a kind whose variants cannot run by themselves. `scope` has {seed} and {out}."""
    alone = _KINDS[bench.campaign.kind].standalone
    return alone(bench, variant, case, config, scope) if alone else None
