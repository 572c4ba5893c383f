"""Finding which variant is best on each case."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.output.messages import wording
from benchseal.schemas.result import Comparison, Result
from benchseal.text import label

Subject = tuple[str, str]  # a case's label, and a metric
_OUT_OF_THE_RUNNING = ("variant-failed", "outputs-differ")


class Best(NamedTuple):
    """The best variant of a case, or several that are too close to rank."""

    names: list[str]

    def is_only(self, name: str) -> bool:
        """Whether this variant alone is the best."""
        return self.names == [name]


def best_variants(result: Result) -> dict[Subject, Best]:
    """Find the best variant of each case that has three or more.

    One is best when its interval clears every other's.
    """
    if result.status != "complete" or any(each.status == "findings" for each in result.evidence):
        return {}
    unsound = {(label(each.case), each.metric, each.variant) for each in result.measurements if each.unsound}
    cases: dict[Subject, list[Comparison]] = {}
    for each in result.comparisons:
        cases.setdefault((label(each.case), each.metric), []).append(each)
    found = {}
    for key, rows in cases.items():
        running = [
            each
            for each in rows
            if each.reason_code not in _OUT_OF_THE_RUNNING and (*key, each.variant) not in unsound
        ]
        comparable = len(rows) > 1 and running and (*key, rows[0].baseline) not in unsound
        if comparable and (names := list(_leaders(running, result.margin))):
            found[key] = Best(names)
    return found


def _leaders(rows: Sequence[Comparison], margin: float) -> Iterator[str]:
    """Yield the variants that may be best.

    The intervals hold all together, so two that lie a margin apart put their variants in order.
    """
    if any(each.reason_code not in wording.SOUND for each in rows):
        return
    if all(each.verdict == "slower" for each in rows):
        yield rows[0].baseline
    elif bar := max((each.low or 0 for each in rows if each.verdict == "faster"), default=0):
        yield from (each.variant for each in rows if (each.high or math.inf) * (1 + margin) >= bar)
