"""What `benchseal suite` finds and decides before it builds anything, and `--command`."""

import sys
import tomllib

import pytest
from repositories import commit, git, put
from support import call, cli_json

from benchseal.errors import InputError
from benchseal.kinds.suites.calibration import Calibration
from benchseal.kinds.suites.discovery import find_suite, revisions_to_compare
from benchseal.kinds.suites.drivers.base import Slice
from benchseal.kinds.suites.gates import gates
from benchseal.kinds.suites.keys import Suite

BENCHMARK = 'package p\n\nimport "testing"\n\nfunc BenchmarkA(b *testing.B) {}\n'


def module(folder):
    return {f"{folder}/go.mod": "module m\n", f"{folder}/p/a_test.go": BENCHMARK}


def test_several_suites_are_listed_and_a_path_chooses(tmp_path):
    commit(tmp_path, module("one") | module("two") | module("one/inner") | {"docs/a.md": ""})
    listing = call("suite", cwd=tmp_path, expect=2).stderr
    assert all(f"benchseal suite {name} " in listing for name in ("one", "two", "one/inner"))
    assert "benchseal suite two" in call("suite", "docs", cwd=tmp_path, expect=2).stderr
    assert find_suite(tmp_path, ["one"], None) == ("go", tmp_path / "one", [])
    assert find_suite(tmp_path, ["./two/p/..."], None) == ("go", tmp_path / "two", ["p"])
    assert find_suite(tmp_path / "two/p", [], None) == ("go", tmp_path / "two", ["p"])
    for paths, tool in ((["one", "two"], None), (["three"], None), ([".."], None), (["one"], "og")):
        with pytest.raises(InputError):
            find_suite(tmp_path, paths, tool)


def test_no_suite_points_to_a_command(tmp_path):
    commit(tmp_path, {"go.mod": "module m\n", "testdata/a_test.go": BENCHMARK})
    assert "--command" in call("suite", cwd=tmp_path, expect=2).stderr


def test_the_baseline_is_where_the_files_left_the_default_branch(tmp_path):
    pushed = commit(tmp_path, {"a": "1"})
    git(tmp_path, "update-ref", "refs/remotes/origin/main", pushed)
    local = commit(tmp_path, {"a": "2"})
    assert revisions_to_compare(tmp_path, []) == {"origin/main": pushed, "WORKTREE": "WORKTREE"}
    git(tmp_path, "checkout", "-b", "feature")
    commit(tmp_path, {"a": "3"})
    git(tmp_path, "checkout", "main")
    commit(tmp_path, {"b": "4"})
    git(tmp_path, "checkout", "feature")
    assert revisions_to_compare(tmp_path, []) == {"main": local, "WORKTREE": "WORKTREE"}
    assert revisions_to_compare(tmp_path, ["v1"]) == {"v1": "v1", "WORKTREE": "WORKTREE"}


@pytest.mark.parametrize(
    ("settings", "flags", "word"),
    [
        ("[suite]\nlimit = 1", [], "limits"),
        ("[suite]\nlimits = { A = 5 }", [], "less than 1"),
        ("[measure]\nblocks = 3", [], "only a [suite]"),
        ("", ["-k", "("], "regular expression"),
        ("", ["--rev", "a", "--rev", "b", "--rev", "c"], "two revisions"),
        ("", ["--command", "true", "-k", "A"], "command"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, settings, flags, word):
    commit(tmp_path, module(".") | {"benchseal.toml": settings})
    assert word in call("suite", *flags, cwd=tmp_path, expect=2).stderr


def test_a_name_with_dots_needs_no_quotes():
    limits = tomllib.loads('a.b.BenchmarkC = 0.1\n"d.BenchmarkE" = 0.2')
    assert Suite(limits=limits).limits == {"a.b.BenchmarkC": 0.1, "d.BenchmarkE": 0.2}


def test_each_benchmark_has_the_limit_that_names_it_most_exactly():
    suite = Suite(limits={"p.*": 0.1, "p.Decode*": 0.2, "p.Decode[1]": 0.0, "gone": 0.5})
    claims = gates(suite, "new", {"time": ["p.Encode", "p.Decode[1]", "p.Decode[2]", "q.Sort"], "allocs": []})
    assert [(each.no_worse_than, each.cases) for each in claims] == [
        (0.03, {"benchmark not": ["p.Encode", "p.Decode[1]", "p.Decode[2]"]}),
        (0.0, {"benchmark": ["p.Decode[1]"]}),
        (0.1, {"benchmark": ["p.Encode"]}),
        (0.2, {"benchmark": ["p.Decode[2]"]}),
    ]


@pytest.mark.parametrize(
    ("each", "once", "extra_bytes", "least", "most"),
    [
        (1e-6, 0, 0, 2000, 3000),
        (1e-6, 0.005, 0, 60_000, 300_000),
        (2, 0, 0, 1, 1),
        (1e-6, 0, 30_000, 30_000, 200_000),
    ],
)
def test_a_slice_is_as_short_as_its_costs_allow(each, once, extra_bytes, least, most):
    def take(variant, length):
        count = length.iterations
        return Slice(each + once / count, count, extra_bytes // count if variant == "new" else 0, 0)

    assert least <= Calibration(take, ["old", "new"], 0.002).iterations() <= most


def test_a_command_is_run_whole_and_has_limits_too(tmp_path):
    def script(parse):
        return {"bench.py": "import lib\nprint(lib.TEXT)\n", "lib.py": f"TEXT = {TEXT.format(parse)!r}\n"}

    commit(tmp_path, script(100_000))
    put(tmp_path, script(120_000))
    arguments = ("suite", "--command", f"{sys.executable} -S bench.py")
    result = cli_json(*arguments, cwd=tmp_path, expect=1)
    assert {each["case"]["benchmark"]: each["verdict"] for each in result["comparisons"]}[
        "BenchmarkParse"
    ] == "slower"
    put(tmp_path, {"benchseal.toml": "[suite.limits]\nBenchmarkParse = 0.3\n"})
    assert [each["status"] for each in cli_json(*arguments, cwd=tmp_path)["claims"]] == ["holds"] * 2


def test_a_command_has_its_allocations_judged_where_both_revisions_give_them(tmp_path):
    def script(parse, sort):
        text = f"BenchmarkParse 10 1000.5 ns/op {parse}\nBenchmarkSort 10 50000.5 ns/op {sort}"
        return {"bench.py": "import lib\nprint(lib.TEXT)\n", "lib.py": f"TEXT = {text!r}\n"}

    commit(tmp_path, script("0 B/op 0 allocs/op", ""))
    put(tmp_path, script("8 B/op 1 allocs/op", "0 B/op 0 allocs/op"))
    put(tmp_path, {"benchseal.toml": "[suite.limits]\nBenchmarkSort = 0.3\n"})

    result = cli_json("suite", "--command", f"{sys.executable} -S bench.py", cwd=tmp_path, expect=1)

    counts = [each for each in result["comparisons"] if each["metric"] != "time"]
    assert [(each["case"]["benchmark"], each["reason_code"]) for each in counts] == [
        ("BenchmarkParse", "from-zero")
    ] * 2
    assert [each["status"] for each in result["claims"]] == ["holds", "holds", "refuted", "refuted"]
    call("verify", result["path"])


TEXT = "BenchmarkParse 10 {}.5 ns/op\nBenchmarkSort 10 50000.5 ns/op"
