"""The ledger and the freeze, as a run meets them."""

import os
import shutil
import sys

import pytest
from campaigns import CLAIM, codes, drive, emit, python, run, start, stored, write
from support import linux_only, posix_only, tool

import benchseal


def frozen(file, **options):
    job = start(file, **options)
    for phase in ("pilot", "freeze"):
        benchseal.run_phase(job, phase)
    return job


def test_a_failed_phase_needs_a_review_and_keeps_its_files_charge_and_estimate(tmp_path):
    class Cancel(benchseal.Observer):
        def progress(self, done, total, seconds_left):
            if done >= 4 and total:
                raise KeyboardInterrupt

    (tmp_path / "do-measurement-a").write_text("value = 40 if value == 10 else value")
    job, first = run(write(tmp_path, tables=CLAIM), observer=Cancel())
    assert (first.status, first.exit_code()) == ("cancelled", 3)
    old_seal = benchseal.verify(job.run.folder).seal_sha256
    (tmp_path / "do-measurement-a").unlink()
    job = benchseal.reopen(job.run.folder)
    with pytest.raises(benchseal.RefusedError, match="attempted once"):
        benchseal.drive(job)
    assert benchseal.verify(job.run.folder).seal_sha256 == old_seal
    result = drive(job, "it looked bad", 5)
    (failed,) = result.comparisons[0].failed_attempts
    assert (round(failed.speedup, 1), failed.blocks, round(result.comparisons[0].speedup, 1)) == (0.5, 4, 2)
    assert (result.attempts[2].folder, result.attempts[2].reviews[0].reason) == (
        "attempts/measurement-a-1",
        "it looked bad",
    )
    assert (result.earlier_seals, result.budget.total_seconds, "retried" in codes(result)) == (
        [old_seal],
        905,
        True,
    )
    assert result.budget.spent_seconds == pytest.approx(
        sum(each["elapsed_seconds"] for each in stored(job, "gpu-ledger.json"))
    )
    with pytest.raises(benchseal.RefusedError, match="Every phase"):
        benchseal.review(job, "once more")
    assert drive(job) == result


@pytest.mark.slow
def test_cancelling_does_not_erase_a_wrong_answer(tmp_path):
    class Cancel(benchseal.Observer):
        def warn(self, message):
            if "new failed" in message:
                raise KeyboardInterrupt

    check = python("-c", "import os; assert '{phase}' == 'pilot' or os.path.exists('retried')")
    job, _ = run(
        write(tmp_path, new=f"command = {emit(10)}\ncheck = {check}", tables=CLAIM), observer=Cancel()
    )
    (tmp_path / "retried").touch()
    result = drive(job, "a noisy neighbour")
    assert (result.status, result.comparisons[0].reason_code, result.claims[0].blocked) == (
        "complete",
        "variant-failed",
        True,
    )


@pytest.mark.slow
def test_a_retried_pilot_records_its_new_settings(tmp_path):
    job, _ = run(
        write(tmp_path, new=f"command = {emit('{v}')}", tables="[vars]\nv = 1"), overrides={"v": "0"}
    )
    drive(benchseal.reopen(job.run.folder, overrides={"v": "10"}), "zero was a typo")
    assert stored(job, "run.json")["invocation"].endswith("--set v=10")


def test_phases_run_once_and_in_order(tmp_path):
    job = frozen(write(tmp_path))
    for phase, message in (("pilot", "never repeated"), ("evidence", "cannot start before measurement-a")):
        with pytest.raises(benchseal.RefusedError, match=message):
            benchseal.run_phase(job, phase)
    with pytest.raises(benchseal.RefusedError, match="benchseal resume"):
        benchseal.review(job, "nothing failed")
    assert len(drive(job).attempts) == 5


@pytest.mark.slow
def test_a_retried_pilot_takes_the_mended_campaign(tmp_path):
    job, result = run(write(tmp_path, new=f"command = {python('-c', 'raise SystemExit(1)')}"))
    assert "new failed: the command exited with code 1" in result.error
    write(tmp_path)
    assert drive(benchseal.reopen(job.run.folder), "fixed the command").status == "complete"


def test_a_phase_whose_limit_does_not_fit_waits_for_budget(tmp_path):
    job, result = run(write(tmp_path, tables="[budget]\ntotal = 100\nevidence = 99.99"))
    assert (result.status, len(result.attempts), result.exit_code()) == ("incomplete", 4, 3)
    assert "--add-budget" in result.error
    assert drive(job, "the evidence is worth it", 100).status == "complete"


@pytest.mark.slow
def test_a_follower_inherits_the_cost_and_there_is_only_one(tmp_path):
    (tmp_path / "fail-pilot").touch()
    file = write(tmp_path, tables=CLAIM)
    first, failed = run(file)
    (tmp_path / "fail-pilot").unlink()
    _, result = run(file, follows=first.run.id)
    assert [(each.run_id == first.run.id, each.status) for each in result.attempts] == [(True, "failed")] + [
        (False, "complete")
    ] * 5
    assert result.attempts[0].charged_seconds == failed.budget.spent_seconds
    assert [(each.run_id, each.status, each.same_inputs) for each in result.earlier_runs] == [
        (first.run.id, "failed", True)
    ]
    assert "earlier-runs" in codes(result)
    with pytest.raises(benchseal.RefusedError, match="already followed"):
        start(file, follows=first.run.id)
    with pytest.raises(benchseal.RefusedError, match="taken over its budget"):
        drive(first, "spend it twice")
    (tmp_path / "emit.py").write_text((tmp_path / "emit.py").read_text() + "# other\n")
    assert [each.same_inputs for each in run(file)[1].earlier_runs] == [False, False]


def append(path, text="\n"):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root, job: append(root / "data" / "deep" / "a"), "data/deep/a was changed"),
        (lambda root, job: (root / "data" / "b").touch(), "data/b was added"),
        (lambda root, job: (root / "data" / "deep" / "a").unlink(), "data/deep/a was removed"),
        (lambda root, job: append(root / "emit.py"), "emit.py was changed"),
        (
            lambda root, job: append(job.run.data / "selected-configs.json"),
            "selected-configs.json, in the run's folder, was edited",
        ),
        (
            lambda root, job: append(job.run.data / "frozen-manifest.json"),
            "frozen-manifest.json, in the run's folder, was edited",
        ),
        (lambda root, job: append(root / "campaign.toml", CLAIM), "campaign.toml has other claims"),
        (lambda root, job: os.environ.update(KNOB="2"), r"\$KNOB was '1', and is '2'"),
        (lambda root, job: os.environ.pop("KNOB"), r"\$KNOB was '1', and is unset"),
    ],
)
def test_a_change_after_the_freeze_stops_the_next_phase_by_name(tmp_path, monkeypatch, change, message):
    monkeypatch.setenv("KNOB", "1")
    (tmp_path / "data" / "deep").mkdir(parents=True)
    for name in ("deep/a", "notes"):
        (tmp_path / "data" / name).touch()
    job = frozen(write(tmp_path, top="inputs = ['data/**', '!data/notes']\nenv = {X = '${KNOB}'}"))
    append(tmp_path / "data" / "notes")
    change(tmp_path, job)
    with pytest.raises(benchseal.RefusedError, match=message) as caught:
        benchseal.run_phase(benchseal.reopen(job.run.folder), "measurement-a")
    assert ("notes" in str(caught.value), len(job.run.ledger())) == (False, 2)


@pytest.mark.slow
def test_a_changed_var_stops_the_next_phase(tmp_path):
    job = frozen(write(tmp_path, tables="[vars]\nv = 1"), overrides={"v": "2"})
    with pytest.raises(benchseal.RefusedError, match="v was '2', and is '3'"):
        benchseal.run_phase(benchseal.reopen(job.run.folder, overrides={"v": "3"}), "measurement-a")
    assert drive(benchseal.reopen(job.run.folder)).status == "complete"


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["pilot", "measurement-b"])
def test_a_change_during_a_phase_fails_it(tmp_path, phase):
    (tmp_path / "input").touch()
    (tmp_path / f"do-{phase}").write_text("open('input', 'a').write('x')")
    job, result = run(write(tmp_path, top="inputs = ['input']"))
    assert (result.attempts[-1].phase, result.attempts[-1].status) == (phase, "failed")
    assert "input was changed" in result.error
    assert stored(job, f"{phase}/phase-status.json")["source_verified"] is False


@posix_only
def test_a_large_file_is_caught_though_its_size_and_mtime_are_put_back(tmp_path):
    model = tmp_path / "model"
    model.write_bytes(bytes(5 << 20))
    job, before = frozen(write(tmp_path, top="inputs = ['model']")), model.stat()
    with model.open("r+b") as file:
        file.write(b"x")
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(benchseal.RefusedError, match="model was changed"):
        benchseal.run_phase(job, "measurement-a")


@pytest.mark.slow
def test_an_input_rewritten_to_the_same_content_fails_the_input_check(tmp_path):
    (tmp_path / "input").write_text("same")
    (tmp_path / "do-measurement-a").write_text("open('input', 'w').write('same')")
    result = run(write(tmp_path, top="inputs = ['input']"))[1]
    assert [(each.check, each.reason_code) for each in result.failed_checks] == [("input", "input-rewritten")]


@pytest.mark.slow
@linux_only
def test_built_programs_and_their_libraries_are_frozen_and_rebuilt_elsewhere(tmp_path):
    home = tmp_path / "home"
    build = f"{tool('gcc')} -shared lib.c -o lib/libk.so && gcc main.c -Llib -lk -o bench"
    file = write(home, top=f"build = '{build}'\nlibrary_paths = 'paths.json'", new="command = './bench'")
    (home / "lib").mkdir()
    (home / "paths.json").write_text('{"library_paths": ["lib"]}')
    (home / "lib.c").write_text("double k(void) { return 10.25; }")
    (home / "main.c").write_text(
        '#include <stdio.h>\ndouble k(void); int main(void) { printf("ms=%f", k()); }'
    )
    elsewhere = shutil.copytree(home, tmp_path / "elsewhere")
    job = frozen(file)
    assert {
        "bench",
        "library:libk.so",
        "paths.json",
        f"executable:{os.path.basename(sys.executable)}",
    } <= set(stored(job, "source-manifest.json"))
    append(home / "lib" / "libk.so")
    append(home / "bench")
    with pytest.raises(benchseal.RefusedError, match=r"(?s)bench was changed.*libk\.so was changed"):
        benchseal.run_phase(job, "measurement-a")
    assert drive(benchseal.reopen(job.run.folder, campaign=elsewhere)).comparisons[0].verdict == "faster"


@pytest.mark.slow
def test_a_store_among_the_inputs_is_not_an_input(tmp_path):
    _, result = run(
        write(tmp_path, top="inputs = ['**']", old=f"command = {emit(20)}"), store=tmp_path / "runs"
    )
    assert result.status == "complete"


def test_an_altered_run_is_not_sealed_afresh(tmp_path):
    (tmp_path / "fail-pilot").touch()
    job, _ = run(write(tmp_path))
    append(job.run.data / "pilot" / "failure.txt")
    with pytest.raises(benchseal.RefusedError, match="altered after it was sealed"):
        drive(job, "launder it")
