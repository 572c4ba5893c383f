"""Each kind of run, by the command line: measure, export, delete the project, reproduce as another user."""

import json
import os
import shutil
import subprocess
import sys

import bundles
import pytest
from repositories import commit, put
from support import BENCHSEAL, ROOT, linux_only, tool

import benchseal
from benchseal.cli.app import _run

pytestmark = [pytest.mark.slow, linux_only]

# Memory, unlike time, is the same on a busy machine.
HOLD = "import sys, amounts\nheld = b'x' * (amounts.MIB[sys.argv[1]] << 20)\n"
AMOUNTS = "MIB = dict(much=60, little=%d)\n"
HARNESS = """
import json, sys, amounts
out, mode = sys.argv[1:3]
if mode == "pilot":
    open("piloted", "w").close()
    json.dump({"best": "little"}, open(out + "/selected-configs.json", "w"))
else:
    rows = [dict(variant=v, block=n, value=amounts.MIB[v] + n / 99) for n in range(8) for v in ("much", mode)]
    open(out + "/rows.jsonl", "w").write("\\n".join(map(json.dumps, rows)))
"""
HARNESS_CAMPAIGN = """
name = "harness"
baseline = "much"
inputs = ["amounts.py"]
claims = [{ variant = "{selected.best}", at_least = 2 }]
harness.pilot = "python -S harness.py {out} pilot"
harness.measure = "python -S harness.py {out} {selected.best}"
harness.samples = { files = "rows.jsonl", unit = "ms" }
"""
SUMS = """
def make(seed): return (30000 + seed % 100,)
def slow(n): return sum(range(n))
def fast(n): return n * (n - 1) // 2
"""
FUNCTIONS_CAMPAIGN = """
name = "functions"
measure.blocks = 6
claims = [{ variant = "fast", at_least = 2 }]
functions = { arguments = "sums:make", python = ".venv/bin/python" }
variants.slow.function = "sums:slow"
variants.fast.function = "sums:fast"
"""
LOAD_CAMPAIGN = """
name = "load"
claims = [{ variant = "little", metric = "service_peak_rss", at_least = 1.2 }]
load = { concurrency = 2, requests = 2, prompts = "prompts.jsonl", output_tokens = 4, max_lag = 60 }
measure = { blocks = 3, warmup = 0 }
metrics = { service_peak_rss = {}, ttft = {} }
[variants.much.service]
command = "python -S scripted_llm.py {port} memory=60"
ready = "http://127.0.0.1:{port}/health"
[variants.little.service]
command = "python -S scripted_llm.py {port} memory=10"
ready = "http://127.0.0.1:{port}/health"
"""
MEMORY = ["--metric", "peak_rss", "-r", "6", "-w", "0", "--at-least", "1.2"]


def compare(project):
    put(project, {"hold.py": HOLD, "amounts.py": AMOUNTS % 20})
    (elsewhere := project.parent / "data").mkdir()
    put(elsewhere, {"input.txt": "read by nobody"})
    return [
        "compare",
        *MEMORY,
        "--input",
        str(elsewhere / "input.txt"),
        "python -S hold.py much",
        f"python -S {project}/hold.py little",
    ]


def revisions(project):
    commit(project, {"hold.py": HOLD, "amounts.py": AMOUNTS % 60})
    put(project, {"amounts.py": AMOUNTS % 20})
    return ["compare", *MEMORY, "--rev", "main", "--rev", "WORKTREE", "python -S hold.py little"]


def built_by_setup(project):
    """Its make is idle for the author, and compiles for the reader."""
    source = (
        "#include <stdlib.h>\n#include <string.h>\nint main(int c, char **v) { long n = atol(v[1]) << "
        "20; memset(malloc(n), 1, n); }"
    )
    put(project, {"hold.c": source, "Makefile": "hold: hold.c\n\tcc -O0 -fno-builtin hold.c -o hold\n"})
    subprocess.run([tool("make"), "-s"], check=True)
    return ["compare", *MEMORY, "--setup", "make -s", "./hold 80", "./hold 20"]


def harness(project):
    put(project, {"harness.py": HARNESS, "amounts.py": AMOUNTS % 20, "campaign.toml": HARNESS_CAMPAIGN})
    return ["run", "--direct"]


def functions(project):
    put(project, {"sums.py": SUMS, "campaign.toml": FUNCTIONS_CAMPAIGN, ".venv/pyvenv.cfg": ""})
    (project / ".venv/bin").mkdir()
    (project / ".venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    return ["run", "--direct"]


def timeit(project):
    put(project, {"sums.py": SUMS})
    return [
        "timeit",
        "-s",
        "import sums",
        "-r",
        "12",
        "--at-least",
        "2",
        "sums.slow(30000)",
        "sums.fast(30000)",
    ]


def load(project):
    shutil.copy(ROOT / "tests" / "helpers" / "scripted_llm.py", project)
    put(project, {"campaign.toml": LOAD_CAMPAIGN, "prompts.jsonl": '{"prompt": "one"}\n{"prompt": "two"}\n'})
    return ["run", "--direct"]


KINDS = [compare, built_by_setup, revisions, harness, functions, timeit, load]


@pytest.mark.parametrize("kind", KINDS)
def test_another_user_reproduces_it_in_another_folder(kind, tmp_path, monkeypatch, capsys):
    (project := bundles.become(monkeypatch, tmp_path / "author") / "project").mkdir()
    monkeypatch.chdir(project)
    assert _run(kind(project)) == 0, capsys.readouterr()
    assert _run(["export", "latest", "--with-sources", "-o", str(tmp_path / "post.tar.gz")]) == 0
    listed = capsys.readouterr().err
    assert "The bundle takes" in listed
    assert "stay out" not in listed
    assert not ("takes 0 files" in listed and "WORKTREE" in listed)
    reader = bundles.become(monkeypatch, tmp_path / "reader")
    shutil.rmtree(tmp_path / "author")

    words = [*bundles.as_another_user(), *BENCHSEAL, "reproduce", tmp_path / "post.tar.gz"]
    done = subprocess.run([*words, "--yes", "--direct", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout

    first, second = benchseal.verify(tmp_path / "post.tar.gz"), benchseal.verify("latest")
    assert (first.problems, first.checks["sources"]) == ([], "passed")
    assert (second.problems, second.checks["original"]) == ([], "passed")
    found = json.loads(done.stdout)["reproduces"]
    assert (found["run_id"], found["outcome"]) == (first.run_id, "confirmed")
    assert found == second.result.document()["reproduces"]
    assert not list(reader.rglob("piloted"))
