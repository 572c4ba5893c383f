"""Programs that time themselves."""

import json

import pytest
from campaigns import codes, drive, python, run, stored, trials
from support import call

BENCH = """
import json, os, sys
out, mode = sys.argv[1:3]
if mode == "pilot":
    if not os.path.exists("lazy"):
        json.dump({"64": {"best": "tiled"}}, open(out + "/selected-configs.json", "w"))
    sys.exit()
best, replicate, rows = json.load(open(sys.argv[3]))["64"]["best"], sys.argv[4], [{"note": "not a sample"}]
for block in range(8):
    for name, cost in (("reference", 30), (best, 10), ("plain", 20)):
        for stall in (1, 1, 9):
            rows.append(dict(rows=64, variant=name, round=block, us=cost * stall + block / 997))
if os.path.exists("edit"):
    exec(open("edit").read())
os.mkdir(out + "/deep")
with open(out + "/deep/timings.jsonl", "w") as file:
    file.writelines(json.dumps(row) + "\\n" for row in rows)
"""
SAMPLES = """
[harness.samples]
files = "**/timings.jsonl"
block = "round"
value = "us"
case = ["rows"]
unit = "us"
[[claims]]
variant = "{selected.64.best}"
at_least = 2.5
"""


def campaign(folder, edit=None, tables=SAMPLES):
    (folder / "bench.py").write_text(BENCH)
    if edit:
        (folder / "edit").write_text(edit)
    (folder / "c.toml").write_text(
        "name = 'kernels'\nbaseline = 'reference'\n[harness]\npilot = "
        f"{python('bench.py', '{out}', 'pilot')}\n"
        f"measure = {python('bench.py', '{out}', 'measure', '{selected}', '{replicate}')}\n{tables}"
    )
    return folder / "c.toml"


def test_the_harnesss_samples_are_judged_by_block_medians(tmp_path):
    job, result = run(campaign(tmp_path))
    assert {
        each.variant: (each.verdict, round(each.speedup, 1), each.replicates["b"].blocks)
        for each in result.comparisons
    } == {
        "plain": ("faster", 1.5, 8),
        "tiled": ("faster", 3, 8),
    }
    assert (result.claims[0].variant, result.claims[0].status) == ("tiled", "holds")
    assert stored(job, "measurement-a/phase-status.json")["skipped_rows"] == 1


def test_repeats_of_a_block_are_one_trial_wherever_they_stand(tmp_path):
    edit = (
        "rows = [dict(rows=case, variant=name, round=block, us=us) for case, name, block, us in ["
        "(64, best, 1, 4), (64, 'reference', 0, 7), ('64', best, 1, 1), (64, best, 0, 5), (1, best, 0, 2),"
        "(64, best, 0, 1e200), (True, best, 0, 3), (64, 'reference', 1, 1e-200)]]"
    )
    found = trials(run(campaign(tmp_path, edit))[0], "measurement-a")
    assert [
        (str(each.case["rows"]), each.variant, each.block, each.status, [one.value for one in each.values])
        for each in found
    ] == [
        ("64", "tiled", "1", "ok", [2.5]),
        ("64", "reference", "0", "ok", [7]),
        ("64", "tiled", "0", "no-metric", []),
        ("1", "tiled", "0", "ok", [2]),
        ("True", "tiled", "0", "ok", [3]),
        ("64", "reference", "1", "no-metric", []),
    ]


def test_a_harness_without_samples_is_still_frozen_and_sealed(tmp_path):
    job, result = run(campaign(tmp_path, tables=""))
    assert (result.status, result.comparisons, result.exit_code()) == ("complete", [], 0)
    assert (job.run.data / "measurement-b" / "out" / "deep" / "timings.jsonl").is_file()


def test_a_variant_missing_from_a_replicate_is_reported(tmp_path):
    _, result = run(
        campaign(tmp_path, "rows = [row for row in rows if (replicate, row.get('variant')) != ('b', best)]")
    )
    assert [each.reason_code for each in result.comparisons if each.variant == "tiled"] == ["missing"]
    assert ("variant-missing" in codes(result), result.exit_code("refuted")) == (True, 1)


def test_a_variant_that_leaves_out_some_blocks_cannot_win(tmp_path):
    _, result = run(
        campaign(
            tmp_path, "rows = [row for row in rows if (row.get('variant'), row.get('round')) != (best, 3)]"
        )
    )
    assert (result.claims[0].status, "1 of 8 blocks" in result.claims[0].reason) == ("undecided", True)


@pytest.mark.slow
def test_masking_never_changes_what_is_judged(tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_TOKEN", "forward-1")
    assert run(campaign(tmp_path, "rows[0]['note'] = 'forward-1'"))[1].exit_code() == 0
    file = campaign(tmp_path, "rows = [{**row, 'rows': 'forward-1'} for row in rows]")
    assert "not_secret" in run(file)[1].error
    file.write_text("not_secret = ['RUN_TOKEN']\n" + file.read_text())
    assert run(file)[1].comparisons[0].case == {"rows": "forward-1"}


@pytest.mark.slow
def test_a_failed_check_is_not_undone_by_a_retry(tmp_path):
    file = campaign(tmp_path, "os.path.exists('once') or [open(name, 'w') for name in ('once', 'wrong')]")
    check = python("-c", "import os; os.path.exists('wrong') and (os.remove('wrong'), os._exit(1))")
    file.write_text(f"check = {check}\n" + file.read_text())
    result = drive(run(file)[0], "bad luck")
    assert (result.status, result.comparisons[0].verdict, result.exit_code("refuted")) == (
        "complete",
        "inconclusive",
        1,
    )


@pytest.mark.parametrize(
    ("value", "reason"), [("0", "to-zero"), ("None", "variant-failed"), ("-1", "variant-failed")]
)
def test_zero_is_a_fine_count_and_a_missing_one_is_not_zero(tmp_path, value, reason):
    edit = f"for row in rows[1:]: row['us'] = {value} if row['variant'] == 'tiled' else 3"
    job, result = run(campaign(tmp_path, edit, SAMPLES.replace('unit = "us"', 'unit = "B"\nexact = true')))
    assert {each.variant: each.reason_code for each in result.comparisons}["tiled"] == reason
    assert (result.claims[0].status == "holds") == (value == "0")
    call("verify", job.run.folder)


def test_a_zero_blocks_the_win(tmp_path):
    _, result = run(campaign(tmp_path, "rows[4]['us'] = 0"))
    assert (result.claims[0].status, result.claims[0].blocked) == ("undecided", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "tables", "message"),
    [
        ("rows = rows[:1]", "", "wrote no sample"),
        ("sys.exit()", "", "wrote no file"),
        (
            "rows = [row for row in rows if row.get('variant') != 'reference']",
            "",
            "baseline 'reference' has no usable value",
        ),
        ("open(sys.argv[3], 'w').write('{}')", "", "which is frozen"),
        ("", "[measure]\nblocks = 9", "ran 8 blocks"),
        ("", "[[claims]]\nvariant = '{selected.128.best}'\nat_least = 1", "not in the pilot's selection"),
    ],
)
def test_a_harness_that_breaks_the_plan_fails_its_phase(tmp_path, edit, tables, message):
    _, result = run(campaign(tmp_path, edit, SAMPLES + tables))
    assert message in result.error


def test_a_pilot_that_writes_no_selection_fails(tmp_path):
    (tmp_path / "lazy").touch()
    assert "did not write {out}/selected-configs.json" in run(campaign(tmp_path))[1].error


def test_a_sanitizers_finding_blocks_the_claim_even_when_optional(tmp_path):
    log = (
        "========= COMPUTE-SANITIZER\n========= Invalid __global__ read of size 4 bytes\n========= ERROR "
        "SUMMARY: 1 error"
    )
    evidence = (
        "[[evidence]]\nname = 'memcheck'\nrequired = false\ncommand = "
        f"{python('-c', f'print({json.dumps(log)})')}"
    )
    _, result = run(campaign(tmp_path, tables=SAMPLES + evidence))
    assert (result.status, result.evidence[0].status, result.evidence[0].reading.errors) == (
        "complete",
        "findings",
        1,
    )
    assert (result.claims[0].status, result.exit_code("refuted")) == ("undecided", 1)
