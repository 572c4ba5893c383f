"""The evidence phase: untimed commands, sanitizers and profilers, with all their output kept."""

import dataclasses
from pathlib import Path
from typing import Any

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.config.selection import EvidenceItem, evidence_items
from benchseal.core.seeds import nth_seed
from benchseal.errors import OperationError
from benchseal.freeze.trace import Purpose
from benchseal.masking import WITHHELD, Masker
from benchseal.messages import Message
from benchseal.process import Command, Outcome
from benchseal.process.supervisor import find_program
from benchseal.sanitizers import EvidenceReading, detect
from benchseal.sanitizers.profiler_isolation import hide_secrets
from benchseal.schemas.documents import EvidenceResult
from benchseal.text import count, file_name

_PASSING = ("passed", "clean", "recorded")
_MOST_FILES = 50  # listed for one item; all are stored


def gather_evidence(context: PhaseContext) -> None:
    """Run each item of evidence. Raises OperationError at the first required one that does not pass."""
    with context.frozen_scope() as scope:
        items = evidence_items(context.campaign, scope.selection)
        for done, item in enumerate(items):
            context.observer.progress(done, len(items), context.clock.remaining())
            context.observer.pulse()
            seed = nth_seed(context.run.id, context.phase, done)
            if item.evidence.is_profile:
                from benchseal.profiling.collect import collect_profiles

                result = collect_profiles(context, item, scope)
            else:
                result = _collect(context, item, scope.plus({**item.row, "seed": seed}))
            context.notes.evidence.append(result)
            if any(name.endswith(WITHHELD) for name in result.files):
                context.notes.warn(Message("profile-withheld", name=item.name, suffix=WITHHELD))
            context.save_status()
            if result.status in _PASSING:
                continue
            if result.required:
                raise OperationError(
                    with_log(
                        f"Required evidence {item.name} {result.detail}",
                        context.runner.logs(item.name, is_evidence=True)[1],
                    )
                )

            context.notes.warn(Message(f"evidence-{result.status}", name=item.name, detail=result.detail))


def commands_of(project: Project, item: EvidenceItem, scope: Scope, out: Path) -> list[Command]:
    """Return the commands of one item of evidence. A profile has none, since it runs the variants' own."""
    if item.evidence.is_profile:
        return []
    scope = scope.plus({"out": out})
    if item.evidence.command is None:
        assert item.variant
        command = project.campaign.kind.evidence_command(project, item.variant, item.row, scope)
        assert command
    else:
        command = project.command("evidence", item.evidence.command, item.variant, scope)
    env = project.environment(item.variant, scope, item.evidence.env)
    if item.step:
        env |= item.step.env(out)
    lines = item.step.commands(command.argv, out) if item.step else [command.argv]
    commands = [dataclasses.replace(command, argv=argv, env=env) for argv in lines]
    shared = [name for settings in project.settings_of(item.variant) for name in settings.env]
    return hide_secrets(commands, project.masker, shared=shared, own=item.evidence.env)


def _collect(context: PhaseContext, item: EvidenceItem, scope: Scope) -> EvidenceResult:
    """Run one item's commands, store all that they write, and read a tool's findings from it."""
    name, required, folder = item.name, item.evidence.required, f"{file_name(item.name)}.out"
    began, logs = context.clock.elapsed(), context.runner.logs(name, is_evidence=True)
    with context.kept_out(folder) as out:
        commands = commands_of(context.project, item, scope, out)
        first = commands[0]
        if not find_program(first.argv[0], first.cwd or Path(), first.env or {}):
            return EvidenceResult(
                name=name,
                required=required,
                status="unavailable",
                detail=f"is unavailable: {first.argv[0]} is not installed here",
            )
        outcome = Outcome("timeout")
        try:
            for command in commands:
                left = item.evidence.timeout and max(
                    1e-3, item.evidence.timeout - (context.clock.elapsed() - began)
                )
                if not (
                    outcome := context.runner.run(Purpose("evidence", name), command, left, required=required)
                ).ok:
                    break
        except OutOfTimeError:
            return EvidenceResult(
                name=name,
                required=required,
                status="unavailable",
                detail="did not run: the phase had no time left",
            )
        code = outcome.returncode if outcome.ended == "exited" else None
        written = sorted(path for path in out.rglob("*") if path.is_file())
        reading = item.step.read(out, *logs, code) if item.step else detect([*logs, *written], code)
    files = [
        *(log for log in logs if log.exists()),
        *sorted(path for path in (context.folder / folder).rglob("*") if path.is_file()),
    ]
    if reading:
        reading = _masked(reading, context.project.masker)
    return EvidenceResult(
        name=name,
        required=required,
        **_judge(outcome, reading),
        seconds=round(context.clock.elapsed() - began, 3),
        reading=reading,
        files=[path.relative_to(context.folder).as_posix() for path in files[:_MOST_FILES]],
    )


def _masked(reading: EvidenceReading, masker: Masker) -> EvidenceReading:
    quoted = {key: list(map(masker.output, getattr(reading, key))) for key in ("findings", "problems")}
    return EvidenceReading.model_validate(masker.document(reading.document()) | quoted)


def _judge(outcome: Outcome, reading: EvidenceReading | None) -> dict[str, Any]:
    """Return the status and the detail of an item's result."""
    if reading and reading.status == "findings":
        first = "".join(f": {finding.splitlines()[0]}" for finding in reading.findings[:1])
        return {
            "status": "findings",
            "detail": f"found {count(reading.errors, 'error')} and "
            f"{count(reading.warnings, 'warning')}{first}",
        }
    if reading and not reading.ok and outcome.ended == "exited":
        return {
            "status": "unavailable",
            "detail": f"is unavailable: {'; '.join(reading.problems).rstrip('.')}",
        }
    if not outcome.ok:
        return {"status": "failed", "detail": outcome.describe()}
    return {"status": reading.status if reading else "passed"}
