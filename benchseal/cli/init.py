"""`init`: a starter for each kind of campaign."""

import shutil
import sys
from importlib import resources
from pathlib import Path
from typing import Literal

from benchseal.cli.options import Json
from benchseal.config import shell
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.text import plain

_COMPANIONS = {"functions": "candidates.py", "harness": "harness.py"}


def _starter(name: str) -> str:
    return resources.files("benchseal.config").joinpath("starters", name).read_text("utf-8")


def init(
    file: Path = Path("campaign.toml"),
    /,
    *,
    kind: Literal["commands", "revisions", "functions", "load", "harness"] = "commands",
    json: Json = False,
) -> int:
    """Write a starter campaign. It runs as it is, but that a load needs your server and model.

    Args:
        file: Where to write it. An existing file is never replaced.
        kind: What it compares. Functions and a harness get a Python file beside it.
    """
    file = file / "campaign.toml" if file.is_dir() or not file.suffix else file
    python = "python3" if sys.platform != "win32" and shutil.which("python3") else "python"
    texts = {
        file: _starter(f"{kind}.toml").replace("PYTHON", python).replace("campaign.toml", plain(file.name))
    }
    if kind in _COMPANIONS:
        texts[file.with_name(_COMPANIONS[kind])] = _starter(f"{kind}.txt")
    for path in texts:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Give another {'name' if path == file else 'folder'}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    if json:
        console.print_json({"path": str(file)})
    else:
        console.say(
            f"Wrote {' and '.join(map(str, texts))}. Next: benchseal run {shell.display([str(file)])}"
        )
    return 0
