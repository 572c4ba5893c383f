"""The doctor's checks for one campaign, before a run spends anything."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchseal.config.loader import load
from benchseal.config.project import Project
from benchseal.config.selection import evidence_items
from benchseal.machine.doctor import Finding, examine
from benchseal.process.supervisor import find_program
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store


def examine_campaign(path: Path, overrides: Mapping[str, str], store: str | None) -> list[Finding]:
    """Load a campaign file, and run the doctor's checks for it."""
    return examine_project(load(path, overrides), open_store(store))


def examine_project(project: Project, store: Store) -> list[Finding]:
    """Run the doctor's checks for what a campaign needs.

    What only optional evidence needs is left to that evidence's own warning.
    """
    steps = [
        item.step for item in evidence_items(project.campaign, None) if item.step and item.evidence.required
    ]
    env = project.environment(None, project.scope)
    tools = {
        step.executable
        for step in steps
        if step.executable and not find_program(step.executable, project.root, env)
    }
    tools.update(project.campaign.kind.missing_tools(project.campaign))
    return examine(
        tools=sorted(tools),
        gpu=project.campaign.gpu,
        counters=any(step.needs_counters for step in steps),
        folders=[store.root, Path(tempfile.gettempdir())],
    )
