"""Comparing the answers of a timed batch with the baseline's, in benchseal's own process."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from benchseal.config.campaign import Campaign
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.functions import answers
from benchseal.kinds.functions.answers import Comparer, Mismatch
from benchseal.kinds.functions.batches import MOST_CALLS
from benchseal.kinds.functions.keys import function_table
from benchseal.kinds.functions.worker.wire import Message
from benchseal.kinds.functions.worker_client import WorkerError

_SEED_RANGE = (1 << 31) - MOST_CALLS  # so that every call's seed fits a signed 32-bit integer
_MOST_WRONG = 16  # calls of a batch, among which the worst is sought
_FOR_SIZES = 5  # of the baseline's answers, from which their usual size is taken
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

    @property
    def value(self) -> object:
        """What is compared: the returned value, or else the arguments as they were left."""
        if self.returned is not None or self.left is None:
            return self.returned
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
        return dict(zip(self.seeds[::-1], map(Answer, returned, left), strict=True))

    def is_the_same_as(self, other: "Batch") -> bool:
        """Whether both batches' answers are the same, byte for byte."""
        return all(self.reply.get(key) == other.reply.get(key) for key in ("answers", "left"))


def _returns_only_arguments(answer: Answer) -> bool:
    """Whether a call returned nothing, or just one of its arguments as it left it."""
    echoes = (not Comparer(0, 0).worst(answer.returned, each) for each in answer.left or ())
    return answer.returned is None or any(echoes)


def _comparable(got: Answer, wanted: Answer) -> tuple[object, object]:
    """Return the parts of two answers to compare. Where both work in place, what they leave counts too."""
    if got.left is None or wanted.left is None:
        return got.value, wanted.value
    if (got.returned is None or wanted.returned is None) and _returns_only_arguments(wanted):
        return got._replace(returned=None).value, wanted._replace(returned=None).value
    return got._asdict(), wanted._asdict()


Ask = Callable[[str, str, int, Sequence[int]], Batch]  # what to do, the variant, the case and the seeds


class AnswerChecker:
    """Finds wrong answers, by asking the baseline for its own on the same seeds."""

    def __init__(self, campaign: Campaign, ask: Ask) -> None:
        """Set up checks with the campaign's tolerances. `ask` runs a batch or raises WorkerError."""
        given = campaign.table(Answers) or Answers()
        self._ask, self._baseline = ask, campaign.baseline_name
        self._maker = function_table(campaign).arguments
        self._plain = Comparer(given.rtol, given.atol)
        self._informed: dict[int, Comparer] = {}  # by case, once the usual sizes have been asked for
        self._causes: dict[tuple[str, int], str] = {}

    def wrong_answer(self, batch: Batch, reference: Batch | None) -> WrongAnswer | None:
        """Return the batch's worst wrong answer, if any.

        `reference` is the baseline's timed batch from the same first seed. Calls that it lacks are drawn by
        lot after the clock has stopped, so none is safe to get wrong.
        """
        if reference and len(batch.seeds) == len(reference.seeds) and batch.is_the_same_as(reference):
            return None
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
        worst = self._worst(batch.case, pairs)
        if worst and self._plain.atol is None and batch.case not in self._informed:
            sample = self._reference(batch.case, fresh_seeds(_FOR_SIZES)).values()
            usual = answers.typical_sizes([_comparable(got[worst[0]], each)[1] for each in sample])
            self._informed[batch.case] = dataclasses.replace(self._plain, usual=usual)
            worst = self._worst(batch.case, pairs)
        if not worst:
            return None
        seed, mismatch = worst
        if (who := (batch.variant, batch.case)) not in self._causes:
            self._causes[who] = ""
            with contextlib.suppress(WorkerError):
                self._causes[who] = self._cause(batch, seed, wanted[seed])
        return WrongAnswer(f"a wrong answer for seed {seed}: {mismatch.text}{self._causes[who]}", seed)

    def _reference(self, case: int, seeds: Sequence[int]) -> dict[int, Answer]:
        """Ask the baseline for its answers on these seeds."""
        return self._ask("batch", self._baseline, case, seeds).answers()

    def _worst(self, case: int, pairs: dict[int, Any]) -> tuple[int, Mismatch] | None:
        """Return the seed and mismatch that exceed the tolerance most, among the first few."""
        comparer = self._informed.get(case, self._plain)
        wrong = ((seed, found) for seed, pair in pairs.items() if (found := comparer.worst(*pair)))
        return max(itertools.islice(wrong, _MOST_WRONG), key=lambda each: each[1].excess, default=None)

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
        if self._informed.get(batch.case, self._plain).worst(*_comparable(again, wanted)):
            return ". The baseline does not repeat its own answer either; pass it a seed among its arguments"
        return ""
