"""The steps of action.yml. `measure` runs the pull request's code, and so only `comment` gets the token."""

import hashlib
import itertools
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchseal.errors import InputError
from benchseal.masking import Masker
from benchseal.revisions.ancestry import merge_base
from benchseal.revisions.git import Repository, git

BENCHSEAL = [sys.executable, "-I", "-m", "benchseal"]
_LONGEST_ERROR = 4000
_PAGE = 100
_LIMIT = "0.03"
_NOTHING_CHANGED = (
    "nothing-changed"  # a suite's status when both revisions are one commit, and there is no run
)
_WORST_FIRST = ("refuted", "undecided", "holds")


class GateError(Exception):
    """There is no run to show."""


def event() -> dict[str, Any]:
    return dict(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text("utf-8")))


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as stream:
        stream.write(text + "\n")


def trust_workspace(settings: Path) -> None:
    """Let git use the workspace in this step, though in a container job another user owns it.

    The new file includes the job's own settings. Git before 2.38 takes `safe.directory` only from a file.
    """
    if "GIT_CONFIG_GLOBAL" in os.environ:
        own = [os.path.abspath(os.environ["GIT_CONFIG_GLOBAL"])]
    else:
        own = [f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/config", "~/.gitconfig"]
    workspace = os.path.realpath(os.environ["GITHUB_WORKSPACE"])
    for key, value in [*(("include.path", each) for each in own), ("safe.directory", workspace)]:
        git(settings.parent, "config", f"--file={settings}", "--add", key, value)
    os.environ["GIT_CONFIG_GLOBAL"] = str(settings)


def default_base() -> str:
    """For a pull request, the target as it was merged in, so that others' commits count for neither."""
    facts = event()
    if os.environ.get("GITHUB_EVENT_NAME") == "pull_request_target":
        raise GateError(
            "The gate runs a pull request's code. Trigger it by pull_request, not pull_request_target."
        )
    if request := facts.get("pull_request"):
        repository = Repository.around(Path.cwd())
        # A shallow clone hides a commit's parents everywhere but in its header.
        header = repository.ask("cat-file", "commit", "HEAD").partition("\n\n")[0]
        parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
        if parents[1:] == [request["head"]["sha"]]:
            return str(parents[0])
        target = repository.find(request["base"]["sha"])
        if target and (fork_point := merge_base(repository, target, "HEAD")):
            return fork_point
        raise GateError("This clone lacks the pull request's base. Set `fetch-depth: 0` in actions/checkout.")
    if (before := facts.get("merge_group", {}).get("base_sha") or facts.get("before", "")).strip("0"):
        return str(before)
    raise GateError("This event has no base to compare with. Set the input `base`.")


def script(text: str) -> str:
    """Several lines stop at the first that fails, as those of a workflow's own steps do."""
    return f"set -e\n{text.strip()}" if "\n" in text.strip() else text.strip()


def compare(inputs: dict[str, str], store: Path) -> tuple[int, dict[str, Any]]:
    """Compare the base with HEAD, on the command or else on the suite. Return the exit code and result."""
    try:
        more = shlex.split(inputs["arguments"])
    except ValueError as error:
        raise GateError(f"The input `arguments` cannot be split: {error}.") from None
    command, limit = script(inputs["command"]), inputs["no_worse_than"].strip()
    limit = limit or (_LIMIT if command else "")  # a suite may have its own, in benchseal.toml
    flags = [
        *(f"--rev={inputs['base'] or default_base()}", "--rev=HEAD"),
        *([f"--build={script(inputs['build'])}"] if inputs["build"].strip() else []),
        *([f"--no-worse-than={limit}"] if limit else []),
        *(f"--fail-on={inputs['fail_on']}", f"--store={store}", "--json", "--verbose", *more),
    ]
    words = ["compare", "-n", "base", "-n", "head", *flags, "--", command] if command else ["suite", *flags]
    done = subprocess.run(
        [*BENCHSEAL, *words],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    print(Masker.for_commands(inputs.values()).text(done.stderr), flush=True)
    result = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    if "path" not in result and result.get("status") != _NOTHING_CHANGED:
        raise GateError(done.stderr.strip())
    return done.returncode, result


def export(run: str, target: Path, *flags: str) -> None:
    if subprocess.run([*BENCHSEAL, "export", run, "-o", target, *flags]).returncode:
        raise GateError(f"The run could not be exported as {target.name}. See the job's log.")


def fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def status_of(result: dict[str, Any]) -> str:
    """Return the worst status among the claims, or "error" for a run that did not complete."""
    if result["status"] not in ("complete", _NOTHING_CHANGED):
        return "error"
    return min((each["status"] for each in result.get("claims", ())), key=_WORST_FIRST.index, default="holds")


def measure() -> int:
    names = ("command", "build", "no_worse_than", "fail_on", "arguments", "base")
    inputs = {name: os.environ.pop(f"GATE_{name.upper()}") for name in names}
    folder = Path(tempfile.mkdtemp(prefix="benchseal-", dir=os.environ["RUNNER_TEMP"]))
    markdown, archive, resume = folder / "result.md", folder / "run.tar.gz", secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)  # what a build prints is no command to the runner
    try:
        trust_workspace(folder / "gitconfig")
        code, result = compare(inputs, folder / "store")
        if result["status"] == _NOTHING_CHANGED:
            markdown.write_text(f"### benchseal\n\n{fenced(result['summary'])}\n", "utf-8")
        else:
            export(result["path"], markdown, f"--fail-on={inputs['fail_on']}")
            export(result["path"], archive)
            append("GITHUB_OUTPUT", f"archive={archive}")
        status = status_of(result)
    except (GateError, InputError) as error:
        code, status = 2, "error"
        shown = fenced(Masker.for_commands(inputs.values()).output(str(error))[-_LONGEST_ERROR:])
        markdown.write_text(f"### benchseal\n\n**The gate has no result.**\n\n{shown}\n", "utf-8")
    print(text := markdown.read_text("utf-8"), f"::{resume}::", sep="\n", flush=True)
    append("GITHUB_STEP_SUMMARY", text)
    append("GITHUB_OUTPUT", f"status={status}\nmarkdown={markdown}")
    return code


def comments(api: httpx.Client, path: str) -> Iterator[dict[str, Any]]:
    for page in itertools.count(1):
        rows = api.get(path, params={"per_page": _PAGE, "page": page}).raise_for_status().json()
        yield from rows
        if len(rows) < _PAGE:
            return


def is_ours(api: httpx.Client, author: dict[str, Any]) -> bool:
    """Anybody can paste the marker. A job's own token belongs to a bot, and may not ask who it is."""
    me = api.get("user")
    return bool(author.get("login") == me.json()["login"] if me.is_success else author.get("type") == "Bot")


def comment() -> int:
    """Never the gate's verdict: a fork's token may only read."""
    if not (request := event().get("pull_request")):
        return 0
    marker = f"<!-- benchseal {hashlib.sha256(os.environ['GATE_NAME'].encode()).hexdigest()[:16]} -->"
    body = {"body": f"{marker}\n{Path(os.environ['GATE_MARKDOWN']).read_text('utf-8')}"}
    issues = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    thread = f"{issues}/{int(request['number'])}/comments"
    headers = {"Authorization": f"Bearer {os.environ['GATE_TOKEN']}", "Accept": "application/vnd.github+json"}
    try:
        with httpx.Client(base_url=os.environ["GITHUB_API_URL"], headers=headers, timeout=30) as api:
            marked = (each for each in comments(api, thread) if (each.get("body") or "").startswith(marker))
            if earlier := next((each for each in marked if is_ours(api, each.get("user") or {})), None):
                api.patch(f"{issues}/comments/{int(earlier['id'])}", json=body).raise_for_status()
            else:
                api.post(thread, json=body).raise_for_status()
    except (httpx.HTTPError, ValueError) as error:
        cause = (
            error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        print(
            f"::notice::No comment was written ({cause}). That needs `pull-requests: write`, which a pull "
            "request from a fork never has. The result is in the job's summary."
        )
    return 0


if __name__ == "__main__":
    sys.exit({"measure": measure, "comment": comment}[sys.argv[1]]())
