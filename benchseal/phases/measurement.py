"""One replicate of a campaign of variants: exactly the frozen blocks, however the results look."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from benchseal.campaign import schedule
from benchseal.campaign.schedule import Slot
from benchseal.campaign.selection import config_of
from benchseal.engine.attempt import Attempt
from benchseal.errors import OperationError
from benchseal.store.contents import Contents
from benchseal.trials.commands import Trials, describe_failure

_BATCH_SECONDS = 0.1  # of quick blocks that are recorded together, and so the most that a kill can lose
_QUICK_SECONDS = 0.02


def _batches(blocks: Iterable[list[Slot]], costs: Sequence[float]) -> Iterator[list[list[Slot]]]:
    """Whole blocks of one case, as many as the pilot says take a moment."""
    for case, group in itertools.groupby(blocks, key=lambda slots: slots[0].case):
        size = round(_BATCH_SECONDS / costs[case]) if 0 < costs[case] < _QUICK_SECONDS else 1
        while batch := list(itertools.islice(group, size)):
            yield batch


def measure(attempt: Attempt) -> None:
    campaign, contents = attempt.campaign, Contents(attempt.job.run.folder)
    assert contents.frozen is not None
    assert contents.pilot is not None
    blocks, costs = contents.frozen.blocks, [case.block_seconds for case in contents.pilot.sizing]
    total = sum(blocks[cases[0]] for cases in schedule.case_groups(campaign))
    planned = sum(number * cost for number, cost in zip(blocks, costs, strict=True))
    configs = [
        {variant: config_of(contents.selection, case, variant) for variant in campaign.variants}
        for case in campaign.case_list()
    ]
    done, covered, began = 0, 0.0, attempt.elapsed()
    succeeded, failure = False, None
    with Trials(attempt) as trials:
        attempt.observer.progress(0, total, planned)
        plan = schedule.replicate(campaign, contents.frozen.seed, blocks, attempt.phase)
        for batch in ([block] for block in plan) if campaign.has_services else _batches(plan, costs):
            slots = list(itertools.chain.from_iterable(batch))
            run = trials.run_quick if len(batch) > 1 else trials.run
            for trial in run(slots, lambda slot: configs[slot.case][slot.variant]):
                succeeded |= trial.status == "ok" and trial.kind == "trial"
                if trial.status != "ok" and failure is None:
                    attempt.observer.warn(failure := describe_failure(trial))
            done += len(batch)
            covered += len(batch) * sum(costs[case] for case in {slot.case for slot in slots})
            pace = (attempt.elapsed() - began) / covered if covered > planned / 20 else 1
            attempt.observer.progress(done, total, max(0, planned - covered) * pace)
    if not succeeded:
        raise OperationError(f"No trial succeeded. {failure}")
