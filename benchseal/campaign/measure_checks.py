"""What can be wrong with a campaign's [measure] table."""

from collections.abc import Iterator

from benchseal.campaign.model import Campaign
from benchseal.method.v2.levels import FEWEST_BLOCKS


def measure_problems(campaign: Campaign) -> Iterator[str]:
    measure = campaign.measure
    if (measure.blocks or FEWEST_BLOCKS) < FEWEST_BLOCKS:
        yield (
            f"measure.blocks: {measure.blocks} cannot give an interval; use at least {FEWEST_BLOCKS}, "
            "or leave it out to stop when the answer is known"
        )
    if measure.blocks and measure.precision:
        yield "measure.precision: blocks fixes the count, and precision leaves it open; keep one"
    for key in ("precision", "same_output", "lockstep", "layouts") if campaign.harness else ():
        if getattr(measure, key):
            yield (
                f"measure.{key}: a [harness] runs its own trials, so benchseal cannot see to this; remove it"
            )
    if measure.layouts and not campaign.harness:
        if not any(campaign.setting(name, "build") for name in campaign.variants):
            yield "measure.layouts: benchseal links again what `build` links, and there is no build; add one"
        if campaign.has_services:
            yield "measure.layouts: a service's layout cannot be varied; remove it"
    if (size := measure.blocks_per_start) > 1:
        if not campaign.has_services:
            yield "measure.blocks_per_start: no variant has a service to start; remove it"
        if measure.blocks and (measure.blocks % size or measure.blocks < FEWEST_BLOCKS * size):
            yield (
                f"measure.blocks: the interval is taken across starts, and needs {FEWEST_BLOCKS} whole ones; "
                f"use a multiple of {size} from {FEWEST_BLOCKS * size} on, or leave it out"
            )
