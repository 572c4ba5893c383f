"""Numbering runs for `$HYPERFINE_ITERATION`."""

from collections import defaultdict

from benchseal.attempt.context import PhaseContext
from benchseal.config.tables import MAX_BLOCKS
from benchseal.process.supervisor import ITERATION

_REPLICATES = ("measurement-a", "measurement-b")
_PHASES = ("pilot", *_REPLICATES, "evidence")
_BEYOND_TIMED = len(_REPLICATES) * MAX_BLOCKS


class Iterations:
    """Numbers one phase's runs. Those that share a case and a seed, as a block's do, share a number.

    The phases take numbers in turn, so none repeats another's, and none needs to know how many it took.
    """

    def __init__(self, context: PhaseContext) -> None:
        campaign, self._phase = context.campaign, context.phase
        self._has_warmups = campaign.measure.warmup > 0
        # Another value could change an exact count, so it then varies only for commands that ask for it.
        self._is_constant = any(scale.exact for scale in campaign.scales().values()) and not any(
            ITERATION in str(use.template) for use in context.project.uses()
        )
        self._places: defaultdict[tuple[int, bool], dict[int, int]] = defaultdict(dict)

    def repeat_first(self, case: int, seed: int) -> None:
        """Give the untimed runs with this seed the value of the case's first run."""
        self._places[case, False][seed] = 0

    def value(self, case: int, seed: int, *, timed: bool) -> str:
        """Return a number for a replicate's timed run, and `warmup-N` for any other run.

        Without warm-ups a command may expect only numbers, so other runs get ones that no timed run has.
        """
        if self._is_constant:
            return "0"
        timed = timed and self._phase in _REPLICATES
        places, phases = self._places[case, timed], _REPLICATES if timed else _PHASES
        number = places.setdefault(seed, len(places)) * len(phases) + phases.index(self._phase)
        if timed:
            return str(number)
        return f"warmup-{number}" if self._has_warmups else str(_BEYOND_TIMED + number)
