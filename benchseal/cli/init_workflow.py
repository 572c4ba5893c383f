"""Writing the GitHub workflow that gates a repository's benchmark suites."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from benchseal.errors import InputError
from benchseal.kinds.suites.discovery import FoundSuite
from benchseal.revisions.git import GitError, Repository

WORKFLOW = Path(".github", "workflows", "benchseal.yml")
UNKNOWN_ACTION = "OWNER/benchseal@TAG"

_ON_GITHUB = re.compile(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_HEADER = """\
name: benchseal
on:
  pull_request:
  merge_group:
permissions:
  contents: read
  pull-requests: write # for the comment alone
concurrency: # so that an older run cannot overwrite a newer one's comment
  group: benchseal-${{ github.ref }}
  cancel-in-progress: true
jobs:
"""
_JOB = """\
  {name}:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
          submodules: recursive
"""


def installed_action() -> str:
    """Return the GitHub repository and commit that this benchseal was installed from, or UNKNOWN_ACTION."""
    with contextlib.suppress(metadata.PackageNotFoundError, GitError, KeyError):
        origin = json.loads(metadata.distribution("benchseal").read_text("direct_url.json") or "{}")
        if "dir_info" in origin:
            clone = Repository.around(Path(url2pathname(urlsplit(origin["url"]).path)))
            url, commit = clone.ask("remote", "get-url", "origin").strip(), clone.commit("HEAD")
        else:
            url, commit = origin["url"], origin["vcs_info"]["commit_id"]
        if found := _ON_GITHUB.search(url):
            return f"{found[1]}@{commit}"
    return UNKNOWN_ACTION


def workflow(top: Path, suites: Sequence[FoundSuite], action: str) -> str:
    """Return a workflow with one job for each suite of the repository at `top`."""
    jobs = []
    for number, suite in enumerate(suites, 1):
        folder = suite.folder.relative_to(top).as_posix()
        if "${{" in folder:
            raise InputError(f"GitHub would take the folder {folder} for an expression. Rename it.")
        name = f"{suite.tool}-{number}" if sum(each.tool == suite.tool for each in suites) > 1 else suite.tool
        inputs = {"working-directory": folder} if folder != "." else {}
        if len(suites) > 1:
            inputs |= {"name": f"benchseal-{name}", "arguments": f". --tool {suite.tool}"}
        lines = [*_toolchain(suite, folder), f"- uses: {action}", *(["  with:"] if inputs else [])]
        lines += [f"    {key}: {_quoted(value)}" for key, value in inputs.items()]
        jobs.append(_JOB.format(name=name) + "".join(f"      {line}\n" for line in lines))
    return _HEADER + "".join(jobs)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _toolchain(suite: FoundSuite, folder: str) -> Iterator[str]:
    """Yield the steps that install what a suite's tool needs. GitHub's runner has cargo and CMake."""
    if suite.tool == "go":
        yield from ("- uses: actions/setup-go@v6", "  with:")
        yield f"    go-version-file: {_quoted(Path(folder, 'go.mod').as_posix())}"
    elif suite.tool == "google-benchmark":
        yield "- run: sudo apt-get update && sudo apt-get install -y libbenchmark-dev"
    elif suite.tool == "vitest":
        yield from ("- uses: actions/setup-node@v6", "  with:", "    node-version: 24")
        yield "- run: corepack enable # for pnpm and yarn"
    elif suite.tool == "pytest":
        yield from ("- uses: actions/setup-python@v7", "  with:", '    python-version: "3.x"')
        packaged = any((suite.folder / name).exists() for name in ("pyproject.toml", "setup.py"))
        own = " --editable ." if packaged else ""
        yield f"- run: pip install pytest-benchmark pytest-codspeed{own} # add what else the tests import"
        yield f"  working-directory: {_quoted(folder)}"
