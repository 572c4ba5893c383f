"""Listing what a campaign would run, and the most that it could cost, without running any of it."""

from collections.abc import Iterator
from pathlib import Path

from benchseal.config import shell
from benchseal.config.fields import product
from benchseal.config.project import Project
from benchseal.config.selection import evidence_items
from benchseal.records import Record
from benchseal.revisions.pinning import require_known
from benchseal.runner.phases.evidence import commands_of
from benchseal.schemas.ledger import PHASES
from benchseal.text import label

_OUT = Path("/{out}")  # absolute, as presets make every path


class PlannedCommand(Record):
    """One command line of a dry run, with the phases in which it would run."""

    phases: str
    """The phases in which it would run."""
    name: str
    """What it is for."""
    command: str
    """The line. Placeholders that get their values later are left in."""


class DryRun(Record):
    """What a campaign would run, and its time limits."""

    name: str
    commands: list[PlannedCommand]
    """Each distinct command."""
    limits: dict[str, float]
    """Each phase's limit, in seconds."""
    total_seconds: float
    """The budget."""
    worst_case_seconds: float
    """The most that the run could take without a retry."""


def dry_run(project: Project) -> DryRun:
    """List a campaign's distinct commands and its limits. Raises InputError for an unknown revision."""
    campaign = project.campaign
    require_known(project)
    limits = {phase: campaign.limit(phase) for phase in PHASES}
    commands = {
        (phases, line): PlannedCommand(phases=phases, name=name, command=line)
        for phases, name, argv in reversed(list(_commands(project)))
        if (line := project.masker.text(shell.display(argv)).replace(str(_OUT.absolute()), "{out}"))
    }
    return DryRun(
        name=campaign.name,
        commands=list(commands.values())[::-1],
        limits=limits,
        total_seconds=campaign.budget.total,
        worst_case_seconds=min(campaign.budget.total, sum(limits.values())),
    )


def _commands(project: Project) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the phases, name and words of each command."""
    campaign = project.campaign
    for use in project.uses():
        if use.evidence is None and not use.is_prefix:
            phases = {"build": "pilot", "pilot": "pilot", "measure": "a, b"}.get(use.role, "pilot, a, b")
            axes = {**campaign.cases, **campaign.variants[use.variant].tune} if use.variant else {}
            for values in product(axes):
                argv = shell.argv(
                    use.template, project.scope.plus(values), shell=project.uses_shell(use.role)
                )
                name = " ".join(
                    filter(None, [use.variant, None if use.role == "command" else use.role, label(values)])
                )
                yield phases, name, argv
    for name, words in campaign.kind.dry_run(project):
        yield "pilot, a, b", name, list(words)
    for item in evidence_items(campaign, None):
        for command in commands_of(project, item, project.scope.plus(item.row), _OUT):
            yield "evidence", item.name, list(command.argv)
