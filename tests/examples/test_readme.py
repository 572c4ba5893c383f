"""The README's jobs and the guide's `rank` and `loop`, with their commands as they are written there.

Only differences of several times are asserted. `primes` sleeps, because test_gate.py runs the real program.
"""

import random
import re
import shlex

import pytest
from repositories import commit, git, put
from support import ROOT, cli_json, linux_only, tool

import benchseal

pytestmark = [pytest.mark.slow, linux_only]
README = (ROOT / "README.md").read_text("utf-8")
JOBS = dict(re.findall(r"^## ([^\n]*\?)\n(.*?)(?=^## )", README, re.DOTALL | re.MULTILINE))
MAKEFILE = "primes: primes.sh\n\tinstall primes.sh primes\n"
QUICK, SLOW = ({"primes.sh": f"#!/bin/sh\nexec sleep {seconds}\n"} for seconds in (0.02, 0.25))


def commands(text):
    found = re.findall(r"^\$ benchseal (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def lines(question):
    return commands(JOBS[question])


def in_guide(page):
    return commands((ROOT / "docs" / "guide" / page).read_text("utf-8"))


def sealed(words, folder):
    """The result of a command that exits 0 and leaves a run that verifies."""
    result = cli_json(*words, cwd=folder)
    assert benchseal.verify(result["path"]).problems == []
    return result


def project(folder, source):
    tool("make")
    commit(folder, {"Makefile": MAKEFILE, ".gitignore": "primes\n", **source})
    return folder


def test_every_command_is_in_a_job_that_is_run_here():
    assert [len(lines(question)) for question in JOBS] == [1, 1, 3, 1, 1]
    assert README.count("\n$ ") == 7


def test_two_commands(tmp_path):
    tool("zstd")
    # gzip is at its slowest on few letters in random order.
    put(tmp_path, {"big.txt": "".join(random.Random(0).choices("acgt", k=1_000_000))})
    (compare,) = lines("Which command is faster?")
    assert sealed(compare, tmp_path)["comparisons"][0]["speedup"] > 1.5


def test_a_change_against_main_and_its_reproduction(tmp_path):
    author, reader = project(tmp_path / "author", SLOW), tmp_path / "reader"
    put(author, QUICK)
    (compare,) = lines("Is my change faster than main?")
    original = sealed(compare, author)
    assert [claim["status"] for claim in original["claims"]] == ["holds"]
    export, verify, reproduce = lines("Can somebody else check that?")
    archive = author / cli_json(*export, cwd=author)["path"]
    reader.mkdir()
    archive.rename(reader / archive.name)
    author.rename(tmp_path / "gone")
    assert cli_json(*verify, cwd=reader)["problems"] == []
    found = sealed([*reproduce, "--yes"], reader)["reproduces"]
    assert (found["run_id"], found["outcome"]) == (original["run_id"], "confirmed")


def test_a_regressions_commit(tmp_path):
    git(project(tmp_path, QUICK), "tag", "v1.7")
    commit(tmp_path, {"NOTES": "before"})
    culprit = commit(tmp_path, SLOW)
    commit(tmp_path, {"NOTES": "after"})
    git(tmp_path, "tag", "v1.8")
    (bisect,) = lines("Which commit slowed it?")
    named = {each["commit"]: each["path"] for each in cli_json(*bisect, cwd=tmp_path)["culprits"]}
    assert benchseal.verify(named[culprit]).problems == []


def test_the_best_of_many(tmp_path):
    def function(work, answer="n"):
        return f"def f(n):\n    sum(range({work}))\n    return {answer}\n"

    candidates = {"candidates/quick.py": function(100), "candidates/wrong.py": function(1, "n + 1")}
    put(tmp_path, {"base.py": function(10_000) + "def make(seed):\n    return (seed,)\n", **candidates})
    (rank,) = in_guide("rank.md")
    ranking = sealed(rank, tmp_path)["ranking"]
    assert ("quick" in ranking[0]["name"], ranking[0]["status"]) == (True, "best")
    assert [each["status"] for each in ranking if "wrong" in each["name"]] == ["wrong"]


def test_a_loop(tmp_path):
    tool("cc")
    source = '#include <stdio.h>\n#include <unistd.h>\nint main(void) { usleep(WAIT); puts("done"); }\n'
    put(tmp_path, {"collatz.c": source.replace("WAIT", "60000")})
    start, wrong, restore, attempt, finish = in_guide("loop.md")
    cli_json(*start, cwd=tmp_path)
    put(tmp_path, {"collatz.c": source.replace("WAIT", "0").replace("done", "other")})
    assert cli_json(*wrong, cwd=tmp_path, expect=1)["decision"] == "invalid"
    cli_json(*restore, cwd=tmp_path)
    put(tmp_path, {"collatz.c": source.replace("WAIT", "2000")})
    assert cli_json(*attempt, cwd=tmp_path)["decision"] == "keep"
    assert benchseal.verify(cli_json(*finish, cwd=tmp_path)["path"]).problems == []


def test_two_statements(tmp_path):
    (timeit,) = lines("Which Python code is faster?")
    assert sealed(timeit, tmp_path)["comparisons"][0]["speedup"] > 1
