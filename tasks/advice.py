"""The library's messages advise commands and flags. In Prefect, the same advice names buttons and fields."""

import re

from prefect.context import FlowRunContext

from benchseal.text import plain

# Whole phrases only: a message may quote a user's command, whose own flags must stay as they are.
_PHRASES = {
    "start a new run with --follows ": "start a new run with follows set to ",
    "Start a new run with --follows ": "Start a new run with follows set to ",
    "Pass --campaign FILE.": "Give its path in file.",
    "or retry with --campaign FILE.": "or resume it with its new path in file.",
    "Pick a store with --store": "Name another in store",
    "RUN_ID, or use --store.": "RUN_ID, or give an id and the store.",
    "Choose another folder with --root or": "Choose another folder with root or",
    "the host backend (--backend host)": "the host backend",
    "Give --server llama-server's path": "Set server to llama-server's path",
    "Give --evidence-dir a folder": "Set evidence_dir to a folder",
    "Choose another folder, or add --overwrite": "Choose another folder, or switch overwrite on",
    "Give --output another name": "Set output to another name",
    "Give --output a path": "Set output to a path",
    "To begin again, add --fresh.": "To begin again, switch fresh on.",
    "or a campaign file with --campaign.": "or a campaign file.",
    "Name it with --variant:": "Name it in variant:",
    "leave out the profile evidence, or --explain": "leave out the profile evidence, or switch explain off",
    "Name them: benchseal nightly FILE…": "Name them in campaigns.",
}
_RETRY = re.compile(r'benchseal retry ([\w-]+) --reason "…"(?: --add-budget (\d+))?')
_RESUME = re.compile(r"benchseal resume (\d[\w-]+)(?: --direct)?")
_SECRET = re.compile(r"Pass --set (\S+)=… again")
_LIST = re.compile(r" `benchseal list --store .*` shows the runs\.")


def can_be_rescheduled() -> bool:
    """Whether the current flow run is a deployment's own, which Retry and Resume start afresh."""
    context = FlowRunContext.get()
    run = context and context.flow_run
    return bool(run and run.deployment_id and not run.parent_task_run_id)


def for_form(message: object, going_on: str | None = None) -> str:
    """`going_on` words how a stopped run goes on. By default that is Retry, or a run that resumes it."""
    context = FlowRunContext.get()
    if not going_on and context and context.flow and context.flow.name == "campaign" and can_be_rescheduled():
        going_on = "choose Retry in this flow run's menu"

    def resume(found: re.Match[str]) -> str:
        return going_on or f"run campaign/default with resume set to {found[1]}"

    def retry(found: re.Match[str]) -> str:
        return f"{resume(found)}, and give a reason" + (
            f" and an add_budget of {found[2]}" if found[2] else ""
        )

    text = _RESUME.sub(resume, _RETRY.sub(retry, plain(message)))
    text = _LIST.sub("", _SECRET.sub(r"Give \1 again in set", text))
    for phrase, instead in _PHRASES.items():
        text = text.replace(phrase, instead)
    return text
