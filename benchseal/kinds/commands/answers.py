"""Recording what commands print and write in the pilot, and comparing the answers of revisions."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.variant_commands import VariantCommands, describe_failure
from benchseal.config.campaign import Campaign
from benchseal.core.fairness import Finding
from benchseal.core.plan import Slot
from benchseal.errors import OperationError
from benchseal.fairness.answer import Conclusion, compare_answers, quoted_lines
from benchseal.fairness.answer_lines import Answer, CheckoutNames, Printed, answer_lines
from benchseal.fairness.timing import SelfTimedError, own_metric
from benchseal.kinds.commands.output_checks import Stamp, stamp
from benchseal.kinds.executor import Executor, Rehearsed
from benchseal.kinds.trial_lifecycle import PreparedTrial
from benchseal.process import Command, Outcome
from benchseal.process.drain import Drain

_CLOCK_TICK = 0.011  # seconds; a file that is rewritten sooner may keep its times


def are_revisions_of_one_command(campaign: Campaign, variant: str) -> bool:
    """Whether a variant and the baseline run one command alike, each in a checkout."""
    ours, theirs = (
        (bool(own.rev), own.command, own.env, own.cwd, own.stdin)
        for own in (campaign.variants[campaign.baseline_name], campaign.variants[variant])
    )
    return ours == theirs and ours[0] and variant != campaign.baseline_name


class _FirstRun(NamedTuple):
    """What is remembered of the first run of a variant's command, in one configuration on one case."""

    digest: bytes
    is_empty: bool
    is_benchmark: bool


class AnswerRecorder:
    """Reads the answer of each command's first run in the pilot, and of any run while `recording`."""

    def __init__(self, context: PhaseContext, pipe: Path | None) -> None:
        """Prepare to record the pilot's answers. `pipe` is where it discards output, if it uses one."""
        self._context, self._pipe, campaign = context, pipe, context.campaign
        checkouts = context.project.checkouts.values()
        self._names = CheckoutNames(
            (each.top for each in checkouts), (each.revision.commit for each in checkouts)
        )
        self._compares = any(are_revisions_of_one_command(campaign, name) for name in campaign.variants)
        self._metrics = campaign.metric_table()
        on_stdout = [
            each
            for name, each in self._metrics.items()
            if not (each.is_timed(name) or each.count or each.file)
        ]
        self._patterns = [each.pattern for each in on_stdout if each.pattern]
        self._reads_format = len(on_stdout) > len(self._patterns)
        self._answers: list[Answer] | None = None
        self.first_runs: dict[VariantCommands, _FirstRun] = {}

    @property
    def is_recording(self) -> bool:
        """Whether every run's answer is wanted, so that none may run in a series."""
        return self._answers is not None

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Answer]]:
        """Yield a list to which each successful run adds its answer."""
        self._answers = []
        try:
            yield self._answers
        finally:
            self._answers = None

    def run(
        self,
        begun: PreparedTrial,
        command: Command,
        execute: Callable[[Command], tuple[Outcome, float]],
    ) -> tuple[Outcome, float]:
        """Execute a trial's command, and read its answer if that is wanted. Raises SelfTimedError."""
        commands = begun.commands
        if commands in self.first_runs and not self.is_recording:
            return execute(command)
        if before := {path: stamp(path) for path in self._written(begun, command)}:
            time.sleep(_CLOCK_TICK)
        drained: list[Printed] = []
        if command.stdout in (None, self._pipe) and hasattr(os, "mkfifo"):
            drain = Drain(
                self._context.scratch / "answer", lambda pipe: drained.append(self._names.read(pipe))
            )
            with contextlib.closing(drain):
                outcome, allowed = execute(dataclasses.replace(command, stdout=drain.path))
        else:
            command = dataclasses.replace(command, stdout=command.stdout or self._context.scratch / "answer")
            outcome, allowed = execute(command)
        if outcome.ok:
            printed = drained[0] if drained else self._read_file(command.stdout)
            self._note(begun, outcome, printed, self._hashes(begun, command, before))
        (self._context.scratch / "answer").unlink(missing_ok=True)
        return outcome, allowed

    def timing_findings(self) -> Iterator[Finding]:
        """Yield a finding for each variant that prints a benchmark format, yet is timed from outside."""
        baseline = self._context.campaign.baseline_name
        self_timed = {each.variant for each, first in self.first_runs.items() if first.is_benchmark}
        if all(each.is_timed(name) or each.count for name, each in self._metrics.items()):
            for variant in self._context.campaign.variants:
                if variant != baseline and self_timed & {variant, baseline}:
                    yield Finding("timing", variant, "unchecked", "times-itself")

    def _read_file(self, path: Path | None) -> Printed:
        if not (path and path.is_file()):
            return Printed()
        with path.open("rb") as stream:
            return self._names.read(stream)

    def _note(self, begun: PreparedTrial, outcome: Outcome, printed: Printed, files: dict[str, str]) -> None:
        """Keep a run's answer, or of a first run only its hash."""
        lines = answer_lines(printed, self._patterns) if self._compares and not self._reads_format else []
        answer = Answer(outcome.returncode or 0, lines, files)
        if self._answers is not None:
            self._answers.append(answer)
            return
        metric = None if self._reads_format else own_metric(printed, self._context.scratch)
        if metric and not (begun.commands.output or self._context.campaign.names_metric):  # read from stdout
            raise SelfTimedError(begun.commands.variant, metric)
        is_empty = not (files or any(map(str.strip, lines)))
        self.first_runs[begun.commands] = _FirstRun(
            answer.digest(), is_empty, self._reads_format or bool(metric)
        )

    def _written(self, begun: PreparedTrial, command: Command) -> set[Path]:
        """Return the files that the variant's command was seen to write, but no program and no metric's."""
        if not (self._compares and (tracer := self._context.tracer)):
            return set()
        paths = {
            *map(Path, tracer.outputs(begun.commands.variant)),
            *(begun.out.rglob("*") if begun.out else ()),
        }
        folder = command.cwd or Path()
        measured = (folder / begun.scope.expand(each.file) for each in self._metrics.values() if each.file)
        return paths - {Path(os.path.abspath(each)) for each in measured} - {command.stdout}

    def _hashes(self, begun: PreparedTrial, command: Command, before: dict[Path, Stamp]) -> dict[str, str]:
        """Hash the files that this run wrote, under names that are the same in every checkout."""
        hashes = {}
        for path in self._written(begun, command):
            if stamp(path) not in (None, before.get(path)) and os.access(path, os.R_OK):
                name = str(path).replace(str(begun.out), "{out}") if begun.out else str(path)
                name = os.fsdecode(self._names.replaced(os.fsencode(name))).removeprefix(
                    f"<checkout>{os.sep}"
                )
                hashes[name] = self._names.hash_file(path)
        return hashes


class RevisionAnswers:
    """Compares the answers of one command on several revisions, with no further run if the first agree."""

    def __init__(
        self,
        context: PhaseContext,
        executor: Executor,
        recorder: AnswerRecorder,
        commands_of: Callable[[Slot], VariantCommands],
        rehearsed: Rehearsed,
    ) -> None:
        self._context, self._executor, self._recorder = context, executor, recorder
        self._commands_of, self._rehearsed = commands_of, rehearsed
        self._baseline = rehearsed.study.baseline

    def findings(self) -> Iterator[Finding]:
        """Yield each revision's finding: one for all cases where they are alike, and else one for each."""
        study, campaign = self._rehearsed.study, self._context.campaign
        variants = [name for name in study.variants if are_revisions_of_one_command(campaign, name)]
        if not variants or campaign.measure.same_output is True:  # which every trial is held to
            return
        found = [self._on_case(case, variants) for case in range(len(study.cases))]
        for name in variants:
            own = [each[name] for each in found]
            self._show_first_difference(own)
            is_checked = campaign.setting(name, "check") or campaign.measure.same_output
            if is_checked and all(each.finding.status != "failed" for each in own):
                continue  # the user's own check is the better evidence
            if all(each.finding == own[0].finding for each in own):
                yield own[0].finding
            else:
                for case, each in zip(study.cases, own, strict=True):
                    yield dataclasses.replace(each.finding, case=case)

    def _on_case(self, case: int, variants: Sequence[str]) -> dict[str, Conclusion]:
        """Conclude what the first runs allow, and run the other variants again beside the baseline."""
        seed = next(self._rehearsed.seeds)

        def slot(variant: str) -> Slot:
            return Slot("warmup", case, variant, 0, seed)

        def run(names: Sequence[str]) -> list[Answer]:
            with self._recorder.recording() as answers:
                (trials,) = self._executor.take([list(map(slot, names))], self._rehearsed.config_of)
            if failed := next((each for each in trials if each.status != "ok"), None):
                raise OperationError(describe_failure(failed), variants=[failed.variant])
            return answers

        baseline = self._commands_of(slot(self._baseline))
        known = {name: self._from_first_runs(baseline, self._commands_of(slot(name))) for name in variants}
        found = {name: Conclusion(finding) for name, finding in known.items() if finding}
        if doubted := [name for name in variants if name not in found]:
            try:
                concluded = compare_answers(run, self._baseline, doubted)
            except OutOfTimeError:
                if "answer" not in self._context.campaign.accept:  # no verdict may rest on unlike answers
                    raise
                concluded = [Conclusion(Finding("answer", name, "unchecked", "no-time")) for name in doubted]
            found |= zip(doubted, concluded, strict=True)
        return found

    def _from_first_runs(self, baseline: VariantCommands, other: VariantCommands) -> Finding | None:
        """Return the finding if the first runs settle it, or None."""
        ours, theirs = (self._recorder.first_runs[each] for each in (baseline, other))
        if baseline.config != other.config:
            return Finding("answer", other.variant, "unchecked", "different-commands")
        if ours.is_benchmark:
            return Finding("answer", other.variant, "unchecked", "benchmark-output")
        if ours.digest != theirs.digest:
            return None
        if ours.is_empty:
            return Finding("answer", other.variant, "unchecked", "no-stable-line")
        return Finding("answer", other.variant, "passed", "same-answer")

    def _show_first_difference(self, conclusions: Sequence[Conclusion]) -> None:
        for finding, difference in conclusions:
            if difference and difference.what == "line":
                ours, theirs = quoted_lines(difference, self._context.project.masker.output)
                self._context.observer.private(
                    f"The first line that differs:\n  {self._baseline}: {ours}\n  {finding.variant}: {theirs}"
                )
                return
