"""Which way of taking blocks a campaign asks for."""

import contextlib
from collections.abc import Callable

from benchseal.trials.bench import Bench
from benchseal.trials.commands import CommandTrials
from benchseal.trials.harness import HarnessTrials
from benchseal.trials.protocol import Trials

_KINDS: dict[str, Callable[[Bench], Trials]] = {"commands": CommandTrials, "harness": HarnessTrials}


def open_trials(bench: Bench) -> contextlib.closing[Trials]:
    return contextlib.closing(_KINDS[bench.campaign.kind](bench))
