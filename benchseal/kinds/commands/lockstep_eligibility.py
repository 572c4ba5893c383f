"""The pilot's check of which cases can be measured in lockstep, and why the others cannot."""

import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import names_in
from benchseal.config.portable_paths import PortablePaths
from benchseal.config.project import Project
from benchseal.core.lockstep_eligibility import lockstep_objection, next_lockstep_test
from benchseal.core.planning import PilotBlocks
from benchseal.core.trials import Trial
from benchseal.freeze.trace import Trace
from benchseal.kinds.executor import Executor, Rehearsed, Sharing
from benchseal.messages import Message
from benchseal.text import label, size

_STOOD_IN_FOR = ("wall", "cpu")
_BLOCKS = 2  # the fewest that the check takes
_SLOWER = 3  # than so far, which a further block must be able to run and still fit
_WORDS = {
    "fails": "{who} failed when it was run again",
    "fails-together": "{who} fails while another variant runs, so they may share a file, a port or a lock",
    "device": "{who} uses the device {what}",
    "background": "{who} leaves work running after it exits",
    "parallel": "{who} runs on several cores at once",
    "waits": "{who} sleeps or waits for {figure:.0%} of its time",
    "footprint": "{who} holds {found} and another variant {needed}, so shared caches would bias the ratio",
    "working-set": "{who} works on {found} and another variant on {needed}, so shared caches would bias the "
    "ratio",
    "clock-bound": "{who} does less work when it shares a core, so it seems to run against the clock",
    "crowded": "{who} takes much more CPU time beside another variant",
    "biased": "together the commands give another ratio than alone, as when they compete for a cache",
}


def check_cases(context: PhaseContext, executor: Executor, trace: Trace, rehearsed: Rehearsed) -> Sharing:
    """Try lockstep where it is wanted, and return the fit cases and why the others are not."""
    campaign, cases = context.campaign, rehearsed.study.cases
    unfit: dict[int, str | None] = dict.fromkeys(range(len(cases)), _ruled_out(context.project, trace))
    fit = set()
    if campaign.wants_lockstep and not unfit[0]:
        for rehearsal in rehearsed.rehearsals:
            (case,) = rehearsal.cases
            unfit[case] = _try_case(context, executor, rehearsed, rehearsal)
            if unfit[case] is None:
                fit.add(case)
    for case, why in unfit.items():
        if why and campaign.measure.lockstep:
            where = f" at {label(cases[case])}" if len(set(unfit.values())) > 1 else ""
            context.notes.warn(Message("measured-solo", where=where, cause=why))
    masked = {case: why and context.project.masker.output(why) for case, why in unfit.items()}
    return Sharing(frozenset(fit), masked)


def _ruled_out(project: Project, trace: Trace) -> str | None:
    """Say why the campaign cannot run in lockstep, as far as that is known without trying."""
    campaign = project.campaign
    metrics = campaign.metric_table()
    timed = {name for name, metric in metrics.items() if metric.is_timed(name)}
    others = [name for name in metrics if name not in timed & {*_STOOD_IN_FOR, "peak_rss"}]
    reasons = {
        "lockstep needs Linux": sys.platform != "linux",
        "there is only one variant": len(campaign.variants) < 2,
        f"lockstep stands in for wall and cpu, and not for {next(iter(others or metrics))}": others
        or timed.isdisjoint(_STOOD_IN_FOR),
        "the variants' setups differ": not _is_alike(campaign, "setup"),
        "the variants' prepare hooks differ, and all would run before any command": not _is_alike(
            campaign, "prepare", in_any_checkout=True
        ),
        "the commands' output goes to a file or a pipe": campaign.measure.stdout == "pipe"
        or any(campaign.setting(name, "output") for name in campaign.variants),
        "a service does the work": campaign.has_services,
        "the campaign uses a GPU": campaign.gpu,
        "a cold cache makes the commands wait for the disk": any(
            each.cache and each.cache.mode == "cold" for each in campaign.variants.values()
        ),
        "the variants are pinned to different CPUs": len(
            {frozenset(project.cpus(each)) for each in campaign.variants}
        )
        > 1,
    }
    return next((reason for reason, holds in reasons.items() if holds), None) or next(
        _shared_files(project, trace), None
    )


def _is_alike(campaign: Campaign, hook: str, *, in_any_checkout: bool = False) -> bool:
    """Whether a hook is the same command for every variant, whichever configurations are selected."""
    variants = campaign.variants
    given: list[list[Any]] = [
        [
            campaign.setting(name, hook),
            campaign.setting(name, "cwd"),
            campaign.env | own.env,
            in_any_checkout or own.rev,
        ]
        for name, own in variants.items()
    ]
    template, cwd, env, _ = given[0]
    used = {name for text in (template, cwd, [*env.values()]) for name in names_in(text)}
    is_tuned = any(used & own.tune.keys() for own in variants.values())
    return not any(each[0] for each in given) or (all(each == given[0] for each in given) and not is_tuned)


def _shared_files(project: Project, trace: Trace) -> Iterator[str]:
    """Describe each file that one variant's trial writes and another's uses."""
    campaign, places, seen = project.campaign, PortablePaths(project.root), trace.of
    if campaign.measure.lockstep is None and trace.why_unobserved("command") is not None:
        yield "the pilot could not see whether the commands share files"
    for one, other in itertools.permutations(campaign.variants, 2):
        ours, theirs = seen(one, "command"), [seen(other, "command"), seen(other, "check")]
        changed = ours.written | ours.updatable
        if not _is_alike(campaign, "prepare"):
            changed |= seen(one, "prepare").written | seen(one, "prepare").updatable
            for link in sorted(trace.links & seen(one, "prepare").written & seen(other, "prepare").written):
                if not trace.is_own(link):  # what commands use is noted by where a link led
                    yield f"the prepare of each variant sets the link {places.name(link)}"
        used = {path for each in theirs for path in each.ran | each.read | each.updatable} | theirs[0].written
        for path in trace.shared(changed, used):
            yield f"{one} writes {places.name(path)}, which {other} uses too"


def _try_case(
    context: PhaseContext, trials: Executor, rehearsed: Rehearsed, rehearsal: PilotBlocks
) -> str | None:
    """Try lockstep on the rehearsal's case, and say why it is unfit, or return None."""
    study, _, config_of, seeds = rehearsed
    (case,), no_time = rehearsal.cases, "the pilot had no time to try lockstep; give it a larger budget"
    seconds = sum(each.wall or 0 for each in rehearsal.trials[-len(study.variants) :])
    if _BLOCKS * seconds > context.clock.remaining():
        return no_time
    ran: list[Trial] = []
    try:
        for done in itertools.count():
            block = next_lockstep_test(study, case, ran, context.run.id, seeds)
            if not block or (done >= _BLOCKS and _SLOWER * seconds > context.clock.remaining()):
                break
            began = time.monotonic()
            ran += next(trials.take([block], config_of))
            seconds = time.monotonic() - began
    except OutOfTimeError:
        return no_time
    why = lockstep_objection(study, ran)
    sizes = {"found": size(why.found or 0), "needed": size(why.needed or 0)} if why else {}
    return why and _WORDS[why.code].format(**why._asdict() | sizes)
