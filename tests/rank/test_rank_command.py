"""`benchseal rank`, as users type it."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from support import cli, cli_json, optional_module, posix_only

import benchseal

BASE = """
import random, time
def make(seed): return (random.Random(seed).sample(range(1000), 20),)
def f(xs): time.sleep(0.02); return sorted(xs)
"""
GOOD = "import time\ndef f(xs): time.sleep({}); return sorted(xs)"
CANDIDATES = {
    "quick": "def f(xs): return sorted(xs)",
    "second": GOOD.format(0.002),
    "third": GOOD.format(0.006),
    "slow": GOOD.format(0.05),
    "syntax": "def f(xs:",
    "nameless": "def g(xs): return xs",
    "raises": "def f(xs): return 1 / 0",
    "exits": "import os\ndef f(xs): os._exit(7)",
    "hangs": "def f(xs):\n    while True: pass",
    "unsorted": "def f(xs): return xs",
    "remembers": "seen = []\ndef f(xs): seen.append(seen[0] if seen else sorted(xs)); return seen[-1]",
    "mutates": "def f(xs): xs.sort(); return xs",
}
FUNCTIONS = ("base.py:f", "candidates/*.py:f", "--arguments", "base.py:make", "--python", sys.executable)


def write(folder, candidates, base=BASE):
    (folder / "candidates").mkdir()
    (folder / "base.py").write_text(textwrap.dedent(base))
    for name, code in candidates.items():
        (folder / "candidates" / f"{name}.py").write_text(textwrap.dedent(code))
    return folder


def rank(folder, *arguments):
    """Rank, hold the run to `verify`, and return its result with the rows by their short names."""
    result = cli_json("rank", "--direct", *arguments, cwd=folder)
    assert benchseal.verify(result["path"]).problems == []
    rows = {row["name"].removeprefix("candidates/").partition(".py")[0]: row for row in result["ranking"]}
    return result, rows


def statuses(rows):
    return {name: row["status"] for name, row in rows.items()}


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("rank"), CANDIDATES)
    return folder, *rank(folder, *FUNCTIONS)


@pytest.mark.slow
class TestFunctions:
    def test_the_good_are_in_order_and_each_bad_one_has_its_row(self, functions):
        rows = functions[2]
        assert list(rows)[:5] == ["quick", "second", "third", "base", "slow"]
        assert statuses(rows) == {
            "quick": "best",
            **dict.fromkeys(["second", "third", "base", "slow"], "behind"),
            **dict.fromkeys(["syntax", "nameless", "raises", "exits"], "crashed"),
            **dict.fromkeys(["unsorted", "remembers", "mutates"], "wrong"),
            "hangs": "timeout",
        }
        causes = {"syntax": "SyntaxError", "raises": "ZeroDivisionError", "exits": "7", "unsorted": "seed"}
        assert all(word in rows[name]["reason"] for name, word in causes.items())
        assert {rows[name]["speedup"] for name in causes} == {None}

    def test_only_the_finalists_are_measured_and_the_best_has_their_figures(self, functions):
        _, result, rows = functions
        best, *others = result["comparisons"]
        assert (best["variant"], best["verdict"], len(others)) == (rows["quick"]["name"], "faster", 2)
        assert all(rows["quick"][key] == best[key] for key in ("speedup", "low", "high"))
        assert (rows["quick"]["measured_in"], rows["slow"]["measured_in"]) == ("replicates", "pilot")

    def test_every_format_names_the_bad_candidates(self, functions):
        folder, result, _ = functions
        page = Path(result["path"], "data", "report.html").read_text()
        cli("export", result["run_id"], "--format", "markdown", "-o", "r.md", cwd=folder)
        shown = cli("show", result["run_id"], cwd=folder).stdout
        for text in (page, (folder / "r.md").read_text(), shown):
            assert all(word in text for word in ("hangs", "ZeroDivisionError", "quick"))

    def test_a_reproduction_measures_the_same_finalists_and_races_nobody(self, functions, tmp_path):
        folder, result, _ = functions
        cli("export", result["run_id"], "--with-sources", "-o", tmp_path / "run.tar.gz", cwd=folder)
        again = cli_json("reproduce", "run.tar.gz", "--direct", "--yes", cwd=tmp_path)
        assert "hangs" not in Path(again["path"], "data", "pilot", "samples.jsonl").read_text()
        assert [row["status"] for row in again["ranking"]] == [row["status"] for row in result["ranking"]]

    def test_verify_recomputes_the_ranking(self, functions, tmp_path):
        run = shutil.copytree(functions[1]["path"], tmp_path / "run")
        path = run / "data" / "result.json"
        document = json.loads(path.read_text())
        document["ranking"][1]["status"] = "tied"
        path.write_text(json.dumps(document))
        assert any("ranking[1].status" in each for each in benchseal.verify(run).problems)


@posix_only
def test_commands_that_fail_or_cheat_do_not_stop_the_rest(tmp_path):
    commands = {
        "sleep 0.06; echo ok": "behind",
        "echo ok": "best",
        "echo no": "wrong",
        "exit 3": "crashed",
        "not-a-program-here": "crashed",
        "sleep 100": "timeout",
        "sleep 100 >/dev/null 2>&1 & echo ok": "unfair",
    }
    _, rows = rank(tmp_path, "--commands", *commands, "--same-output", "--timeout", "2")
    assert statuses(rows) == commands


@posix_only
@pytest.mark.slow
def test_twins_tie(tmp_path):
    _, rows = rank(tmp_path, "--commands", "sleep 0.2", "sleep 0.02", "sleep 0.020", "--margin", "0.3")
    assert statuses(rows) == {"sleep 0.02": "tied", "sleep 0.020": "tied", "sleep 0.2": "behind"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["frozen", "rehearsed"])
def test_a_leader_that_fails_late_gives_way(tmp_path, trouble):
    test = {
        "frozen": "! ls .store/*/*/data/frozen-manifest.json",
        "rehearsed": "echo >> runs; test $(wc -l < runs) -lt 2",
    }[trouble]
    _, rows = rank(tmp_path, "--commands", "sleep 0.2", "sleep 0.05", test, "--store", ".store")
    assert statuses(rows) == {"sleep 0.05": "best", "sleep 0.2": "behind", test: "crashed"}


def test_verbose_reports_each_phase_of_a_ranking_of_functions(tmp_path):
    folder = write(tmp_path, {"bad": "def f(xs): return 1"})
    done = cli("rank", "--direct", *FUNCTIONS, "--margin", "0.5", "-v", cwd=folder)
    assert "measurement-b" in done.stderr


@posix_only
@pytest.mark.parametrize("counts", [(10, 0), (0, 10)])
def test_a_count_of_zero_is_refused_since_it_has_no_ratio(tmp_path, counts):
    variants = [f"[variants.v{each}]\ncommand = ['echo', '{{\"n\": {each}}}']" for each in counts]
    metric = "[metrics.n]\nselect = 'n'\nbetter = 'lower'\nexact = true"
    (tmp_path / "campaign.toml").write_text("\n".join(["name = 'zero'", "[rank]", metric, *variants]))
    result = cli_json("run", "--direct", cwd=tmp_path, expect=3)
    assert "v0" in result["error"]
    assert "Traceback" not in result["error"]


def test_with_no_working_candidate_the_baseline_is_best(tmp_path):
    _, rows = rank(
        write(tmp_path, {"bad": "def f(xs): return 1"}), *FUNCTIONS, "--budget", "60", "--margin", "0.5"
    )
    assert statuses(rows) == {"base": "best", "bad": "wrong"}


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["base.py:f", "nowhere/*.py:f"], "nowhere"),
        (["base.py:f"], "no candidate"),
        (["base.py:f", "candidates/*.py:f"], "baseline"),
        (["candidates/raises.py:f", "base.py:f", "--arguments", "base.py:make"], "ZeroDivisionError"),
        (["base.py", "candidates/*.py:f"], "base.py:f"),
        (["base.py:f", "candidates", "--check", "true"], "--commands"),
        (["--commands", "exit 4", "true"], "baseline"),
        (["--commands", *(f"true {each}" for each in range(2002))], "2,000"),
    ],
)
def test_bad_input_is_exit_2_and_makes_no_run(tmp_path, arguments, word):
    done = cli("rank", "--direct", *arguments, "--store", "runs", cwd=write(tmp_path, CANDIDATES), expect=2)
    assert word in done.stderr
    assert not list(tmp_path.glob("runs/*/*/data"))


PROBLEM = """
import time
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        time.sleep(0.2)
        return torch.relu(self.linear(x))

rows, width = 4, 16
def get_inputs(): return [torch.randn(rows, width)]
def get_init_inputs(): return [width]
"""
MODEL_NEW = """
import torch

class ModelNew(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.linear = torch.nn.Linear(size, width)  # a global of the problem, as KernelBench allows

    def forward(self, x):
        return {}
"""


@pytest.mark.slow
def test_kernelbench_files_run_as_they_are(tmp_path):
    optional_module("torch")
    bodies = {"quick": "torch.relu(self.linear(x))", "zeros": "torch.zeros_like(x)"}
    write(tmp_path, {name: MODEL_NEW.format(body) for name, body in bodies.items()}, PROBLEM)
    _, rows = rank(tmp_path, "base.py", "candidates/*.py", "--python", sys.executable)
    assert statuses(rows) == {"quick": "best", "base": "behind", "zeros": "wrong"}
