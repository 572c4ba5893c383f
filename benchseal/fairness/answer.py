"""The `answer` check of one command on several revisions: which runs it takes, and what it concludes."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchseal.core.fairness import Finding
from benchseal.core.study import Scalar
from benchseal.fairness.answer_lines import Answer, Difference, StableAnswer
from benchseal.text import plain

# A line with a few possible values, such as a map in random order, may repeat in three runs by chance.
_FURTHER_RUNS, _FURTHER_SECONDS = 12, 1.0
_SHOWN_CHARS, _SHOWN_BEFORE = 160, 40

Run = Callable[[Sequence[str]], list[Answer]]  # runs these variants in this order, under one seed


class Conclusion(NamedTuple):
    """A variant's finding, and the first difference, which is for the terminal and is never stored."""

    finding: Finding
    difference: Difference | None = None


def compare_answers(run: Run, baseline: str, variants: Sequence[str]) -> list[Conclusion]:
    """Run the variants between two runs of the baseline, and confirm each difference in the same way."""
    first, *given, last = run([baseline, *variants, baseline])
    stable, answers = StableAnswer(first), {name: [each] for name, each in zip(variants, given, strict=True)}
    stable.add(last)

    def differing() -> list[str]:
        return [name for name, own in answers.items() if all(_first_difference(stable, each) for each in own)]

    if doubted := differing():
        began = time.monotonic()
        *given, last = run([*doubted, baseline])
        stable.add(last)
        for name, answer in zip(doubted, given, strict=True):
            answers[name].append(answer)
        seconds = (time.monotonic() - began) / (len(doubted) + 1)
        for _ in range(min(_FURTHER_RUNS, int(_FURTHER_SECONDS / max(seconds, 1e-6)))):
            if not differing():
                break
            stable.add(*run([baseline]))
    return [_conclude(stable, name, own) for name, own in answers.items()]


def _first_difference(stable: StableAnswer, answer: Answer) -> Difference | None:
    """Return the first difference that is more than a duration."""
    return next((each for each in stable.differences(answer) if not each.is_duration), None)


def _conclude(stable: StableAnswer, variant: str, answers: Sequence[Answer]) -> Conclusion:
    """Judge a variant by its one or two answers."""
    found = [_first_difference(stable, each) for each in answers]
    if all(found) and (first := found[0]):
        details: dict[str, Scalar] = {first.what: first.place}
        if first.what == "exit-code":
            details = {"expected": int(first.expected or 0), "found": int(first.found or 0)}
        return Conclusion(Finding("answer", variant, "failed", f"{first.what}-differs", None, details), first)
    if any(found):
        code = "unconfirmed"
    elif stable.is_empty:
        code = "no-stable-line"
    elif any(next(stable.differences(each), None) for each in answers):
        code = "only-durations"
    else:
        return Conclusion(Finding("answer", variant, "passed", "same-answer"))
    return Conclusion(Finding("answer", variant, "unchecked", code))


def quoted_lines(difference: Difference, hide: Callable[[str], str]) -> list[str]:
    """Quote the baseline's line and the variant's, cut to the part round their first differing character."""
    lines = [each and plain(hide(each)) for each in (difference.expected, difference.found)]
    pairs = enumerate(zip(lines[0] or "", lines[1] or "", strict=False))
    shortest = min(len(each or "") for each in lines)
    start = max(0, next((at for at, (one, other) in pairs if one != other), shortest) - _SHOWN_BEFORE)
    return [
        "(no such line)" if each is None else "…" * bool(start) + each[start : start + _SHOWN_CHARS]
        for each in lines
    ]
