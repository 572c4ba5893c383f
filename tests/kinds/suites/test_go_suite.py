"""`benchseal suite` on small Go modules, with the real tool."""

import json
from pathlib import Path

import pytest
from repositories import commit, git, put
from support import call, call_json, cli, cli_json, tool

from benchseal.bundle.edit_detection import freeze_problems
from benchseal.schemas.stored_run import StoredRun

MODULE = {"go.mod": "module example.com/m\n\ngo 1.21\n"}


@pytest.fixture(autouse=True)
def _go():
    tool("go")


def package(name, code, *benchmarks):
    """Each benchmark is the name of a function to call in a loop, or else a benchmark's whole text."""
    loop = "func Benchmark{0}(b *testing.B) {{\n\tfor i := 0; i < b.N; i++ {{\n\t\t{0}()\n\t}}\n}}\n"
    tests = "\n".join(each if " " in each else loop.format(each) for each in benchmarks)
    head = f"package {Path(name).name}\n\n"
    return {f"{name}/code.go": head + code, f"{name}/code_test.go": f'{head}import "testing"\n\n{tests}'}


def spin(name, steps, more=""):
    body = f"for i := 0; i < {steps}; i++ {{ Sink = Sink*31 + i }}; {more}"
    return f"//go:noinline\nfunc {name}() {{ {body} }}\n"


SINKS = "var Sink int\nvar Kept []byte\n"


def rows(result, metric="time"):
    return {each["case"]["benchmark"]: each for each in result["comparisons"] if each["metric"] == metric}


def survey(result):
    status = json.loads(Path(result["path"], "data/pilot/phase-status.json").read_text())
    return {each["name"]: each for each in status["survey"]["measured"]}


def test_a_slower_benchmark_fails_the_gate_and_an_untouched_package_costs_nothing(tmp_path):
    def files(steps, more):
        return package("a/util", SINKS + spin("Work", steps, more), "Work")

    commit(tmp_path, MODULE | files(500, "") | package("b/util", SINKS + spin("Work", 500), "Work"))
    assert call_json("suite", cwd=tmp_path)["status"] == "nothing-changed"
    put(tmp_path, files(5000, "Kept = make([]byte, 8)"))

    result = cli_json("suite", cwd=tmp_path, expect=1)

    slower, same = "a/util.BenchmarkWork", "b/util.BenchmarkWork"
    assert {name: row["verdict"] for name, row in rows(result).items()} == {
        slower: "slower",
        same: "unchanged",
    }
    assert 0.03 < rows(result)[slower]["speedup"] < 0.3
    assert [rows(result, name)[slower]["reason_code"] for name in ("bytes", "allocs")] == ["from-zero"] * 2
    assert [each["status"] for each in result["claims"]] == ["refuted"] * 3
    assert {each["status"] for each in result["fairness"] if each["check"] in ("code", "input")} == {"passed"}
    assert all(same not in path.read_text() for path in Path(result["path"]).rglob("samples.jsonl"))
    call("verify", result["path"])
    edited = StoredRun(Path(result["path"]))
    edited.survey.unmeasured.clear()
    assert len(list(freeze_problems(edited))) == 1
    assert "from 0 to" in call("show", result["path"]).stdout
    for kind in ("markdown", "junit", "csv"):
        call("export", result["path"], "--format", kind, "-o", tmp_path / f"out.{kind}")


@pytest.mark.slow
def test_added_removed_broken_and_edited_benchmarks(tmp_path):
    def parts(first, second):
        runs = f'\tb.Run("a b", {first})\n\tb.Run("n=(1)-4", {second})\n'
        return f"func BenchmarkParts(b *testing.B) {{\n{runs}}}\n"

    fails = "func BenchmarkBreaks(b *testing.B) {\n\tMayPanic()\n\tfor i := 0; i < b.N; i++ { Work() }\n}\n"
    skips = 'func BenchmarkSkips(b *testing.B) { b.Skip("no data") }\n'
    code = SINKS + spin("Work", 500) + spin("Old", 500) + spin("New", 500)
    old = package(
        "p", code + "func MayPanic() {}", fails, "Work", "Old", skips, parts(*["BenchmarkWork"] * 2)
    )
    commit(tmp_path, MODULE | old)
    later = (fails, "Work", "New", skips, parts("BenchmarkWork", "BenchmarkNew"))
    put(tmp_path, package("p", code + 'func MayPanic() { panic("out of cheese") }', *later))

    result = cli_json("suite", "--skip", "a_b", "--no-worse-than", "0.9", cwd=tmp_path, expect=1)

    assert {name: row["reason_code"] for name, row in rows(result).items()} == {
        "p.BenchmarkBreaks": "broken",
        "p.BenchmarkWork": rows(result)["p.BenchmarkWork"]["reason_code"],
        "p.BenchmarkOld": "removed",
        "p.BenchmarkNew": "added",
        "p.BenchmarkParts/n=(1)-4": "unfair",
    }
    assert result["claims"][0]["blocked"]
    assert "cheese" in rows(result)["p.BenchmarkBreaks"]["reason"]
    call("verify", result["path"])
    assert cli_json("suite", "-k", "Old|New", cwd=tmp_path, expect=1)["claims"][0]["blocked"]
    assert "p.BenchmarkNew" in cli("suite", "-k", "Old|New", "--accept", "input", cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_short_slice_hides_neither_collection_nor_set_up(tmp_path):
    """Only the collector gets dearer: the same garbage, beside a live heap that now has pointers."""

    def files(heap):
        code = f"""{SINKS}{spin("Work", 200)}{spin("SetUp", 500_000)}
type node struct {{ next *node }}
var live = func() any {{ {heap}; return all }}()
func Garbage() {{ Kept = make([]byte, 4096) }}
"""
        timed = "func BenchmarkSetUp(b *testing.B) {\n\tSetUp()\n\tfor i := 0; i < b.N; i++ { Work() }\n}\n"
        return package("p", code, "Garbage", "Work", timed)

    commit(tmp_path, MODULE | files("all := make([]byte, 2<<20)"))
    put(tmp_path, files("var all *node; for i := 0; i < 1<<18; i++ { all = &node{all} }"))
    put(tmp_path, {"benchseal.toml": '[suite]\nno_worse_than = 0.9\nlimits = { "*Garbage" = 0.1 }\n'})

    result = cli_json("suite", "--layouts", "0", "-k", "Garbage|SetUp", cwd=tmp_path, expect=1)

    assert rows(result)["p.BenchmarkGarbage"]["verdict"] == "slower"
    assert rows(result, "allocs")["p.BenchmarkGarbage"]["verdict"] == "equivalent"
    refuted = [each for each in result["claims"] if each["status"] == "refuted"]
    assert [(each["metric"], each["no_worse_than"]) for each in refuted] == [("time", 0.1)]
    assert survey(result)["p.BenchmarkSetUp"]["iterations"] * 200 > 4 * 500_000


@pytest.mark.slow
def test_a_campaign_rechecks_a_difference_across_layouts(tmp_path):
    sleep = 'import "time"\n\nfunc Wait() {{ time.Sleep({} * time.Millisecond) }}\n'
    first = commit(tmp_path, {"lib/go.mod": MODULE["go.mod"]} | package("lib/p", sleep.format(10), "Wait"))
    commit(tmp_path, package("lib/p", sleep.format(17), "Wait"))
    put(
        tmp_path,
        {"gate.toml": f'name = "gate"\n[suite]\nrev = ["{first}", "HEAD"]\n[measure]\nmax_blocks = 12\n'},
    )

    result = cli_json("run", "gate.toml", "--direct", cwd=tmp_path, expect=1)

    row = rows(result)["p.BenchmarkWait"]
    assert (row["verdict"], result["claims"][0]["status"]) == ("slower", "refuted")
    assert row["layouts"]["count"] >= 48
    call("verify", result["path"])


@pytest.mark.slow
def test_the_same_program_on_other_data_is_not_unchanged(tmp_path):
    code = 'import "os"\n\nfunc Load() { os.ReadFile("testdata/in.txt") }\n'
    commit(tmp_path, MODULE | package("p", code, "Load") | {"p/testdata/in.txt": "a", "README": "old"})
    put(tmp_path, {"README": "new"})
    result = cli_json("suite", cwd=tmp_path)
    assert [each["verdict"] for each in result["comparisons"]] == ["unchanged"]
    assert (result["changed_files"], result["claims"][0]["status"]) == ({"WORKTREE": ["README"]}, "holds")
    call("verify", result["path"])

    put(tmp_path, {"p/testdata/in.txt": "b"})
    result = cli_json("suite", cwd=tmp_path, expect=1)
    assert [each["reason_code"] for each in result["fairness"] if each["status"] == "failed"] == [
        "data-differs"
    ]


@pytest.mark.slow
def test_too_many_benchmarks_are_refused_before_any_is_measured(tmp_path, monkeypatch):
    monkeypatch.setattr("benchseal.kinds.suites.survey.MOST_BENCHMARKS", 10)
    many = 'func BenchmarkMany(b *testing.B) { for range [11]int{} { b.Run("n", func(*testing.B) {}) } }\n'
    commit(tmp_path, MODULE | package("p", "", many))
    git(tmp_path, "commit", "--allow-empty", "-m", "Nothing")

    result = call_json("suite", "--rev", "HEAD~1", cwd=tmp_path, expect=3)

    assert "at most 10" in result["error"]
