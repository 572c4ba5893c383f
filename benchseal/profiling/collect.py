"""Collecting `preset = "profile"`: blocks of one profile of each variant, until they explain enough."""

import contextlib
import dataclasses
import functools
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import cast

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.page_cache import CachedFiles
from benchseal.config.placeholders import Scope
from benchseal.config.selection import Case, EvidenceItem
from benchseal.core.profile_changes import (
    PROFILE_LOOKS,
    ProfileDifference,
    Stacks,
    align_file_names,
    compare_profiles,
)
from benchseal.core.seeds import nth_seed, shuffled
from benchseal.files import write_atomic, write_json
from benchseal.messages import Message
from benchseal.process.supervisor import find_program
from benchseal.profiling.profilers import NANOSECOND, Profile, SamplingPlan, profiler
from benchseal.profiling.unwinding import mean_depth, unwound_profile, with_callers
from benchseal.profiling.variant_runs import (
    NoProfileError,
    UnprofiledRun,
    VariantProfiler,
)
from benchseal.readers.folded_stacks import format_folded, sanitize_stacks
from benchseal.sanitizers.presets import PROFILERS
from benchseal.schemas.documents import EvidenceResult
from benchseal.schemas.profiles import INDEX, ProfiledCase, ProfiledVariant, ProfileIndex, Tool, profile_path
from benchseal.text import file_name, label

_CASE_SECONDS, _ALL_SECONDS = 6.0, 24.0  # of each variant's CPU time, after which profiling usually ends
_PATIENCE = 6  # on a busy machine, or for a command that waits: the most real time for a second of that
_OVERTIME = 3  # times as long, while a function is about to stand out
_TRIFLE = 0.005  # of the time of a command, which may spend nearly all of it waiting
_FIRST_BLOCKS = 6
_MOST_FAILURES = 3
_SEEDS_EACH = 2048  # of a case; those before the first case's are other evidence's
_FIRST_SEED = 1 << 24
_NO_TIME = (
    "there was no time for three profiles of each variant. Raise budget.evidence, or the evidence's timeout."
)

Block = dict[str, Profile]  # by variant


def collect_profiles(context: PhaseContext, item: EvidenceItem, scope: Scope) -> EvidenceResult:
    """Profile the variants on each case, store the profiles, and return the evidence's result."""
    campaign, began, cached_files = (
        context.campaign,
        time.monotonic(),
        CachedFiles(context.project, context.run.store.root, context.notes, None),
    )
    cases, folder = campaign.case_list(), f"{file_name(item.name)}.out"
    variants = list(dict.fromkeys([campaign.baseline_name, *(item.evidence.variants or campaign.variants)]))
    among, end = len(cases) * (len(variants) - 1), began + context.clock.allowance(item.evidence.timeout)
    done: list[ProfiledCase] = []
    problems: list[str] = []
    for place, case in enumerate(cases):
        share = (end - time.monotonic()) / (len(cases) - place)
        usual = share if item.evidence.timeout else min(_CASE_SECONDS, _ALL_SECONDS / len(cases))
        runs = VariantProfiler(context, case, scope, cached_files, time.monotonic() + share)
        series = _CaseProfiles(context, item, runs, case, _FIRST_SEED + place * _SEEDS_EACH, usual, among)
        with contextlib.closing(runs):
            record = series.take(variants)
        if record:
            for number, block in enumerate(series.blocks):
                for position, own in enumerate(record.variants):
                    path = context.folder / folder / profile_path(len(done), position, own.variant, number)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomic(path, format_folded(block[own.variant].stacks))
            done.append(record)
        problems += series.problems
    if done:
        write_json(context.folder / folder / INDEX, ProfileIndex(among=among, cases=done).document())
    whole = sum(len(each.variants) - 1 for each in done) == among
    problems = [context.project.masker.output(each).rstrip(".") for each in dict.fromkeys(problems)]
    for problem in problems if whole else ():
        context.notes.warn(Message("profiles-cut-short", name=item.name, problem=problem))
    return EvidenceResult(
        name=item.name,
        required=item.evidence.required,
        status="recorded" if whole else "unavailable",
        detail="" if whole else f"is {'incomplete' if done else 'unavailable'}: {'; '.join(problems[:4])}",
        seconds=round(time.monotonic() - began, 3),
        files=[f"{folder}/{INDEX}"] if done else [],
    )


class _CaseProfiles:
    """Takes the blocks of one case, all with one profiler: the first that works for every variant."""

    def __init__(
        self,
        context: PhaseContext,
        item: EvidenceItem,
        runs: VariantProfiler,
        case: Case,
        first_seed: int,
        seconds: float,
        among: int,
    ) -> None:
        self._context, self._item, self._runs, self._case = context, item, runs, dict(case)
        self._seeds = (
            nth_seed(context.run.id, context.phase, first_seed + each) for each in range(_SEEDS_EACH)
        )
        self._began, self._usual, self._overdue, self._among = time.monotonic(), seconds, False, among
        self._rehearsed: dict[str, UnprofiledRun] = {}
        self.blocks: list[Block] = []
        self.problems: list[str] = []

    def take(self, variants: Sequence[str]) -> ProfiledCase | None:
        """Fill `blocks` and return the case's record, or else add to `problems` and return None."""
        passed_over: list[str] = []
        try:
            tools = self._tools() if self._rehearse(variants) else []
            for tool in tools:
                try:
                    pace = self._profile(tool, is_last=tool == tools[-1])
                except NoProfileError as error:
                    passed_over.append(self._context.project.masker.output(f"{tool}: {error}".rstrip(".")))
                    continue
                if tool == "perf":
                    self._add_callers(pace)
                return ProfiledCase(
                    case=self._case,
                    tool=tool,
                    blocks=len(self.blocks),
                    variants=[self._describe(variant, pace) for variant in self._rehearsed],
                    passed_over=passed_over,
                    libraries=self._stored_names(
                        {name for block in self.blocks for each in block.values() for name in each.libraries}
                    ),
                )
        except OutOfTimeError:
            self.problems.append(_NO_TIME)
        self.problems += passed_over
        return None

    def _rehearse(self, variants: Sequence[str]) -> bool:
        """Run each variant once without a profiler, to warm it up and tell its faults from a profiler's."""
        if sys.platform != "linux":
            self.problems.append("profiles need Linux")
            return False
        seed = next(self._seeds)
        for variant in variants:
            try:
                self._rehearsed[variant] = seen = self._runs.rehearse(variant, seed)
            except NoProfileError as error:
                self.problems.append(str(error))
                if variant == variants[0]:
                    return False
            else:
                name = " ".join(filter(None, [f"{self._item.name}: {variant}", label(self._case)]))
                self._context.runner.record(
                    name,
                    seen.command,
                    seen.outcome,
                    0,
                    seconds=seen.outcome.wall,
                    required=self._item.evidence.required,
                )
        return len(self._rehearsed) > 1

    def _tools(self) -> list[Tool]:
        """Return the profilers to try, best first."""
        python = all(each.python for each in self._rehearsed.values())
        usual = [tool for tool in PROFILERS if python or tool != "py-spy"]
        if self._context.campaign.counts_instructions:
            usual.sort(key=lambda tool: tool != "callgrind")
        return cast(list[Tool], self._item.evidence.tools or usual)

    def _profile(self, tool: Tool, *, is_last: bool) -> SamplingPlan:
        """Fill `blocks`. Raises if there are too few, and otherwise notes why there are no more."""
        program, everyone = PROFILERS[tool], self._rehearsed.values()
        commands = (each.command for each in everyone)
        if not all(
            find_program(program, each.cwd or self._context.project.root, each.env or {}) for each in commands
        ):
            raise NoProfileError(f"{program} is not on PATH. Install it to use it")
        pace = profiler(tool).pace(
            max(max(each.outcome.wall, each.cpu) for each in everyone),
            repeatable=all(each.repeatable for each in everyone),
        )
        self.blocks, failures, partial = [], 0, 0
        while not self._enough(pace):
            self._context.observer.progress(
                len(self.blocks) * len(everyone), 0, self._context.clock.remaining()
            )
            seed = next(self._seeds)
            try:
                order = shuffled(self._rehearsed, f"{self._context.run.id}/{seed}")
                block = {variant: self._runs.profile(variant, seed, tool, pace) for variant in order}
            except (NoProfileError, OutOfTimeError) as error:
                failures += 1
                if isinstance(error, NoProfileError) and self.blocks and failures < _MOST_FAILURES:
                    continue
                if len(self.blocks) < PROFILE_LOOKS[0]:
                    raise
                if isinstance(error, NoProfileError) or self._item.evidence.blocks:
                    self.problems.append(str(error))
                break
            if not (self.blocks or is_last) and any(each.partial for each in block.values()):
                partial += 1  # a sampler that was kept from the CPU misses work too, but not every time
                if partial < _MOST_FAILURES:
                    continue
                raise NoProfileError("it sees less than half of the command's work")
            self.blocks.append(block)
        return pace

    def _add_callers(self, pace: SamplingPlan) -> None:
        """Profile each variant with DWARF, and give the blocks its callers if it finds more."""
        alone = dataclasses.replace(pace, repeats=1, unwind=True)  # a loop would need a shell

        def take(variant: str) -> Profile:
            return self._runs.profile(variant, next(self._seeds), "perf", alone)

        unwound = {
            each: unwound_profile(functools.partial(take, each), pace.tick) for each in self._rehearsed
        }
        if mean_depth(unwound.values()) > mean_depth(self.blocks[0].values()):
            for block in self.blocks:
                for variant, profile in block.items():
                    profile.stacks = with_callers(profile.stacks, unwound[variant].stacks)
                    profile.libraries |= unwound[variant].libraries

    def _enough(self, pace: SamplingPlan) -> bool:
        """Return whether to stop.

        The blocks are examined only at a look, and once when the usual time is up.
        """
        taken, everyone = len(self.blocks), self._rehearsed.values()
        worked = taken * pace.repeats * sum(each.cpu for each in everyone)
        spent = max(worked, (time.monotonic() - self._began) / _PATIENCE) / len(everyone)
        if self._item.evidence.blocks:
            return taken == self._item.evidence.blocks
        may_stop = taken >= (_FIRST_BLOCKS if pace.tick else PROFILE_LOOKS[0])
        if taken == PROFILE_LOOKS[-1] or (may_stop and spent > _OVERTIME * self._usual):
            return True
        is_due = may_stop and spent > self._usual and not self._overdue
        if not (is_due or taken in PROFILE_LOOKS):
            return False
        self._overdue |= is_due
        found = self._explained(pace)
        trifle = _TRIFLE * min(each.outcome.wall / each.calls for each in everyone)
        return all(each.settled or each.unresolved < trifle for each in found) or (
            self._overdue and not any(each.promising for each in found)
        )

    def _explained(self, pace: SamplingPlan) -> list[ProfileDifference]:
        baseline, *others = self._rehearsed

        def in_seconds(variant: str) -> list[Stacks]:
            unit = self._unit(variant, pace)
            return [{key: unit * n for key, n in each[variant].stacks.items()} for each in self.blocks]

        return [
            compare_profiles(
                *align_file_names(in_seconds(baseline), in_seconds(variant)),
                max(self._tick(each, pace) for each in (baseline, variant)),
                self._among,
            )
            for variant in others
        ]

    def _tick(self, variant: str, pace: SamplingPlan) -> float:
        return pace.tick / pace.repeats / self._rehearsed[variant].calls

    def _unit(self, variant: str, pace: SamplingPlan) -> float:
        """Return the seconds a call that one unit of a profile's weights stands for.

        Any variant's instruction is taken to last as long as the baseline's did on average.
        """
        baseline = next(iter(self._rehearsed))
        counted = sum(block[baseline].stacks.total() for block in self.blocks) / len(self.blocks)
        seconds = NANOSECOND if pace.tick else self._rehearsed[baseline].cpu / max(counted, 1)
        return seconds / pace.repeats / self._rehearsed[variant].calls

    def _describe(self, variant: str, pace: SamplingPlan) -> ProfiledVariant:
        theirs, own = (
            {name: file for block in self.blocks for name, file in block[each].binaries.items()}
            for each in (next(iter(self._rehearsed)), variant)
        )
        digest = self._runs.digest
        moved = [
            name
            for name, file in own.items()
            if theirs.get(name, file) != file and digest(theirs[name]) != digest(file)
        ]
        return ProfiledVariant(
            variant=variant,
            seconds_per_unit=self._unit(variant, pace),
            tick_seconds=self._tick(variant, pace),
            relinked=self._stored_names(moved),
        )

    def _stored_names(self, functions: Iterable[str]) -> list[str]:
        """Return functions' names as the stored stacks have them."""
        stored = sanitize_stacks(Counter((name,) for name in functions), self._context.project.masker.text)
        return sorted(stack[-1] for stack in stored)
