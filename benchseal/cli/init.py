"""`init`: a starter for each kind of campaign, or a GitHub workflow."""

import os
import shutil
import sys
from importlib import resources
from pathlib import Path
from typing import Literal

from benchseal.cli.options import Json
from benchseal.config import shell
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.text import count, plain

SCHEMA = "benchseal.schema.json"
_COMPANIONS = {"functions": "candidates.py", "harness": "harness.py"}


def _starter(name: str) -> str:
    return resources.files("benchseal.config").joinpath("starters", name).read_text("utf-8")


def _schema() -> str:
    return resources.files("benchseal.config").joinpath(SCHEMA).read_text("utf-8")


def schema() -> int:
    """Print the JSON Schema of campaign files, with which an editor completes and checks their keys.

    Save it beside a campaign whose first line is `#:schema ./benchseal.schema.json`.

    For example:
        benchseal schema > benchseal.schema.json
    """
    print(_schema(), end="")
    return 0


def init(
    file: Path | None = None,
    /,
    *,
    kind: Literal["commands", "revisions", "functions", "load", "harness"] | None = None,
    github: bool = False,
    json: Json = False,
) -> int:
    """Write a starter campaign, and the JSON Schema with which an editor completes its keys.

    Each starter runs as it is, except that a load needs your server and model.

    For example:
        benchseal init
        benchseal init --github

    Args:
        file: Where to write it. An existing file is never replaced. Default: campaign.toml.
        kind: What it compares. Functions and a harness get a Python file beside it. Default: commands.
        github: Write a GitHub workflow instead, which gates pull requests on this repository's benchmarks.
    """
    if github and kind:
        raise InputError("--github writes a workflow, and --kind a campaign. Give one of them.")
    path, advice = _write_workflow(file) if github else _write_campaign(file or Path(), kind or "commands")
    if json:
        console.print_json({"path": str(path)})
    else:
        console.say(advice)
    return 0


def _write_workflow(file: Path | None) -> tuple[Path, str]:
    """Write a job for each of the repository's suites, and return the file and what to say."""
    from benchseal.cli.init_workflow import UNKNOWN_ACTION, WORKFLOW, installed_action, workflow
    from benchseal.kinds.suites.discovery import all_suites
    from benchseal.revisions.git import Repository

    repository = Repository.around(Path.cwd())
    if not (suites := all_suites(repository)):
        raise InputError(
            "This repository has no benchmark suite that benchseal knows. To gate a command, give the Action "
            "a `command`, as examples/pr-gate/workflow.yml does."
        )
    if file is None:
        file = Path(os.path.relpath(repository.top / WORKFLOW))
    elif file.is_dir() or not file.suffix:
        file /= WORKFLOW.name
    action = installed_action()
    _write_new({file: workflow(repository.top, suites, action)})
    step = f"replace {action} with benchseal's repository and a tag, and " if action == UNKNOWN_ACTION else ""
    return file, f"Wrote {file}, for {count(len(suites), 'suite')}. Next: {step}commit it."


def _write_campaign(file: Path, kind: str) -> tuple[Path, str]:
    """Write a starter and its companion, and return the campaign's file and what to say."""
    file = file / "campaign.toml" if file.is_dir() or not file.suffix else file
    python = "python3" if sys.platform != "win32" and shutil.which("python3") else "python"
    texts = {
        file: _starter(f"{kind}.toml").replace("PYTHON", python).replace("campaign.toml", plain(file.name))
    }
    if kind in _COMPANIONS:
        texts[file.with_name(_COMPANIONS[kind])] = _starter(f"{kind}.txt")
    texts[file] = f"#:schema ./{SCHEMA}\n{texts[file]}"
    if not os.path.lexists(schema_file := file.with_name(SCHEMA)) and schema_file != file:
        texts[schema_file] = _schema()
    _write_new(texts)
    return file, f"Wrote {', '.join(map(str, texts))}. Next: benchseal run {shell.display([str(file)])}"


def _write_new(texts: dict[Path, str]) -> None:
    """Write files into one folder, or none if any exists."""
    first = next(iter(texts))
    for path in texts:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Give another {'name' if path == first else 'folder'}.")
    first.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
