"""Both revisions get the same work, or the `input` check fails."""

import json
import subprocess
import sys

import campaigns
import pytest
from repositories import campaign, check, commit, costing, git, medians, put
from support import linux_only, tool

pytestmark = [pytest.mark.slow, linux_only]
DIFFERS, SAME = ("failed", "data-differs"), ("passed", "same-data")


@pytest.mark.parametrize(
    ("changes", "command", "top", "expected"),
    [
        ({"rows/a": "fewer"}, "sh read.sh", "", DIFFERS),
        ({"rows/added": "more"}, "sh read.sh", "", DIFFERS),
        ({"testdata/big.js": "less()"}, "sh cost.sh < testdata/big.js", "", DIFFERS),
        ({"rows/a": "fewer"}, "sh cost.sh < copy", "setup = 'cp rows/a copy'", DIFFERS),
        ({"make.sh": "seq 2"}, "sh cost.sh < made", "build = 'sh make.sh > made'", DIFFERS),
        ({"make.sh": "seq 2"}, "sh cost.sh < made", "prepare = 'sh make.sh > made'", DIFFERS),
        ({"rows/a": "fewer"}, "sh cost.sh < {here}/rows/a", "", SAME),
        ({"rows/a": "fewer"}, "sh cost.sh < rows/b", "", SAME),
        ({"rows/a": "stale"}, "echo > rows/a; sh read.sh", "", SAME),
        ({"package.json": "{ }", "uv.lock": "2"}, "cat package.json uv.lock; sh cost.sh", "", SAME),
    ],
)
def test_data_that_the_trials_read_must_not_differ(tmp_path, changes, command, top, expected):
    files = {"cost.sh": costing(20), "read.sh": "cat rows/* > /dev/null; . ./cost.sh", "make.sh": "seq 9"}
    data = dict.fromkeys(["rows/a", "rows/b", "testdata/big.js", "package.json", "uv.lock"], "{}")
    commit(repo := tmp_path / "repo", files | data)
    put(repo, changes)
    assert check(campaigns.run(campaign(repo, command, top=top))[1], "input") == expected


@pytest.mark.parametrize(
    ("changed", "command", "top", "fails"),
    [
        ("bench/run.sh", "sh bench/run.sh", "", True),
        ("bench/sizes.sh", "sh bench/run.sh", "", True),
        (
            "bench.sh",
            "sh out/bench",
            "build = 'mkdir out; cat bench.sh > out/bench; chmod +x out/bench'",
            True,
        ),
        ("bench/other.sh", "sh bench/run.sh", "", False),
        ("perf/counters.sh", "sh bench/run.sh", "", False),
        ("bench/alone.sh", "sh bench/alone.sh", "", False),
        ("bench.sh", "sh {here}/bench.sh", "", False),
    ],
)
def test_a_benchmark_in_the_checkouts_must_not_differ(tmp_path, changed, command, top, fails):
    files = dict.fromkeys(["bench/sizes.sh", "bench/other.sh", "perf/counters.sh"], "")
    files |= {"cost.sh": costing(20), "bench/alone.sh": costing(20), "bench.sh": "#!/bin/sh\n. ./cost.sh"}
    files["bench/run.sh"] = ". bench/sizes.sh; . perf/counters.sh; . ./cost.sh"
    commit(repo := tmp_path / "repo", files)
    put(repo, {changed: f"{files[changed]}\nROUNDS=1"})
    result = campaigns.run(campaign(repo, command, top=top))[1]
    assert check(result, "input") == (("failed", "script-differs") if fails else SAME)
    assert (changed in (result.error or "")) == fails


def test_a_link_that_leads_to_other_data_fails_until_that_is_accepted(repo):
    (repo / "data").symlink_to("large")
    commit(repo, {"large/rows": "1 2 3", "small/rows": "1"})
    (repo / "data").unlink()
    (repo / "data").symlink_to("small")
    result = campaigns.run(campaign(repo, "sh cost.sh < data/rows"))[1]
    assert check(result, "input") == DIFFERS
    assert "{here}/data/rows" in result.error
    result = campaigns.run(campaign(repo, "sh cost.sh < data/rows", top="accept = ['input']"))[1]
    assert (check(result, "input"), result.exit_code()) == (("accepted", "data-differs"), 0)


def test_git_lfs_pointers_fail_and_their_checkouts_are_not_kept(repo):
    tool("git-lfs")
    git(repo, "lfs", "install", "--local", "--skip-smudge")
    git(repo, "lfs", "track", "*.bin")
    commit(repo, {"rows.bin": "12345", "cost.sh": "echo ms=$(wc -c < rows.bin)"})
    commit(repo, {"cost.sh": "echo ms=$(cat rows.bin rows.bin | wc -c)"})
    file = campaign(repo, revs=("HEAD~", "HEAD"))
    result = campaigns.run(file)[1]
    assert (check(result, "input"), "rows.bin" in result.error) == (("failed", "lfs-pointer"), True)
    git(repo, "lfs", "install", "--local", "--force")
    assert medians(campaigns.run(file)[1]) == [5, 10]


SUITE = '''
import pytest
SIZE = {size}
@pytest.fixture
def rows():
    return list(range({rows}))
def test_body(benchmark):
    benchmark(sum, range({body}))
def test_constant(benchmark):
    benchmark(sum, range(SIZE))
def test_fixture(benchmark, rows):
    benchmark(sum, rows)
def test_comment(benchmark):
    """{comment}"""
    benchmark(sum, range(9))  # {comment}
'''


def test_a_suite_loses_the_verdicts_of_only_those_benchmarks_that_changed(tmp_path):
    commit(repo := tmp_path / "repo", {"test_sums.py": SUITE.format(size=9, rows=9, body=9, comment="old")})
    put(repo, {"test_sums.py": SUITE.format(size=2, rows=2, body=2, comment="new")})
    arguments = ["pytest", "--rev", "main", "--rev", "WORKTREE", "-r", "6", "--json"]
    done = subprocess.run([sys.executable, "-m", "benchseal", *arguments], cwd=repo, capture_output=True)
    assert done.returncode == 1, done.stderr
    rows = json.loads(done.stdout)["comparisons"]
    assert {row["case"]["test"].partition("::test_")[2]: row["reason_code"] == "unfair" for row in rows} == {
        "body": True,
        "constant": True,
        "fixture": True,
        "comment": False,
    }
