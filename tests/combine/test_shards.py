"""`--shard I/N`, as the jobs of a CI matrix would use it, and `combine` of its runs."""

from pathlib import Path

import campaigns
import pytest
from repositories import commit, put
from support import call, call_json, tool

from benchseal.bundle.edit_detection import freeze_problems
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.schemas.stored_run import StoredRun

CASES = "[cases]\nms = [5, 8, 10, 40]\n"  # `old` takes 20 in each
NEW = f"command = {campaigns.emit('{ms}')}"


def shard(folder, name, expect=0):
    return call_json("run", "--direct", "--shard", name, cwd=folder, expect=expect)


def cases_of(rows):
    return [row["case"]["ms"] for row in rows]


def test_shards_split_the_cases_and_give_one_verdict(tmp_path):
    campaigns.write(tmp_path, new=NEW, tables=CASES + campaigns.CLAIM)
    first, second = shard(tmp_path, "1/2"), shard(tmp_path, "2/2", expect=1)
    assert (cases_of(first["comparisons"]), cases_of(second["comparisons"])) == ([5, 10], [8, 40])
    assert "1/2" in first["summary"]

    result = call_json("combine", second["path"], first["path"], cwd=tmp_path, expect=1)
    assert cases_of(result["machines"]) == [5, 10, 8, 40]
    assert [each["status"] for each in result["claims"]] == ["refuted"]
    assert "ms=40" in result["summary"]
    call("verify", "latest", cwd=tmp_path)

    # Leaving out the shard that fails does not make the claim hold, under any --fail-on.
    result = call_json("combine", first["path"], "--fail-on", "refuted", cwd=tmp_path, expect=3)
    assert [each["shard"] for each in result["missing"]] == ["2/2"]
    assert [(each["status"], each["blocked"]) for each in result["claims"]] == [("undecided", True)]

    whole = call_json("run", "--direct", cwd=tmp_path, expect=1)
    call("combine", first["path"], whole["path"], cwd=tmp_path, expect=2)

    def miss_rate(result):
        run = StoredRun(Path(result["path"]))
        return allowed_miss_rate(run.study, run.plan.stopping, len(run.study.cases), 6)

    assert miss_rate(first) == pytest.approx(miss_rate(whole))


def test_a_claim_on_some_cases_is_judged_by_the_shards_that_have_them(tmp_path):
    claims = f"{campaigns.CLAIM}cases = {{ms = [5, 8]}}\n{campaigns.CLAIM}cases = {{ms = [10]}}\n"
    campaigns.write(tmp_path, new=NEW, tables=CASES + claims)
    paths = [shard(tmp_path, f"{number}/4")["path"] for number in (1, 2, 3, 4)]

    result = call_json("combine", *paths, cwd=tmp_path)
    assert [each["status"] for each in result["claims"]] == ["holds", "holds"]
    call("combine", *paths[:2], paths[3], cwd=tmp_path, expect=3)
    call("combine", *paths, shard(tmp_path, "1/4")["path"], cwd=tmp_path, expect=2)


@pytest.mark.parametrize("phase", ["pilot", "measurement-b"])
def test_a_shard_that_failed_blocks_the_claim_and_a_retry_keeps_to_its_cases(tmp_path, phase):
    campaigns.write(tmp_path, new=NEW, tables="[cases]\nms = [5, 8]\n" + campaigns.CLAIM)
    first = shard(tmp_path, "1/2")
    (tmp_path / f"fail-{phase}").touch()
    second = shard(tmp_path, "2/2", expect=3)
    result = call_json("combine", first["path"], second["path"], cwd=tmp_path, expect=3)
    assert [(each["status"], each["blocked"]) for each in result["claims"]] == [("undecided", True)]

    (tmp_path / f"fail-{phase}").unlink()
    retried = call_json("retry", second["run_id"], "--reason", "mended", "--direct", cwd=tmp_path)
    assert cases_of(retried["comparisons"]) == [8]


def test_a_shard_cannot_take_the_whole_allowance_of_errors(tmp_path):
    campaigns.write(tmp_path, new=NEW, tables=CASES)
    run = StoredRun(Path(shard(tmp_path, "1/4")["path"]))
    assert list(freeze_problems(run)) == []
    vars(run.study)["error_share"] = 1
    assert len(list(freeze_problems(run))) == 1


@pytest.mark.parametrize(
    ("flags", "campaign", "word"),
    [
        (("--shard", "0/2"), {}, "I/N"),
        (("--shard", "3/2"), {}, "I/N"),
        (("--shard", "two"), {}, "I/N"),
        ((), {"top": "shard = '1 of 2'"}, "I/N"),
        ((), {"top": "shard = '5/5'"}, "4 cases"),
        (("--shard", "1/5"), {}, "4 cases"),
        (("--shard", "1/2"), {"tables": "", "new": None}, "no [cases]"),
        (
            ("--shard", "1/2"),
            {"new": f"{NEW}\nenv = {{N = '{{n}}'}}\ntune = {{n = [1, 2]}}\ntune_scope = 'campaign'"},
            "tune_scope",
        ),
        (("--shards", "2"), {}, "--on"),
        (("--shards", "0", "--on", "a"), {}, "--shards"),
        (("--on", "a", "--on", "a"), {}, "twice"),
        (("--shard", "1/2", "--on", "a", "--on", "b"), {}, "--shards"),
    ],
)
def test_what_cannot_be_split_is_refused_before_anything_runs(tmp_path, flags, campaign, word):
    campaigns.write(tmp_path, **{"new": NEW, "tables": CASES} | campaign)
    assert word in call("run", *flags, cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / ".benchseal").exists()


@pytest.mark.slow
def test_a_suite_in_shards_has_one_gate(tmp_path):
    tool("go")

    def package(name, steps):
        work = f"//go:noinline\nfunc Work() {{ for i := 0; i < {steps}; i++ {{ Sink = Sink*31 + i }} }}\n"
        benchmark = "func BenchmarkWork(b *testing.B) { for i := 0; i < b.N; i++ { Work() } }\n"
        return {
            f"{name}/code.go": f"package {name}\n\nvar Sink int\n\n{work}",
            f"{name}/code_test.go": f'package {name}\n\nimport "testing"\n\n{benchmark}',
        }

    commit(tmp_path, {"go.mod": "module example.com/m\n\ngo 1.21\n"} | package("a", 500) | package("b", 500))
    put(tmp_path, package("b", 5000))
    codes = {1: 0, 2: 1, 3: 0}  # unchanged, slower, and no benchmark at all
    flags = ("suite", "--layouts", "0", "--shard")
    paths = [call_json(*flags, f"{n}/3", cwd=tmp_path, expect=code)["path"] for n, code in codes.items()]

    result = call_json("combine", *paths, cwd=tmp_path, expect=1)
    times = {
        row["case"]["benchmark"]: row["verdict"] for row in result["machines"] if row["metric"] == "time"
    }
    assert times == {"a.BenchmarkWork": "unchanged", "b.BenchmarkWork": "slower"}
    (gate,) = [each for each in result["claims"] if each["metric"] == "time"]
    assert (gate["status"], [each["status"] for each in gate["runs"]]) == ("refuted", ["holds", "refuted"])
    call("verify", "latest", cwd=tmp_path)
    call("combine", paths[0], paths[2], cwd=tmp_path, expect=3)
