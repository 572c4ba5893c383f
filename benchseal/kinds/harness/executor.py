"""The executor of a program that orders and times its own trials, a whole replicate at once."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.config.placeholders import Scope
from benchseal.config.selection import study_of
from benchseal.config.shell import Template
from benchseal.core.fairness import Finding
from benchseal.core.harness_rows import block_counts
from benchseal.core.plan import Block, Slot
from benchseal.core.seeds import nth_seed
from benchseal.core.study import HarnessFiles
from benchseal.core.trials import Trial
from benchseal.errors import OperationError, suggest
from benchseal.files import open_text
from benchseal.folders import copy_file
from benchseal.freeze.trace import Purpose
from benchseal.kinds.executor import Config, Executor
from benchseal.kinds.harness.keys import harness_table
from benchseal.schemas import documents
from benchseal.schemas.harness_trials import OUT, harness_trials, sample_files
from benchseal.schemas.samples import write_trials
from benchseal.text import label

_HOLDS_A_SECRET = (
    "holds the value of something named like a secret, and masking it would change the result. Keep it out "
    "of there or, if it is no secret, list its variable or flag in not_secret."
)


class HarnessExecutor(Executor):
    """Runs the harness, and turns the samples that it writes into trials."""

    def __init__(self, context: PhaseContext) -> None:
        self._context, self._harness, self._count = context, harness_table(context.campaign), 0
        self._files = study_of(context.campaign, None).harness

    @property
    def count(self) -> int:
        """The trials taken so far."""
        return self._count

    def close(self) -> None:
        """Do nothing, since no process or file stays open."""

    def own_selection(self) -> str:
        """Run the harness's pilot, if it has one, and return the selection that it wrote."""
        context, harness = self._context, self._harness
        if not harness.pilot:
            return "{}\n"
        with context.kept_out(OUT) as out:
            scope = context.scope.plus({"out": out})
            path = context.project.cwd(None, scope) / scope.expand(harness.selected)
            before = path.stat().st_mtime_ns if path.is_file() else None
            self._run("pilot", harness.pilot, scope, harness.pilot_timeout)
            if not path.is_file() or path.stat().st_mtime_ns == before:
                raise OperationError(
                    f"The harness's pilot did not write {harness.selected}. Write it there, "
                    "or set harness.selected."
                )
            if context.project.masker.holds_secret(path):
                raise OperationError(f"The harness's selection {_HOLDS_A_SECRET}")
            return _read_selection(path)

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Run the harness once for each block, which stands for a whole replicate."""
        for _ in blocks:
            yield self._measure()

    def _run(self, role: str, template: Template, scope: Scope, timeout: float | None) -> None:
        """Run one of the harness's commands, between the campaign's own hooks."""
        context, campaign = self._context, self._context.campaign
        scope = scope.plus({"seed": nth_seed(context.run.id, context.phase, 0)})
        if campaign.measure.blocks:
            scope = scope.plus({"blocks": campaign.measure.blocks})

        def hook(name: str) -> None:
            if given := getattr(campaign, name):
                context.runner.require(Purpose(name, name), context.project.command(name, given, None, scope))

        try:
            hook("prepare")
            command = context.project.command(role, template, None, scope)
            outcome = context.runner.run(Purpose(role, role), command, timeout)
            if outcome.ended == "exited" and outcome.returncode == self._harness.wrong_answer_exit:
                context.notes.check_failed = True
                raise OperationError(
                    with_log("The harness found a wrong answer", context.runner.logs(role)[1])
                )
            context.runner.require_success(role, outcome)
            try:
                hook("check")
            except OperationError as error:
                context.notes.check_failed = not isinstance(error, OutOfTimeError)
                raise
        except BaseException:
            if context.notes.check_failed:
                context.notes.report(Finding("answer", campaign.baseline_name, "failed", "harness-wrong"))
            with contextlib.suppress(OperationError):  # the first failure is the one to report
                hook("cleanup")
            raise
        hook("cleanup")

    def _measure(self) -> list[Trial]:
        """Run one replicate, and record and check its samples."""
        context, harness = self._context, self._harness
        layout, unmasked = self._files, None
        fragile: list[Path] = []
        try:
            with context.frozen_scope() as scope, context.kept_out(OUT, fragile) as out:
                self._run("measure", harness.measure, scope.plus({"out": out}), harness.measure_timeout)
                files = sample_files(layout, out, context.phase) if layout else []
                if layout and any(map(context.project.masker.would_change, files)):
                    unmasked = harness_trials(layout, out, context.phase)[0]
                    if self._read_masked(layout, out, files) != unmasked:
                        fragile += files
        except BaseException:
            with contextlib.suppress(
                OperationError, OSError
            ):  # what it had measured is shown beside the verdict
                self._record_samples()
            raise
        trials = self._record_samples()
        if unmasked not in (None, trials):
            raise OperationError(f"A variant, case or block in the harness's samples {_HOLDS_A_SECRET}")
        if layout:
            self._check_samples(trials)
        return trials

    def _read_masked(self, layout: HarnessFiles, out: Path, files: Sequence[Path]) -> list[Trial] | None:
        """Read fully masked copies of the sample files. A case may be named after a variable's value."""
        context, copies = self._context, self._context.scratch / "masked-samples"
        for path in files:
            (copy := copies / path.relative_to(out)).parent.mkdir(parents=True, exist_ok=True)
            copy_file(path, copy)
            context.project.masker.file(copy)
        with contextlib.suppress(OperationError):
            return harness_trials(layout, copies, context.phase)[0]
        return None

    def _record_samples(self) -> list[Trial]:
        """Read the harness's files, and write their trials to samples.jsonl."""
        context, layout = self._context, self._files
        if layout is None:
            return []
        trials, context.notes.skipped_rows = harness_trials(layout, context.folder / OUT, context.phase)
        write_trials(context.folder / documents.SAMPLES, trials)
        self._count += len(trials)
        return trials

    def _check_samples(self, trials: Sequence[Trial]) -> None:
        """Raise if the baseline has no value, or if the blocks are not as many as planned."""
        baseline, planned = self._context.campaign.baseline_name, self._context.campaign.measure.blocks
        if not any(trial.variant == baseline and trial.status == "ok" for trial in trials):
            others = {trial.variant for trial in trials} - {baseline}
            raise OperationError(
                f"The baseline {baseline!r} has no usable value among the harness's samples; "
                f"{suggest(baseline, others)}"
            )
        for (variant, case), blocks in block_counts(trials, label).items() if planned else ():
            if blocks != planned:
                raise OperationError(
                    f"The harness ran {blocks} blocks of {variant}{f' at {case}' if case else ''}, and "
                    "the plan "
                    f"is {planned}. Have it run exactly {{blocks}}."
                )


def _read_selection(path: Path) -> str:
    """Return the selection's text, which must be a JSON object or list."""
    with open_text(path) as stream:
        text = stream.read()
    try:
        if isinstance(json.loads(text), dict | list):
            return text
        raise ValueError("it holds a single value")
    except (ValueError, RecursionError) as error:
        raise OperationError(f"The harness's {path.name} must be a JSON object: {error}.") from None
