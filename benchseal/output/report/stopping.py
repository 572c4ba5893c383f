"""The frozen stopping rule in words, and where each replicate stopped."""

from collections import Counter

from benchseal.core.observations import DetailedObservations
from benchseal.core.plan import StoppingRule
from benchseal.core.planning import soft_blocks
from benchseal.core.study import Case, case_id
from benchseal.schemas.ledger import REPLICATES
from benchseal.store.reader import RunReader
from benchseal.text import count, duration


def rule_of(contents: RunReader) -> StoppingRule | None:
    """Return the run's stopping rule. A harness has none, nor has a run of schema 1, which froze a count."""
    source = contents.frozen or contents.pilot
    return source.stopping if source else None


def rule_words(contents: RunReader, rule: StoppingRule) -> str:
    """State the stopping rule in a few sentences."""
    measure, limit = contents.campaign.measure, duration(rule.seconds)
    opening = "The frozen rule" if contents.frozen else "The rule, which was not yet frozen"
    late = "is judged on the blocks that it has"
    size = rule.set_blocks
    sets = f" Blocks come in sets of {size:,}, and the interval is taken across the sets." * (size > 1)
    if measure.blocks:
        return (
            f"{opening}: each replicate runs {count(rule.looks[-1] * size, 'block')} of every case, whatever "
            f"they show. One that runs out of its {limit} {late}.{sets}"
        )
    *earlier, last = (f"{each * size:,}" for each in rule.looks)
    looks = f"{', '.join(earlier)} and {last}" if earlier else last
    narrow = f"within ±{measure.precision * 100:g}%" if measure.precision else "narrow enough"
    soft = ""
    if measure.soft_limit:
        enough = max(soft_blocks(contents.study, rule), rule.looks[0]) * size
        soft = f"After {duration(measure.soft_limit)}, no case goes beyond {enough:,} blocks. "
        if measure.claim_limit and measure.claim_limit > measure.soft_limit:
            soft += f"A case with an open claim has {duration(measure.claim_limit)} instead. "
    return (
        f"{opening}: each replicate looks at a case after {looks} blocks. It stops the case once its "
        f"questions are settled and its interval is {narrow}, and in any event at the last look. "
        f"{soft}A replicate that runs out of its {limit} {late}. The intervals allow for all these "
        f"looks.{sets}"
    )


def ended_words(contents: RunReader) -> str:
    """Say when each replicate last asked what to run next."""
    return " ".join(
        f"Replicate {name} stopped after {duration(attempt.status.looks[-1])}."
        for name, phase in REPLICATES.items()
        if (attempt := contents.completed(phase)) and attempt.status and attempt.status.looks
    )


class Stops:
    """Where one replicate stopped on each case."""

    def __init__(self, contents: RunReader, rule: StoppingRule, replicate: str) -> None:
        self._looks = [each * rule.set_blocks for each in rule.looks]
        self._fixed = contents.campaign.measure.blocks
        seen = contents.observations.get(replicate)
        self._complete = seen is not None
        self._blocks: Counter[object] = Counter()
        for (case, _), trials in seen.trials.items() if seen else ():
            self._blocks[case] = max(self._blocks[case], len(trials))
        self._restarted: dict[object, str] = {}
        if isinstance(seen, DetailedObservations):
            self._restarted |= dict.fromkeys(seen.gone_solo, "begun again solo")
            self._restarted |= dict.fromkeys(seen.warmed, "begun again with warm-ups")

    def of(self, case: Case) -> tuple[str, str]:
        """Word the blocks that count on a case, and where that lies in the rule."""
        if not self._complete:
            return "–", "did not complete"
        blocks, restarted = self._blocks[case_id(case)], self._restarted.get(case_id(case))
        if self._fixed:
            where = "as asked" if blocks >= self._fixed else "" if restarted else "out of time"
        elif blocks in self._looks:
            where = f"look {self._looks.index(blocks) + 1} of {len(self._looks)}"
        else:
            where = "out of time"
        return count(blocks, "block"), ", ".join(filter(None, [where, restarted]))
