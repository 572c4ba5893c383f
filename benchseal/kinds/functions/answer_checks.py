"""Comparing the answers of a timed batch with the baseline's, in benchseal's own process."""

import contextlib
import dataclasses
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchseal.config.campaign import Campaign
from benchseal.core.fairness import Finding
from benchseal.core.trials import CheckedAnswers
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.functions import answers, similarity
from benchseal.kinds.functions.answers import Comparer, Deviation, Mismatch
from benchseal.kinds.functions.batches import MOST_CALLS
from benchseal.kinds.functions.keys import function_table
from benchseal.kinds.functions.worker.wire import Message
from benchseal.kinds.functions.worker_client import WorkerError
from benchseal.records import Scalar

_SEED_RANGE = (1 << 31) - MOST_CALLS  # so that every call's seed fits a signed 32-bit integer
_MOST_WRONG = 16  # calls of a batch, among which the worst is sought
_FOR_SIZES = 5  # of the baseline's answers, from which their usual size is taken
_TOP_K = 5
_UNTRAINED = {"gradients": None, "changes weights": False}
NO_ANSWER = (
    "returns None, so there is no answer to compare, and an idle variant would win. Return the result, "
    "or set in_place = true, or functions.check_answers = false"
)


def seeds_from(first: int, calls: int) -> range:
    """Return one seed for each call of a batch, counting up from the block's."""
    return range(first % _SEED_RANGE, first % _SEED_RANGE + calls)


def fresh_seeds(calls: int) -> range:
    """Return seeds for a batch that no variant could have foreseen."""
    return seeds_from(random.SystemRandom().randrange(_SEED_RANGE), calls)


class WrongAnswer(NamedTuple):
    """What is wrong with a batch, and the seed of the call that shows it, where there is one."""

    message: str
    seed: int | None = None


class Answer(NamedTuple):
    """What one call returned, and what it left in its arguments."""

    returned: object
    left: tuple[object, ...] | None  # the arguments afterwards, of a function that works in place
    trained: dict[str, object] | None = None  # what a training step left in its parameters

    @property
    def value(self) -> object:
        """What is compared: the returned value, or else the arguments or the parameters as they were left."""
        if self.returned is not None:
            return self.returned
        if self.left is None:
            return self.trained
        return self.left[0] if len(self.left) == 1 else self.left


class Batch(NamedTuple):
    """The calls that a worker made in one go, with its reply."""

    variant: str
    case: int
    seeds: Sequence[int]
    reply: Message

    def answers(self) -> dict[int, Answer]:
        """Return the answers by seed. Raises ValueError if there is not one for each."""
        returned = answers.read(self.reply["answers"])
        left = answers.read(self.reply["left"]) if "left" in self.reply else [None] * len(self.seeds)
        trained = answers.read(self.reply["trained"]) if "trained" in self.reply else [None] * len(self.seeds)
        return dict(zip(self.seeds[::-1], map(Answer, returned, left, trained), strict=True))

    def is_the_same_as(self, other: "Batch") -> bool:
        """Whether both batches' answers are the same, byte for byte."""
        return all(self.reply.get(key) == other.reply.get(key) for key in ("answers", "left", "trained"))


def _returns_only_arguments(answer: Answer) -> bool:
    """Whether a call returned nothing, or just one of its arguments as it left it."""
    echoes = (not Comparer(0, 0).worst(answer.returned, each) for each in answer.left or ())
    return answer.returned is None or any(echoes)


def _comparable(got: Answer, wanted: Answer) -> tuple[object, object]:
    """Return the parts of two answers to compare. Where both work in place, what they leave counts too."""
    if got.trained or wanted.trained:
        sides = _comparable(got._replace(trained=None), wanted._replace(trained=None))
        theirs, ours = (
            {"returned": side, **(each.trained or _UNTRAINED)}
            for side, each in zip(sides, (got, wanted), strict=True)
        )
        return theirs, ours
    if got.left is None or wanted.left is None:
        return got.value, wanted.value
    if (got.returned is None or wanted.returned is None) and _returns_only_arguments(wanted):
        return got._replace(returned=None).value, wanted._replace(returned=None).value
    return {"returned": got.returned, "left": got.left}, {"returned": wanted.returned, "left": wanted.left}


Ask = Callable[..., Batch]  # given what to do, the variant, the case, the seeds, and the request's other keys
Pairs = dict[int, tuple[object, object]]  # a variant's answer and the baseline's, by seed
Outcome = tuple[Mismatch | None, list[Deviation]]  # of comparing one pair


class AnswerChecker:
    """Finds wrong answers, by asking the baseline for its own on the same seeds."""

    def __init__(self, campaign: Campaign, ask: Ask) -> None:
        """Set up checks with the campaign's tolerances. `ask` runs a batch or raises WorkerError."""
        self._given = given = campaign.table(Answers) or Answers()
        self._ask, self._baseline, self._cases = ask, campaign.baseline_name, campaign.case_list()
        self._maker = function_table(campaign).arguments
        self._plain = Comparer(given.rtol, given.atol)
        if given.compare and not given.function:
            self._plain = dataclasses.replace(
                self._plain, measure=given.compare, at_least=given.at_least or 1, k=given.k or _TOP_K
            )
        self._informed: dict[int, Comparer] = {}  # by case, once the usual sizes have been asked for
        self._causes: dict[tuple[str, int], str] = {}
        self._top_k: dict[tuple[str, int, str], tuple[float, int]] = {}  # shares and rows, summed

    def unusable(self, batch: Batch) -> str | None:
        """Say why `answers.compare` cannot judge answers like the baseline's in this batch, if so."""
        first, second = batch.answers(), batch.answers()
        pairs = {seed: _comparable(first[seed], second[seed]) for seed in first}
        worst, _ = self._judge(batch.case, pairs) if self._given.compare else (None, [])
        return worst and f"answers.compare fails on the baseline's own answer: {worst[1].text}"

    def shortfalls(self) -> Iterator[Finding]:
        """Fail each variant whose share of the baseline's top k, over all its calls so far, is too low."""
        for (variant, case, _), (shares, rows) in self._top_k.items():
            if variant != self._baseline and shares / rows < self._plain.at_least:
                details = dict[str, Scalar](share=shares / rows, k=self._plain.k, bar=self._plain.at_least)
                yield Finding("answer", variant, "failed", "top-k-short", self._cases[case] or None, details)

    def check(self, batch: Batch, reference: Batch | None, config: object) -> WrongAnswer | CheckedAnswers:
        """Return the batch's worst wrong answer, or else how many were checked and how close they were.

        `reference` is the baseline's timed batch from the same first seed. Calls that it lacks are drawn by
        lot after the clock has stopped, so none is safe to get wrong.
        """
        is_comparable = reference and len(batch.seeds) == len(reference.seeds) and not self._given.compare
        if is_comparable and reference and batch.is_the_same_as(reference):
            return CheckedAnswers(len(batch.seeds), 0.0)
        try:
            got = batch.answers()
        except (ValueError, TypeError, KeyError):
            return WrongAnswer("its answers could not be read")
        wanted = reference.answers() if reference else {}
        if others := [seed for seed in got if seed not in wanted]:
            amount = min(len(others), max(len(wanted) // 2, 1) if reference else _FOR_SIZES)
            drawn = random.SystemRandom().sample(others, amount)
            # While tuning, nobody has seen whether the baseline's calls overwrite each other's answers.
            for seeds in [drawn] if reference else ([seed] for seed in drawn):
                wanted |= self._reference(batch.case, seeds)
        pairs = {seed: _comparable(got[seed], wanted[seed]) for seed in got.keys() & wanted.keys()}
        worst, deviations = self._judge(batch.case, pairs)
        if (
            worst
            and self._plain.atol is None
            and not self._given.function
            and batch.case not in self._informed
        ):
            sample = self._reference(batch.case, fresh_seeds(_FOR_SIZES)).values()
            usual = answers.typical_sizes([_comparable(got[worst[0]], each)[1] for each in sample])
            self._informed[batch.case] = dataclasses.replace(self._plain, usual=usual)
            worst, deviations = self._judge(batch.case, pairs)
        if not worst:
            return self._sum_up((batch.variant, batch.case, repr(config)), len(pairs), deviations)
        seed, mismatch = worst
        if (who := (batch.variant, batch.case)) not in self._causes:
            self._causes[who] = ""
            with contextlib.suppress(WorkerError):
                self._causes[who] = self._cause(batch, seed, wanted[seed])
        return WrongAnswer(f"a wrong answer for seed {seed}: {mismatch.text}{self._causes[who]}", seed)

    def _reference(self, case: int, seeds: Sequence[int]) -> dict[int, Answer]:
        """Ask the baseline for its answers on these seeds."""
        return self._ask("batch", self._baseline, case, seeds).answers()

    def _judge(self, case: int, pairs: Pairs) -> tuple[tuple[int, Mismatch] | None, list[Deviation]]:
        """Return the worst of the first few mismatches with its seed, and how far off the answers are."""
        comparer = self._informed.get(case, self._plain)
        outcomes = (comparer.compare(*pair) for pair in pairs.values())
        wrong, deviations = list[tuple[int, Mismatch]](), list[Deviation]()
        for seed, (mismatch, found) in zip(
            pairs, self._by_function(case, pairs) if self._given.function else outcomes, strict=True
        ):
            deviations += found
            if mismatch:
                wrong.append((seed, mismatch))
            if len(wrong) == _MOST_WRONG:
                break
        return max(wrong, key=lambda each: each[1].excess, default=None), deviations

    def _by_function(self, case: int, pairs: Pairs) -> Iterator[Outcome]:
        """Have the user's function compare the pairs, in the baseline's process, away from the variant."""
        name, bar, sent = self._given.function, self._given.at_least, answers.for_worker([*pairs.values()])
        reply = self._ask("compare", self._baseline, case, (), pairs=sent, wants_score=bar is not None).reply
        for said in reply["outcomes"]:
            if isinstance(said, str):
                yield Mismatch(f"{name} refuses it: {said}"), []
            elif bar is None:
                yield None if said else Mismatch(f"{name} refuses it"), []
            elif said < bar:
                yield Mismatch(f"{name} gives it {said:.6g}, below {bar:g}", bar - said), []
            else:
                yield None, [Deviation(0, said)]

    def _sum_up(
        self, who: tuple[str, int, str], checked: int, deviations: Sequence[Deviation]
    ) -> WrongAnswer | CheckedAnswers:
        """Sum up a batch in which no single call is wrong.

        An honest model swaps near ties now and then, so its top k is judged over all its calls so far.
        """
        error = max((each.error for each in deviations), default=0.0)
        scores = [each.score for each in deviations if each.score is not None]
        if self._given.function:
            return CheckedAnswers(checked, None, "function", min(scores, default=None))
        if not scores:
            return CheckedAnswers(checked, error)
        if self._plain.measure == "cosine":
            return CheckedAnswers(checked, error, "cosine", min(scores))
        counts = [each.rows for each in deviations if each.score is not None]
        share, (shares, rows) = statistics.fmean(scores, counts), self._top_k.get(who, (0, 0))
        shares, rows = self._top_k[who] = shares + share * sum(counts), rows + sum(counts)
        if similarity.is_surely_below(shares / rows, rows, self._plain.at_least):
            return WrongAnswer(
                f"wrong answers: over {rows:,} rows, {shares / rows:.1%} of its top {self._plain.k} are the "
                f"baseline's, short of {self._plain.at_least:.1%}"
            )
        return CheckedAnswers(checked, error, "top-k", share)

    def _cause(self, batch: Batch, seed: int, wanted: Answer) -> str:
        """Explain a mismatch that may come from arguments, or a baseline, that do not repeat."""
        theirs, ours = (
            answers.read(self._ask("arguments", name, batch.case, [seed]).reply["answers"])
            for name in (batch.variant, self._baseline)
        )
        if Comparer(0, 0).worst(theirs, ours):
            return (
                f". {self._maker} gave the two different arguments for that seed; have it draw everything "
                "from the seed"
            )
        again = self._reference(batch.case, [seed])[seed]
        if self._judge(batch.case, {seed: _comparable(again, wanted)})[0]:
            return (
                ". The baseline does not repeat its own answer either; pass it a seed among its arguments, "
                "or put a model in eval() mode"
            )
        return ""
