"""Whole campaigns, from the pilot to the verdict."""

import itertools
import json

import pytest
from campaigns import CLAIM, codes, emit, python, run, stored, trials, write
from support import linux_only, posix_only

import benchseal


def test_a_campaign_tunes_freezes_measures_twice_and_seals(tmp_path):
    cost = python(
        "-c",
        "import sys; sys.argv[1] = str(abs({k} - {n}) * 10 + 10); exec(open('emit.py').read())",
        "",
        "{seed}",
        "{phase}",
    )
    evidence = (
        "[[evidence]]\nname = 'k-{k}'\nmatrix = [{k = '{selected.2.new.k}'}]\ncommand = "
        f"{python('-c', 'import sys; print(open(sys.argv[1]).read())', '{selected}')}"
    )
    file = write(
        tmp_path,
        new=f"command = {cost}\ntune = {{k = [1, 2, 3]}}",
        measure="blocks = 7",
        tables=f"[cases]\nn = [1, 2]\n{CLAIM}{evidence}",
    )
    job, result = run(file)
    selection = {"1": {"old": {}, "new": {"k": 1}}, "2": {"old": {}, "new": {"k": 2}}}
    assert stored(job, "selected-configs.json") == stored(job, "evidence/k-2.stdout") == selection
    assert [(each["phase"], each["status"]) for each in stored(job, "gpu-ledger.json")] == [
        (phase, "complete") for phase in benchseal.PHASES
    ]
    assert [(each.verdict, round(each.speedup, 1)) for each in result.comparisons] == [
        ("faster", 2),
        ("faster", 2),
    ]
    assert (result.claims[0].status, result.exit_code()) == ("holds", 0)
    a, b = trials(job, "measurement-a"), trials(job, "measurement-b")
    assert [each.case["n"] for each in a] == [each.case["n"] for each in b][::-1] == [1] * 16 + [2] * 16
    seeds = [{each.seed for each in phase} for phase in (trials(job, "pilot"), a, b)]
    assert (len(seeds[1]), len(set.union(*seeds))) == (16, sum(map(len, seeds)))
    assert len({first.variant for first in (a + b)[::2]}) == 2
    assert set(stored(job, "measurement-a/phase-status.json")["machine"]) == {"before", "after"}


@pytest.mark.parametrize(
    ("value", "claim", "verdict", "status", "exits"),
    [
        (20, "no_worse_than = 0.03", "equivalent", "holds", (0, 0)),
        (25, "no_worse_than = 0.03", "slower", "refuted", (1, 1)),
        (10, "at_least = 2", "faster", "undecided", (1, 0)),
    ],
)
def test_verdicts_claims_and_exit_codes(tmp_path, value, claim, verdict, status, exits):
    (tmp_path / "do-measurement-b").write_text("value *= 1.005 if value == 10 else 1")
    (tmp_path / "do-measurement-a").write_text("value *= 0.995 if value == 10 else 1")
    _, result = run(
        write(tmp_path, new=f"command = {emit(value)}", tables=f"[[claims]]\nvariant = 'new'\n{claim}")
    )
    assert (result.comparisons[0].verdict, result.claims[0].status) == (verdict, status)
    assert (result.exit_code(), result.exit_code("refuted")) == exits


def test_replicates_that_disagree_give_no_verdict(tmp_path):
    (tmp_path / "do-measurement-b").write_text("value = 30 if value == 10 else value")
    _, result = run(write(tmp_path))
    assert (result.comparisons[0].verdict, result.comparisons[0].low < 1 < result.comparisons[0].high) == (
        "inconclusive",
        True,
    )
    assert "replicates-disagree" in codes(result)


ONCE = "if value == 10 and not os.path.exists('done'):\n    open('done', 'w').close(); "


@pytest.mark.slow
def test_rare_stalls_are_pointed_out_where_the_claim_sets_them_aside(tmp_path):
    (tmp_path / "do-measurement-a").write_text(ONCE + "value = 5000")
    _, result = run(write(tmp_path, measure="blocks = 12\nwarmup = 0", tables=CLAIM + "statistic = 'median'"))
    assert (result.comparisons[0].verdict, "means-disagree" in codes(result)) == ("faster", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "status"),
    [
        ("os._exit(3)", "crash"),
        ("time.sleep(99)", "timeout"),
        ("value = 0", "no-metric"),
        ("print('ms=nan'); sys.exit()", "no-metric"),
        ("sys.exit()", "no-metric"),
        ("open('wrong', 'w').close()", "wrong-answer"),
    ],
)
def test_one_bad_trial_stays_in_the_record_and_blocks_the_win(tmp_path, trouble, status):
    (tmp_path / "do-measurement-b").write_text(ONCE + trouble)
    check = python("-c", "import os; os.path.exists('wrong') and (os.remove('wrong'), os._exit(1))")
    job, result = run(
        write(
            tmp_path,
            top=f"check = {check}" if status == "wrong-answer" else "",
            measure="blocks = 7\nwarmup = 0" + "\ntimeout = 4" * (status == "timeout"),
            tables=CLAIM,
        )
    )
    assert [each.status for each in trials(job, "measurement-b") if each.status != "ok"] == [status]
    assert (result.status, result.comparisons[0].reason_code) == ("complete", "variant-failed")
    assert (result.claims[0].status, result.exit_code("refuted")) == ("undecided", 1)


def test_configurations_that_crash_are_dropped_even_late_in_the_pilot(tmp_path):
    late = (
        "open('tries', 'a').write('x' * (value == 5)); assert value != 1 and not (value == 5 and "
        "os.path.getsize('tries') > 3)"
    )
    (tmp_path / "do-pilot").write_text(late)
    job, result = run(write(tmp_path, new=f"command = {emit('{v}')}\ntune = {{v = [1, 5, 10]}}"))
    contenders = stored(job, "pilot/pilot.json")["tuning"][0]["contenders"]
    assert {each["config"]["v"]: each["fate"] for each in contenders} == {
        1: "failed",
        5: "failed",
        10: "selected",
    }
    assert "configurations-failed" in codes(result)


def test_the_pilot_says_at_once_that_the_budget_cannot_do(tmp_path):
    _, result = run(write(tmp_path, measure="blocks = 1000000"))
    assert ([each.phase for each in result.attempts], result.exit_code()) == (["pilot"], 3)
    assert "The budget cannot settle this" in result.error


@pytest.mark.slow
@posix_only  # under Wine, processes start too slowly for six blocks to fit
def test_a_replicate_that_hangs_until_its_limit_has_failed(tmp_path):
    (tmp_path / "hang-measurement-a").touch()
    cleanup = python("-c", "open('cleaned-{phase}', 'w')")
    job, result = run(
        write(tmp_path, top=f"cleanup = {cleanup}", tables="[budget]\nmeasurement = 6\nreserve = 2")
    )
    assert (result.status, result.comparisons) == ("failed", [])
    assert "reached its limit" in (job.run.data / "measurement-a" / "failure.txt").read_text()
    assert (tmp_path / "cleaned-measurement-a").exists()


@pytest.mark.slow
def test_hooks_run_in_order_with_their_settings_and_outputs_are_kept(tmp_path):
    def step(word):
        return python(
            "-c",
            f"import os, sys; print('{word}', os.environ['WHO'], os.path.basename(os.getcwd()), "
            "file=open(sys.argv[1] + '/log', 'a'), flush=True); print('ms=1')",
            "{out}",
        )

    (tmp_path / "sub").mkdir()
    build = python("-c", "open('builds', 'a').write('x')")
    top = f"build = {build}\nenv = {{WHO = 'all'}}\nprepare = {step('prepare')}\ncheck = {step('check')}"
    new = f"command = {step('command')}\ncwd = 'sub'\nkeep = 'log'\nenv = {{WHO = '${{WHO}}-{{v}}'}}"
    job, _ = run(write(tmp_path, top=top, new=new, tables="[vars]\nv = 1"), overrides={"v": "2"})
    kept = list(job.run.data.glob("measurement-a/kept/*/*/log"))
    assert len(kept) == 6
    assert kept[0].read_text().splitlines() == [
        f"{word} all-2 sub" for word in ("prepare", "command", "check")
    ]
    assert (tmp_path / "builds").read_text() == "x"


def test_a_lone_variant_is_measured_by_wall_time(tmp_path):
    (tmp_path / "c.toml").write_text(
        f"name = 'lone'\nmeasure.blocks = 6\nvariants.only.command = {python('-c', '')}"
    )
    _, result = run(tmp_path / "c.toml")
    assert (result.comparisons, result.exit_code(), result.timer) == ([], 0, benchseal.process.TIMER)
    assert [(each.metric, each.unit, each.low < each.median < each.high) for each in result.measurements] == [
        ("wall", "s", True)
    ]


def benchmarks(tmp_path, old, new):
    def variant(name, rows):
        document = json.dumps(
            {
                "context": {},
                "benchmarks": [
                    {"name": key, "iterations": 1, "real_time": time, "cpu_time": time, "time_unit": unit}
                    for key, time, unit in rows
                ],
            }
        )
        return f"variants.{name}.command = {python('-c', 'import sys; print(sys.argv[1])', document)}\n"

    head = "name = 'several'\nmeasure = {blocks = 8, warmup = 0}\nmetrics.time.exact = true\n"
    (tmp_path / "c.toml").write_text(head + variant("old", old) + variant("new", new) + CLAIM)
    return run(tmp_path / "c.toml")[1]


@pytest.mark.slow
def test_several_benchmarks_in_one_output_become_cases_in_one_unit(tmp_path):
    result = benchmarks(
        tmp_path, [("x", 2000, "ns"), ("y", 9, "ns"), ("z", 1, "ns")], [("x", 1, "us"), ("y", 3, "ns")]
    )
    found = [
        (each.case, each.speedup and round(each.speedup, 6), each.reason_code) for each in result.comparisons
    ]
    assert found == [
        ({"benchmark": "x"}, 2, "beyond-margin"),
        ({"benchmark": "y"}, 3, "beyond-margin"),
        ({"benchmark": "z"}, None, "missing"),
    ]
    assert result.claims[0].status == "undecided"


def test_the_last_trials_file_is_never_read_again(tmp_path):
    (tmp_path / "do-pilot").write_text("os.path.exists('r.txt') or open('r.txt', 'w').write('v=1')")
    _, result = run(write(tmp_path, measure="", tables="[metrics.other]\nfile = 'r.txt'\npattern = 'v=(.)'"))
    assert "did not write r.txt" in result.error


@posix_only
def test_odd_names_stay_inside_the_store_and_out_of_the_shell(tmp_path):
    command = "command = 'test {word} && echo ms=1.5 > /dev/stdout'"
    cases = "[cases]\nword = [\"../../x'; touch hit; '\", '$(touch hit) é%']"
    job, result = run(
        write(
            tmp_path / "a b", name="../../up/..", old=command, new=command, measure="blocks = 7", tables=cases
        )
    )
    assert result.status == "complete"
    assert job.run.folder.resolve().parent.parent == (tmp_path / "a b" / ".benchseal").resolve()
    assert [path.name for path in tmp_path.iterdir()] == ["a b"]
    assert not list(tmp_path.rglob("hit"))


@pytest.mark.slow
@linux_only
def test_a_daemon_and_bytes_that_are_not_text_do_no_harm(tmp_path):
    job, result = run(
        write(tmp_path, new="command = '''setsid sleep 99 & printf '\\377\\0\\033[2J ms=10.5' '''")
    )
    assert (result.comparisons[0].verdict, "leftover-processes" in codes(result)) == ("faster", True)
    assert (job.run.logs("measurement-a") / "new.stdout").read_bytes().count(b"\xff\0") == 6


def test_required_evidence_fails_the_phase_and_optional_evidence_warns(tmp_path):
    failing = python("-c", "raise SystemExit('out of luck')")
    tables = f"{CLAIM}[[evidence]]\nname = 'a'\nrequired = false\ncommand = 'no-such-tool'\n"
    tables += (
        "[[evidence]]\nname = 'b'\nrequired = false\ntimeout = 0.2\ncommand = "
        f"{python('-c', 'while 1: pass')}\n"
    )
    job, result = run(write(tmp_path, tables=f"{tables}[[evidence]]\nname = 'c'\ncommand = {failing}"))
    assert [(row.name, row.status) for row in result.evidence] == [
        ("a", "unavailable"),
        ("b", "failed"),
        ("c", "failed"),
    ]
    assert (result.exit_code(), result.claims[0].status, result.comparisons[0].verdict) == (
        3,
        "undecided",
        "faster",
    )
    assert "out of luck" in result.error
    assert {"evidence-unavailable", "evidence-failed"} <= codes(result)
    assert [
        set(each) & {"returncode", "timeout_seconds"} for each in stored(job, "evidence/commands.json")
    ] == [{"timeout_seconds"}, {"returncode"}]


def test_secrets_are_nowhere_in_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUD_SECRET", "ambient-s3cret")
    monkeypatch.setenv("UNRELATED", "unrelated-value")
    spill = python(
        "-c",
        "import os, sys; text = str([os.environ['HF_TOKEN'], os.environ['CLOUD_SECRET'], sys.argv]); "
        "open(sys.argv[2] + '/x', 'w').write(text); sys.exit(text)",
        "{api_key}",
        "{out}",
    )
    file = write(
        tmp_path,
        top="env = {HF_TOKEN = 'hf-s3cret'}",
        tables=f"[vars]\napi_key = 'default-s3cret'\n[[evidence]]\nname = 'spill'\ncommand = {spill}",
    )
    job, result = run(file, overrides={"api_key": "given-s3cret"})
    assert "***" in result.error
    everything = b"".join(
        path.read_bytes() for path in (tmp_path / ".benchseal").rglob("*") if path.is_file()
    )
    assert (b"s3cret" in everything, b"unrelated-value" in everything) == (False, False)
    with pytest.raises(benchseal.InputError, match="--set api_key"):
        benchseal.reopen(job.run.folder)


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("trouble", ["exit 0", "echo noted", "exit 9", "sleep 99"])
def test_quick_trials_run_back_to_back_and_each_is_still_recorded(tmp_path, monkeypatch, trouble):
    # Real times can show carry-over, and a replicate would then begin again.
    monkeypatch.setattr("benchseal.core.guards.Guards._without_carry_over", None)
    script = (
        f"echo >> {{phase}}; [ {{phase}} = measurement-a -a $(wc -l < {{phase}}) = 16 ] || exit 0; {trouble}"
    )
    variants = f"variants.a.command = ['true']\nvariants.b.command = ['sh', '-c', '{script}']"
    (tmp_path / "c.toml").write_text(f"name = 'quick'\nmeasure = {{blocks = 30, timeout = 4}}\n{variants}")
    job, _ = run(tmp_path / "c.toml")
    done = trials(job, "measurement-a")
    failures = [(each.variant, each.block, each.status) for each in done if each.status != "ok"]
    assert failures == {"exit 9": [("b", 14, "crash")], "sleep 99": [("b", 14, "timeout")]}.get(trouble, [])
    assert all(one.start + one.wall <= other.start for one, other in itertools.pairwise(done))
    assert [len((tmp_path / f"measurement-{name}").read_text()) for name in "ab"] == [31, 31]
    assert (job.run.logs("measurement-a") / "b.stdout").exists() == (trouble == "echo noted")
