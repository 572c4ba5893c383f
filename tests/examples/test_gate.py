"""The example gate, and the action's own steps against a loopback stand-in for GitHub's API."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import bundles
import planted
import pytest
import yaml
from markdown_it import MarkdownIt
from repositories import commit, git, give_away, put
from support import ROOT, cli, cli_json, linux_only, tool, unavailable

pytestmark = [pytest.mark.slow, linux_only]
EXAMPLE = ROOT / "examples" / "pr-gate"
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
SOURCE = (EXAMPLE / "primes.c").read_text("utf-8")
SLOWER = SOURCE.replace("divisor <= number / divisor", "divisor < number")
# On a crowded machine the solo blocks can withhold a verdict in lockstep.
FLAGS = "-r 24 --no-lockstep"
GATE = {"build": "cc -O2 primes.c -o primes", "command": "./primes 20000", "arguments": FLAGS}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    tool("cc")
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commit(tmp_path / "repo", {"primes.c": SOURCE})
    return tmp_path / "repo"


def test_the_readmes_line_fails_a_slower_change_and_passes_a_faster_one(repo):
    line = re.search(r"^benchseal (.*)", (EXAMPLE / "README.md").read_text("utf-8"), re.MULTILINE)[1]
    words = [*shlex.split(line.replace("200000", "20000")), *FLAGS.split()]
    put(repo, {"primes.c": SLOWER})
    assert cli_json(*words, cwd=repo, expect=1)["claims"][0]["status"] == "refuted"
    commit(repo, {})
    put(repo, {"primes.c": SOURCE})
    assert cli_json(*words, cwd=repo)["claims"][0]["status"] == "holds"


class Api(BaseHTTPRequestHandler):
    """The comments of pull request 7. The token `writer` may change them."""

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != "/api/v3/repos/o/r/issues/7/comments":
            return self.answer(403, {})
        size, page = (int(parse_qs(url.query)[key][0]) for key in ("per_page", "page"))
        return self.answer(200, self.server.comments[size * (page - 1) : size * page])

    def write(self):
        body, comments = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server.comments,
        )
        if self.headers["Authorization"] != "Bearer writer":
            return self.answer(403, {"message": "Resource not accessible by integration"})
        if (self.command, self.path) == ("POST", "/api/v3/repos/o/r/issues/7/comments"):
            comments.append({"id": len(comments), "user": {"type": "Bot"}, **body})
        else:
            comments[int(self.path.removeprefix("/api/v3/repos/o/r/issues/comments/"))].update(body)
        return self.answer(200, {})

    do_POST = do_PATCH = write

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.comments = [{"id": place, "user": {"type": "User"}, "body": "Hello"} for place in range(120)]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def pull_request(repo, source, *, merged=True):
    """As actions/checkout leaves it, with a target that has moved on since the branch began."""
    git(repo, "switch", "-C", "topic", "main")
    commit(repo, {"primes.c": source})
    head = commit(repo, {"notes.txt": "A second commit"})
    git(repo, "switch", "main")
    base = commit(repo, {})
    git(repo, "switch", "--detach", base if merged else head)
    if merged:
        git(repo, "merge", "--no-ff", "-m", "Merge", head)
    return {"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": base}}}


def act(repo, api, event, token="writer", **given):
    """Run the action's `gate` and `comment` steps as a runner would. Returns the first's outputs."""
    temporary = repo.parent / "runner"
    shutil.rmtree(temporary, ignore_errors=True)
    python = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'
    put(temporary, {"event": json.dumps(event), "out": "", "summary": "", "benchseal-env/bin/python": python})
    (temporary / "benchseal-env/bin/python").chmod(0o755)
    inputs = {name: each.get("default") for name, each in ACTION["inputs"].items()} | GATE | given
    values = {f"inputs.{name}": value for name, value in (inputs | {"token": token}).items()}
    runner = os.environ | {
        "RUNNER_TEMP": str(temporary),
        "GITHUB_WORKSPACE": str(repo),
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_API_URL": f"http://127.0.0.1:{api.server_port}/api/v3",
        "GITHUB_REPOSITORY": "o/r",
        "GITHUB_EVENT_NAME": next(iter(event), "workflow_dispatch"),
        "GITHUB_EVENT_PATH": str(temporary / "event"),
        "GITHUB_OUTPUT": str(temporary / "out"),
        "GITHUB_STEP_SUMMARY": str(temporary / "summary"),
        "no_proxy": "127.0.0.1",
    }

    def step(name):
        (found,) = (each for each in ACTION["runs"]["steps"] if each.get("id") == name)
        env = {key: values[text.strip("${} ")] for key, text in found["env"].items()}
        command = ["bash", "-eo", "pipefail", "-c", found["run"]]
        return subprocess.run(command, cwd=repo, env=runner | env, capture_output=True, encoding="utf-8")

    gate = step("gate")
    assert not gate.stderr
    outputs = dict(line.split("=", 1) for line in (temporary / "out").read_text().splitlines())
    values |= {f"steps.gate.outputs.{name}": value for name, value in outputs.items()}
    commented = step("comment")
    assert commented.returncode == 0, commented.stderr
    summary = (temporary / "summary").read_text("utf-8")
    return outputs | {"exit": gate.returncode, "summary": summary, "log": gate.stdout + commented.stdout}


def test_the_action_fails_a_slower_pull_request_and_keeps_one_comment(repo, api, tmp_path):
    event = pull_request(repo, SLOWER)
    done = act(repo, api, event)
    assert (done["exit"], done["status"]) == (1, "refuted")
    assert event["pull_request"]["base"]["sha"] in done["summary"]
    assert done["summary"].strip() in api.comments[120]["body"]
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w") as artifact:
        artifact.write(done["archive"], Path(done["archive"]).name)
    cli("verify", tmp_path / "artifact.zip")
    api.comments[3]["body"] = pasted = api.comments[120]["body"]
    done = act(repo, api, pull_request(repo, SOURCE + "\n"), **{"no-worse-than": "0.9"})
    assert (done["exit"], len(api.comments), api.comments[3]["body"]) == (0, 121, pasted)
    assert done["summary"].strip() in api.comments[120]["body"]


def test_a_forks_token_changes_only_the_comment_and_a_branch_is_compared_with_its_start(repo, api):
    start = git(repo, "rev-parse", "main")
    done = act(repo, api, pull_request(repo, SLOWER, merged=False), token="reader")
    assert (done["exit"], done["status"], len(api.comments)) == (1, "refuted", 120)
    assert start in done["summary"]
    assert "No comment was written (403)" in done["log"]


@pytest.mark.parametrize("failing", ["build", "base"])
def test_users_text_stays_text(repo, api, failing):
    text = "```\n::error::x\n<img src=x> [a](b) $(touch planted)"
    source = "".join(f"#error {line}\n" for line in text.splitlines())
    done = act(repo, api, pull_request(repo, source), **({"base": text} if failing == "base" else {}))
    assert (done["exit"], done["status"]) == (3 if failing == "build" else 2, "error")
    html = MarkdownIt().render(done["summary"])
    assert "&lt;img" in html
    assert "<img" not in html
    assert "<a " not in html
    assert not (repo / "planted").exists()
    first, *_, last = done["log"].splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"


def test_a_line_that_fails_is_not_hidden_by_the_next(repo, api):
    done = act(repo, api, pull_request(repo, SOURCE + "\n"), command="test -e missing\n./primes 100")
    assert (done["exit"], done["status"]) == (3, "error")


def test_a_clone_without_the_base_gets_the_next_step(repo, api, tmp_path):
    event = pull_request(repo, SLOWER)
    git(repo, "switch", "-c", "merged")
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), shallow := tmp_path / "shallow")
    assert "fetch-depth: 0" in act(shallow, api, event)["summary"]
    assert "Set the input `base`" in act(repo, api, {})["summary"]


def test_a_container_jobs_workspace_is_trusted_for_the_step_alone(repo, api, tmp_path, monkeypatch):
    event = pull_request(repo, SOURCE + "\n")
    give_away(repo)
    put(tmp_path, {"settings": (settings := "[job]\nown = kept\n")})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    done = act(
        repo,
        api,
        event,
        build="git config job.own",
        command="true < primes.c",
        arguments="-r 6 --no-lockstep",
    )
    assert done["status"] != "error", done["summary"]
    assert event["pull_request"]["base"]["sha"] in done["summary"]
    assert (tmp_path / "settings").read_text() == settings


def test_a_folder_that_is_no_clone_is_not_called_shallow(repo, api):
    event = pull_request(repo, SLOWER)
    shutil.rmtree(repo / ".git")
    summary = act(repo, api, event)["summary"]
    assert "there is none to use" in summary
    assert "fetch-depth" not in summary


def test_a_python_that_has_moved_from_its_library_runs_without_a_variable(tmp_path):
    """Like setup-python's in a container, this one is linked to look for its library where there is none."""
    setting, cache = sysconfig.get_config_var, tmp_path / "cache"
    if not setting("Py_ENABLE_SHARED"):
        unavailable("needs a Python with a shared library")
    main = "int Py_BytesMain(int, char **); int main(int n, char **words) { return Py_BytesMain(n, words); }"
    put(cache, {"bin/main.c": main})
    (cache / "lib").symlink_to(Path(sysconfig.get_path("stdlib")).parent)
    link = [Path(setting("LIBDIR"), setting("INSTSONAME")), "-Wl,--rpath=/nowhere/lib"]
    subprocess.run([tool("cc"), "main.c", "-o", "python", *link], cwd=cache / "bin", check=True)
    (step,) = (each for each in ACTION["runs"]["steps"] if each.get("id") == "environment")
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    given = {"PYTHON": str(cache / "bin" / "python"), "RUNNER_TEMP": str(tmp_path)}
    subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env | given, check=True)
    code = "import ssl, sys; print(sys.version, open('/proc/self/maps').read())"
    printed = subprocess.check_output([tmp_path / "benchseal-env/bin/python", "-Ic", code], env={}, text=True)
    assert sys.version in printed
    assert str(link[0].resolve()) in printed


@pytest.mark.timeout(600)
def test_the_action_installs_the_pinned_packages_whatever_the_projects_settings(tmp_path):
    action, workspace = tmp_path / "the action", tmp_path / "workspace"
    for name in ("benchseal", "flows", "tasks", "deployments"):
        shutil.copytree(ROOT / name, action / name, symlinks=True)
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, action)
    put(workspace, {"uv.toml": "required-version = '==0.1.0'\n"})
    env = os.environ | {
        "PYTHON": os.path.realpath(sys.executable),
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ACTION_PATH": str(action),
        "UV_PYTHON": "3.8",
    }
    steps = {each.get("id"): each.get("run") for each in ACTION["runs"]["steps"]}
    for name in ("environment", "install"):
        subprocess.run(["bash", "-eo", "pipefail", "-c", steps[name]], cwd=workspace, env=env, check=True)
    python = tmp_path / "benchseal-env/bin/python"
    code = "import benchseal.cli.app, numpy; print(numpy.__version__)"
    version = subprocess.check_output([python, "-Ic", code], text=True).strip()
    assert f"numpy=={version}" in (ROOT / "constraints.txt").read_text("utf-8")


def test_the_workflow_and_the_actions_steps_pass_actionlint(tmp_path):
    """actionlint reads an action only for its inputs, so its steps are also checked as a workflow's."""
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": steps}
    files = {
        "action.yml": (ROOT / "action.yml").read_text("utf-8"),
        ".github/workflows/use.yml": (EXAMPLE / "workflow.yml")
        .read_text("utf-8")
        .replace("OWNER/benchseal@TAG", "./"),
        ".github/workflows/steps.yml": yaml.safe_dump(
            {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}}
        ),
    }
    commit(tmp_path, files)
    subprocess.run([tool("actionlint")], cwd=tmp_path, check=True)


@pytest.mark.parametrize("ending", ["passes", "fails", "is refused"])
def test_no_planted_secret_is_uploaded_or_posted(repo, api, monkeypatch, ending):
    line = planted.plant(repo.parent / "outside", monkeypatch)
    command = f"FAIL=1 {line}" if ending == "fails" else line
    flags = f"-r {shlex.quote(line) if ending == 'is refused' else 6} --no-lockstep"  # the refusal quotes it
    act(repo, api, pull_request(repo, SOURCE), command=command, build="", arguments=flags)
    runner = repo.parent / "runner"
    archives = [bundles.members(path) for path in runner.glob("*/run.tar.gz")]
    assert len(archives) == (ending != "is refused")
    texts = [(runner / "summary").read_text("utf-8"), api.comments[-1]["body"]]
    assert all(("admin:***" if ending == "is refused" else "compare") in each for each in texts)
    assert planted.leaks(*texts, *(data for each in archives for data in each.values())) == set()


def test_init_writes_a_job_for_each_suite_that_passes_actionlint(tmp_path):
    suites = {
        "go.mod": "module m\n",
        "a_test.go": "package m\nfunc BenchmarkA(b *testing.B) {}\n",
        "c++/CMakeLists.txt": "",
        "c++/b.cc": "#include <benchmark/benchmark.h>\n",
        "rust/Cargo.toml": 'criterion = "0.5"\n',
        "rust too/Cargo.toml": 'criterion = "0.5"\n',
        "it's: #web/package.json": '{"scripts": {"bench": "vitest bench"}}',
        "test_a.py": "def test_a(benchmark): ...\n",
    }
    commit(tmp_path, {"action.yml": (ROOT / "action.yml").read_text("utf-8")})
    assert "no benchmark suite" in cli("init", "--github", cwd=tmp_path, expect=2).stderr
    put(tmp_path, suites)
    file = tmp_path / "rust" / cli_json("init", "--github", cwd=tmp_path / "rust")["path"]
    assert file.resolve() == tmp_path / ".github" / "workflows" / "benchseal.yml"
    gates = [job["steps"][-1] for job in yaml.safe_load(file.read_text("utf-8"))["jobs"].values()]
    folders = sorted(each["with"].get("working-directory", ".") for each in gates)
    assert folders == [".", ".", "c++", "it's: #web", "rust", "rust too"]
    assert len({each["with"]["name"] for each in gates}) == 6
    assert "exists already" in cli("init", "--github", cwd=tmp_path, expect=2).stderr
    file.write_text(file.read_text("utf-8").replace(gates[0]["uses"], "./"), "utf-8")
    subprocess.run([tool("actionlint")], cwd=tmp_path, check=True)


def test_without_a_command_the_action_gates_the_suite_with_the_repositorys_settings(repo, api):
    tests = "import primes\ndef test_{0}(benchmark): benchmark(primes.{0})\n"
    code = "def slower(): sum(range({0}))\ndef same(): sum(range(1000))\n"
    files = {"test_slower.py": tests.format("slower"), "test_same.py": tests.format("same")}
    commit(repo, files | {"primes.py": code.format(1000), "benchseal.toml": "[suite]\nskip = 'same'\n"})
    suite = {"command": "", "build": "", "arguments": ""}
    nothing = act(repo, api, {}, base="HEAD", **suite)
    assert (nothing["exit"], nothing["status"], "archive" in nothing) == (0, "holds", False)
    put(repo, {"primes.py": code.format(5000)})
    git(repo, "switch", "-c", "slower")
    commit(repo, {})
    done = act(repo, api, {}, base="main", **suite)
    assert (done["exit"], done["status"]) == (1, "refuted")
    html = MarkdownIt().render(done["summary"])
    assert ("test_slower" in html, "test_same" in html) == (True, False)
    cli("verify", done["archive"])
