"""`doctor`: checking this machine for what would disturb a measurement."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.options import Json, StoreOption
from benchseal.errors import InputError
from benchseal.machine.doctor import Finding, examine, has_nvidia_driver
from benchseal.machine.gpu import TOOLS
from benchseal.output.terminal import console
from benchseal.text import count

_WATCH_SECONDS = 0.5


def doctor(
    file: Path | None = None,
    /,
    *,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    gpu: bool = False,
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Say what on this machine would spoil a measurement. Exits 1 only if a run could not complete.

    For example:
        benchseal doctor campaign.toml

    Args:
        file: A campaign, to check its tools, inputs and devices too.
        settings: NAME=VALUE for one of the campaign's vars.
        gpu: Check the GPU and the CUDA tools even if no NVIDIA driver is found.
    """
    overrides = {}
    for setting in settings or ():
        name, equals, overrides[name] = setting.partition("=")
        if not (name and equals and file):
            raise InputError(f"--set {setting} needs a campaign file and the form NAME=VALUE.")
    if file:
        from benchseal.runner.preflight import examine_campaign

        # The longer look at the machine replaces the campaign's quick one.
        findings = [f for f in examine_campaign(file, overrides, store) if f.code != "busy-machine"]
        findings += [
            f for f in examine(gpu=gpu, watch_seconds=_WATCH_SECONDS) if f.code not in _codes(findings)
        ]
    else:
        findings = _examine_machine(gpu or has_nvidia_driver(), store)
    fatal = sum(finding.fatal for finding in findings)
    if json:
        console.print_json({"ok": not fatal, "findings": [finding.document() for finding in findings]})
        return int(bool(fatal))
    for finding in findings:
        kind, style = ("problem", "red") if finding.fatal else ("warning", "yellow")
        console.say(f"{kind} [{finding.code}]: {finding.message}", style)
    if fatal:
        console.say(f"{count(fatal, 'problem')} would stop a run.", "bold")
    elif findings:
        console.say(f"A run can start, with {count(len(findings), 'warning')}.", "bold")
    else:
        console.say("Nothing was found that would spoil a measurement.", "green")
    return int(bool(fatal))


def _codes(findings: list[Finding]) -> set[str]:
    return {finding.code for finding in findings}


def _examine_machine(gpu: bool, store: str | None) -> list[Finding]:
    store = store or os.environ.get("BENCHSEAL_STORE") or ".benchseal"
    folders = [*([] if "://" in store else [Path(store).expanduser()]), Path(tempfile.gettempdir())]
    tools = ("nvidia-smi", *TOOLS) if gpu else ()
    findings = examine(tools=tools, gpu=gpu, counters=gpu, folders=folders, watch_seconds=_WATCH_SECONDS)
    # With no campaign, nothing says that a tool or the counters are needed.
    optional = ("missing-tool", "counters-denied")
    return [f.model_copy(update={"fatal": False}) if f.code in optional else f for f in findings]
