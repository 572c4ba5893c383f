"""A reproduction's pilot. It rehearses, so that its own inputs are observed, and chooses nothing."""

import dataclasses
from collections.abc import Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.core.planning import ProposedPlan
from benchseal.core.study import config_of
from benchseal.files import strict_json
from benchseal.output.reproduction import moves_of, original_of
from benchseal.runner.phases.tuning import Tuner
from benchseal.schemas import documents
from benchseal.store.reader import RunReader


def same_selection(context: PhaseContext) -> str:
    """The original's own text, unless a path in it has moved."""
    contents = RunReader(context.run.folder)
    original = original_of(contents)
    if (moved := moves_of(contents).document(original.selection)) == original.selection:
        return (original.data / documents.SELECTION).read_bytes().decode("utf-8")
    return strict_json(moved) + "\n"


def settle(context: PhaseContext, tuners: Sequence[Tuner]) -> None:
    """Leave each variant with the configuration that the original froze."""
    contents, cases = RunReader(context.run.folder), context.campaign.case_list()
    selection = moves_of(contents).document(original_of(contents).selection)
    for tuner in tuners:
        tuner.configs = [config_of(selection, cases[tuner.cases[0]], tuner.variant)]
        tuner.ranking = [0]


def same_plan(context: PhaseContext, planned: ProposedPlan) -> ProposedPlan:
    """The original's stopping rule, less what this pilot found that this machine cannot do.

    Method 1 had no rule to hand on. Another budget changes only how long a replicate may take.
    """
    original = original_of(RunReader(context.run.folder))
    if not (original.frozen and (theirs := original.frozen.stopping) and (ours := planned.stopping)):
        return planned
    lockstep = [one and other for one, other in zip(theirs.lockstep, ours.lockstep, strict=False)]
    lockstep = lockstep if any(lockstep) else []
    if lockstep != theirs.lockstep:
        context.notes.warn(
            "plan-changed",
            "The original measured in lockstep what is not fit for it here, so that is measured solo. "
            f"{documents.PILOT} has the cause.",
        )
    if theirs.layouts and theirs.layouts != ours.layouts:
        context.notes.warn(
            "plan-changed",
            f"The original had {theirs.layouts} layouts, and this machine could make {ours.layouts}, so the "
            "blocks were planned afresh. Check that its linker is one that layouts work with.",
        )
        return planned._replace(stopping=dataclasses.replace(ours, lockstep=lockstep))
    seconds = (
        theirs.seconds if context.campaign.budget.total == original.campaign.budget.total else ours.seconds
    )
    counts = original.frozen.blocks
    fewest = max(counts) if context.campaign.measure.blocks else theirs.looks[0] * theirs.set_blocks
    least = planned.least_seconds * fewest / planned.fewest
    return planned._replace(
        comparisons=theirs.comparisons,
        sizing=[case | {"blocks": count} for case, count in zip(planned.sizing, counts, strict=True)],
        fewest=fewest,
        most=max(counts),
        least_seconds=min(least, planned.least_seconds),  # a slower machine stops for time, as any run may
        most_seconds=max(min(least, seconds), planned.most_seconds),
        stopping=dataclasses.replace(theirs, seconds=seconds, lockstep=lockstep),
    )
