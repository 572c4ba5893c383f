"""The `answer` check of servers: whether a variant's replies are still answers to the same requests.

Greedy decoding parts for good at the first token that rounding tips, so honest servers often finish a reply
differently. They still begin most alike, and they do not end every reply in the same way.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.core.fairness import Finding
from benchseal.core.study import Scalar

_OPENING, _ENDING = 4, 8  # characters
_FEWEST = 8  # replies, on which a failure may rest
_ALIKE, _UNLIKE = 0.5, 0.2  # of how often the baseline begins as it did before
_MONOTONOUS = 0.9  # of the replies, which end alike

Reply = tuple[str, str] | None  # its opening and its ending, or None for a request that failed
BatchKey = tuple[int, int]  # the case and the seed


class _Share(NamedTuple):
    same: int
    compared: int

    @property
    def value(self) -> float:
        return self.same / max(self.compared, 1)


class ReplyCheck:
    """Collects the ends of one phase's replies, in memory only, and compares each variant's."""

    def __init__(self, baseline: str, *, has_own_bar: bool) -> None:
        """Take the baseline's name. With `has_own_bar`, the campaign says how much disagreement fails."""
        self._baseline, self._has_own_bar = baseline, has_own_bar
        self._replies: dict[str, dict[BatchKey, list[Reply]]] = defaultdict(dict)
        self._repeated: dict[BatchKey, list[Reply]] = {}  # the baseline's second replies
        self._models: dict[str, str | None] = {}

    def add(self, variant: str, key: BatchKey, model: str | None, texts: Sequence[str | None]) -> None:
        """Add a batch's replies. `model` is the one that was asked for, if the campaign names one."""
        stripped = (None if text is None else text.strip() for text in texts)
        replies = [None if text is None else (text[:_OPENING], text[-_ENDING:]) for text in stripped]
        self._models[variant] = model
        if variant == self._baseline and key in self._replies[variant]:
            self._repeated[key] = replies
        else:
            self._replies[variant][key] = replies

    def in_doubt(self) -> BatchKey | None:
        """Return a batch for the baseline to answer again, if that would tell what a disagreement means."""
        for variant in filter(self._shared, self._others()):
            if self._openings(self._replies[variant]).value < _ALIKE and self._is_same_model(variant):
                return self._shared(variant)[0]
        return None

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each variant that answered some of the baseline's requests."""
        own = self._openings(self._repeated)
        for variant in filter(self._shared, self._others()):
            across = self._openings(self._replies[variant])
            details: dict[str, Scalar] = {"share": across.value, "requests": across.compared}
            enough = across.compared >= _FEWEST
            is_unlike = own.value >= _ALIKE and across.value < _UNLIKE * own.value
            if enough and self._is_monotonous(variant):
                yield Finding("answer", variant, "failed", "replies-constant", details=details)
            elif across.compared and across.value >= _ALIKE * (own.value if own.value >= _ALIKE else 1):
                yield Finding("answer", variant, "passed", "replies-agree", details=details)
            elif not self._is_same_model(variant):
                yield Finding("answer", variant, "unchecked", "different-models")
            elif enough and is_unlike and not self._has_own_bar:
                yield Finding(
                    "answer", variant, "failed", "replies-differ", None, details | {"own": own.value}
                )
            else:
                yield Finding("answer", variant, "unchecked", "replies-vary", details=details)

    def _others(self) -> list[str]:
        return [name for name in self._replies if name != self._baseline]

    def _is_same_model(self, variant: str) -> bool:
        return self._models.get(variant) == self._models.get(self._baseline)

    def _shared(self, variant: str) -> list[BatchKey]:
        """Return the batches that both a variant and the baseline answered."""
        return [key for key in self._replies[variant] if key in self._replies[self._baseline]]

    def _pairs(self, batches: dict[BatchKey, list[Reply]]) -> list[tuple[tuple[str, str], tuple[str, str]]]:
        """Pair the baseline's first reply to each request with the one in these batches."""
        first = self._replies[self._baseline]
        pairs = (pair for key, own in batches.items() for pair in zip(first.get(key, ()), own, strict=False))
        return [(ours, theirs) for ours, theirs in pairs if ours and theirs]

    def _openings(self, batches: dict[BatchKey, list[Reply]]) -> _Share:
        """Count the replies that begin as the baseline's did."""
        pairs = self._pairs(batches)
        return _Share(sum(ours[0] == theirs[0] for ours, theirs in pairs), len(pairs))

    def _is_monotonous(self, variant: str) -> bool:
        """Whether nearly all the variant's replies have one ending, while the baseline's have many."""
        pairs = self._pairs(self._replies[variant])
        ours, theirs = (Counter(pair[side][1] for pair in pairs) for side in (0, 1))
        ((ending, count),) = theirs.most_common(1)
        is_varied = max(ours.values()) <= _ALIKE * len(pairs)
        return count >= _MONOTONOUS * len(pairs) and is_varied and ours[ending] < _UNLIKE * count
