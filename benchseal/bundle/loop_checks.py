"""Checking the list of tries in a run that finishes an optimisation loop."""

from collections.abc import Iterator

from benchseal.core.judgement import verdict_of_bounds
from benchseal.files import sha256_file
from benchseal.schemas.loop import DIGEST_LABEL, FIRST, LOOP, LoopRecord, read_loop
from benchseal.schemas.stored_run import StoredRun


def loop_problems(run: StoredRun) -> Iterator[str]:
    """Name each way in which the tries are not the frozen ones, or do not lead to what the run compared."""
    if (loop := read_loop(run.data)) is None:
        yield f"{LOOP} is missing, though the run finishes a loop"
        return
    if sha256_file(run.data / LOOP) != run.info.labels.get(DIGEST_LABEL):
        yield f"{LOOP} is not the one that the run began with"
    if [each.number for each in loop.tries] != list(range(1, len(loop.tries) + 1)):
        yield f"{LOOP} does not list every try in order"
        return
    yield from try_problems(loop)
    ends = [loop.version(number).revision.describe() for number in (FIRST, loop.kept)]
    if [run.info.revisions[name].describe() for name in run.study.variants] != ends:
        yield f"the run does not compare the first version in {LOOP} with the last kept one"


def try_problems(loop: LoopRecord) -> Iterator[str]:
    """Name each try that breaks the loop's rules."""
    kept, confirmations = FIRST, 0
    for each in loop.tries:
        if each.against != kept:
            yield f"try {each.number} was not compared with the last kept version"
        if each.confirmation is not None:
            confirmations += 1
            if each.confirmation != confirmations:
                yield f"try {each.number} did not take its turn in the error budget"
        if each.decision == "keep":
            kept = each.number
            is_faster = (
                each.low and each.high and verdict_of_bounds(each.low, each.high, loop.margin) == "faster"
            )
            if not (is_faster and each.confirmation):
                yield f"try {each.number} was kept without a confirmed gain"
            if loop.holdout and each.holdout != "pass":
                yield f"try {each.number} was kept without passing the held-out cases"
