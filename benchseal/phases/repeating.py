"""A reproduction's pilot. It rehearses, so that its own inputs are observed, and chooses nothing."""

import dataclasses
from collections.abc import Sequence

from benchseal.analysis.reproduction import moves_of, original_of
from benchseal.campaign.selection import config_of
from benchseal.files import strict_json
from benchseal.method.terms import Planned
from benchseal.phases.tuning import Contest
from benchseal.store import documents
from benchseal.store.contents import Contents
from benchseal.trials.bench import Bench


def same_selection(bench: Bench) -> str:
    """The original's own text, unless a path in it has moved."""
    contents = Contents(bench.run.folder)
    original = original_of(contents)
    if (moved := moves_of(contents).document(original.selection)) == original.selection:
        return (original.data / documents.SELECTION).read_bytes().decode("utf-8")
    return strict_json(moved) + "\n"


def settle(bench: Bench, contests: Sequence[Contest]) -> None:
    """Leave each variant with the configuration that the original froze."""
    contents, cases = Contents(bench.run.folder), bench.campaign.case_list()
    selection = moves_of(contents).document(original_of(contents).selection)
    for contest in contests:
        contest.configs = [config_of(selection, cases[contest.cases[0]], contest.variant)]
        contest.ranking = [0]


def same_plan(bench: Bench, planned: Planned) -> Planned:
    """Method 1 had no stopping rule to hand on. Another budget changes only how long a replicate may take."""
    original = original_of(Contents(bench.run.folder))
    if not (original.frozen and (stopping := original.frozen.stopping) and planned.stopping):
        return planned
    if bench.campaign.budget.total != original.campaign.budget.total:
        stopping = dataclasses.replace(stopping, seconds=planned.stopping.seconds)
    blocks = zip(planned.sizing, original.frozen.blocks, strict=True)
    fewest = bench.campaign.measure.blocks or stopping.looks[0]
    least = planned.least_seconds * fewest / planned.fewest
    return planned._replace(
        comparisons=stopping.comparisons,
        sizing=[case | {"blocks": count} for case, count in blocks],
        fewest=fewest,
        most=stopping.looks[-1],
        least_seconds=min(least, planned.least_seconds),  # a slower machine stops for time, as any run may
        most_seconds=max(min(least, stopping.seconds), planned.most_seconds),
        stopping=stopping,
    )
