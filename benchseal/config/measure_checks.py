"""What can be wrong with a campaign's [measure] table."""

import sys
from collections.abc import Iterator

from benchseal.config.model import Campaign
from benchseal.core.plan import FEWEST_BLOCKS

_OF_TRIALS = ("precision", "same_output", "lockstep", "layouts", "min_blocks", "max_blocks", "ignore_failure")


def measure_problems(campaign: Campaign) -> Iterator[str]:
    measure = campaign.measure
    if (measure.blocks or FEWEST_BLOCKS) < FEWEST_BLOCKS:
        yield (
            f"measure.blocks: {measure.blocks} cannot give an interval; use at least {FEWEST_BLOCKS}, "
            "or leave it out to stop when the answer is known"
        )
    if measure.blocks and measure.precision:
        yield "measure.precision: blocks fixes the count, and precision leaves it open; keep one"
    for key in _OF_TRIALS if campaign.harness else ():
        if getattr(measure, key):
            yield (
                f"measure.{key}: a [harness] runs its own trials, so benchseal cannot see to this; remove it"
            )
    if measure.blocks and (measure.min_blocks or measure.max_blocks):
        yield "measure.blocks: it fixes the count, and min_blocks and max_blocks leave it open; keep one"
    if measure.max_blocks and measure.max_blocks < max(FEWEST_BLOCKS, measure.min_blocks or 0):
        yield f"measure.max_blocks: use at least min_blocks, and at least {FEWEST_BLOCKS} for an interval"
    yield from _streams(campaign)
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


def _streams(campaign: Campaign) -> Iterator[str]:
    def is_set(key: str) -> bool:
        return any(campaign.setting(variant, key) for variant in campaign.variants or [None])

    measure = campaign.measure
    for key in ("setup", "teardown", "stdin", "output") if campaign.kind != "commands" else ():
        if is_set(key):
            yield f"{key}: it is for variants that are commands; remove it"
    if isinstance(campaign.shell, str) and campaign.shell.strip().lower() in (
        "",
        "true",
        "false",
        "yes",
        "no",
    ):
        yield f"shell: {campaign.shell!r} is no shell; name one, or write true or false without quotes"
    if is_set("setup") and campaign.has_services:
        yield "setup: a service starts afresh for every block; put this in its command, or in build"
    printed = (
        each
        for name, each in campaign.metrics.items()
        if not (each.is_timed(name) or each.file or each.count)
    )
    is_read = measure.same_output is True or any(printed)
    if is_set("output") and (is_read or measure.stdout in ("pipe", "show")):
        yield "output: a metric, same_output or measure.stdout needs what the commands print; remove one"
    if measure.stdout == "pipe" and (is_read or sys.platform == "win32"):
        yield 'measure.stdout: "pipe" needs POSIX, and leaves no output for anything to read; use "keep"'
