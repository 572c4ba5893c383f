"""Whole runs. A program's cost is 100 plus 4 for each step of its hot function's offset: 106 over a set."""

import os
import re
import shutil
import signal
import subprocess

import campaigns
import psutil
import pytest
from campaigns import codes, stored, trials
from native_programs import MAKEFILE, campaign, sources
from repositories import commit, put
from support import BENCHSEAL, tool, wait_until

import benchseal
from benchseal.files import sha256_file
from benchseal.runner.attempts import PhaseFailedError, run_phase
from benchseal.schemas.ledger import RefusedError

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    return tmp_path / "work" / "checkouts"


@pytest.fixture
def folder(tmp_path):
    put(tmp_path / "project", sources() | {"Makefile": MAKEFILE})
    return tmp_path / "project"


def costs_by_set(job, phase, variant):
    """And as built, under None."""
    found = {}
    for trial in trials(job, phase):
        if trial.variant == variant and trial.kind == "trial":
            found.setdefault(None if trial.layout is None else trial.layout // 4, []).append(
                trial.values[0].value
            )
    return found


def assert_balanced(job, least=100):
    for phase, numbers in (("measurement-a", range(3)), ("measurement-b", range(3, 6))):
        for variant in ("old", "new"):
            found = costs_by_set(job, phase, variant)
            found.pop(None, None)
            assert {number: sorted(costs) for number, costs in found.items()} == {
                number: [least, least + 4, least + 8, least + 12] for number in numbers
            }


def untouched(folder):
    return {
        path.name: (sha256_file(path), path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.iterdir()
        if path.is_file()
    }


def warning(result, code):
    (message,) = [each.message for each in result.warnings if each.code == code]
    return message


def test_an_up_to_date_make_behind_wrappers_is_laid_out_and_left_as_it_was(folder, shelf):
    put(folder, {"run.sh": 'exec "$PWD/a"\n'})
    file = campaign(folder, "make", "./a", "sh run.sh")
    subprocess.run([tool("make")], cwd=folder, check=True)
    before = untouched(folder)
    job = campaigns.start(file)
    for phase in ("pilot", "freeze"):
        run_phase(job, phase)
    frozen = stored(job, "observed-inputs.json")["layouts"]["files"]["a"]
    files = list(shelf.glob("*/layouts/*/*"))
    assert sorted(map(sha256_file, files)) == sorted(set(frozen))
    assert len(frozen) == 24

    first = next(each for each in files if each.name.endswith("-0"))
    first.write_bytes(first.read_bytes() + b"\0")
    with pytest.raises(RefusedError, match="Layout 0 of a, which is frozen, changed before measurement-a"):
        run_phase(job, "measurement-a")
    first.unlink()
    result = campaigns.drive(job)

    assert_balanced(job)
    assert result.comparisons[0].layouts.count == 24
    assert untouched(folder) == before  # compiled.log too: nothing was compiled again


@slow
def test_unused_code_convicts_no_revision_and_the_builds_are_kept(tmp_path, shelf):
    repo = tmp_path / "repo"
    commit(repo, sources() | {"Makefile": MAKEFILE, ".gitignore": "campaign.toml\n.benchseal\n"})
    put(repo, sources(before=32))
    file = campaign(repo, "make", "./a", "./a", revs=["main", "WORKTREE"])
    job, result = campaigns.run(file)
    assert_balanced(job)
    (comparison,) = result.comparisons
    assert comparison.low - 1e-9 <= 1 <= comparison.high + 1e-9
    assert abs(comparison.layouts.as_built - 1) > 0.05
    assert "code-layout" not in codes(result)

    built = {path: path.stat().st_mtime_ns for path in shelf.glob("*/tree/*")}
    again = campaigns.start(file)
    run_phase(again, "pilot")
    assert {path: path.stat().st_mtime_ns for path in shelf.glob("*/tree/*")} == built
    first, second = (
        stored(each, "observed-inputs.json")["layouts"]["files"]["rev:new:a"] for each in (job, again)
    )
    assert set(first).isdisjoint(second)
    assert len(list(shelf.glob("*/layouts/*"))) == 2  # one run's for each build


LOADER = "import ctypes; print('ms=%d' % (100 + 4 * ctypes.CDLL('./libhot.so').first()))"


@slow
def test_a_library_that_python_loads_and_a_machine_that_lacks_its_layouts(folder, shelf):
    put(folder, {"load.py": LOADER})
    command = ["python", "-S", "load.py"]
    job = campaigns.start(campaign(folder, "cc -O2 -fPIC -shared hot.c -o libhot.so", command, command))
    for phase in ("pilot", "freeze"):
        run_phase(job, phase)
    shutil.rmtree(shelf)
    campaigns.drive(job)
    assert_balanced(job)


SCRIPTED = 'echo "echo ms=$((100 + {layout} % 4 * 4))" > a.sh; echo {layout} > last'


@slow
def test_another_tool_chain_is_built_once_for_each_layout(folder):
    job, _ = campaigns.run(campaign(folder, SCRIPTED, "sh a.sh", "sh a.sh"))
    assert_balanced(job)
    assert [(folder / name).read_text() for name in ("a.sh", "last")] == ["echo ms=100\n", "0\n"]


@slow
def test_a_build_that_clears_its_folder_loses_nothing(folder):
    build = 'rm -rf out; mkdir out; echo "echo ms=1 # {layout} $$" > out/a.sh'
    build += "; test -e first || cp out/a.sh first"
    job = campaigns.start(campaign(folder, build, *["sh out/a.sh"] * 2))
    run_phase(job, "pilot")
    assert stored(job, "pilot/pilot.json")["stopping"]["layouts"] == 24
    assert [path.read_text() for path in (folder / "out").iterdir()] == [(folder / "first").read_text()]


@slow
def test_layouts_that_cannot_be_made_again_alike_are_refused(folder, shelf):
    job = campaigns.start(campaign(folder, 'echo "echo ms=1 # {layout} $$" > a.sh', "sh a.sh", "sh a.sh"))
    for phase in ("pilot", "freeze"):
        run_phase(job, phase)
    next(shelf.glob("*/layouts/*/*-0")).unlink()
    with pytest.raises(
        PhaseFailedError, match=r"lacked layout 0 of a\.sh, and making it again gave other bytes"
    ):
        run_phase(job, "measurement-a")


@slow
def test_a_hook_that_replaces_the_program_ends_the_run_and_its_file_stays(folder):
    put(folder, {"hook.sh": "test -e .a.sh.benchseal-as-built || exit 0; rm a.sh; echo 'echo ms=7' > a.sh"})
    hook = "prepare = 'sh hook.sh'"
    _, result = campaigns.run(campaign(folder, SCRIPTED, "sh a.sh", "sh a.sh", top=hook))
    assert "a.sh was replaced during measurement-a" in result.error
    assert (folder / "a.sh").read_text() == "echo ms=7\n"


def test_a_campaigns_own_layout_wins(folder):
    file = campaign(
        folder, "echo 'echo ms={layout}' > a.sh", "sh a.sh", "sh a.sh", measure="", top="vars.layout = 5"
    )
    assert [each.median for each in campaigns.run(file)[1].measurements] == [5, 5]


@slow
@pytest.mark.parametrize(
    ("build", "command", "cause"),
    [
        ("cp prebuilt a", "./a", "no link that the build was seen to run made a"),
        ("make", "cp a {out}/b && {out}/b", "the trials of old make or copy"),
        ("make", "wc a; echo ms=1", "old uses no program or library that the build makes"),
        ("echo 'echo ms=1' > a.sh # {layout}", "sh a.sh", "a.sh is the same whatever {layout} is"),
        ("test {layout} = 0 && echo 'echo ms=1' > a.sh", "sh a.sh", "build, with {layout} as"),
        ("test {layout} = 0 || sleep 100; echo 'echo ms=1' > a.sh", "sh a.sh", "24, would take more than"),
    ],
)
def test_a_run_that_cannot_have_layouts_says_why(folder, monkeypatch, build, command, cause):
    if "sleep" in build:
        monkeypatch.setattr("benchseal.layouts.create._SHARE", 1e-5)
    if "prebuilt" in build:
        subprocess.run(["cc", "main.c", "hot.c", "other.c", "-o", "prebuilt"], cwd=folder, check=True)
    job = campaigns.start(campaign(folder, build, command, command))
    (message,) = [each.message for each in run_phase(job, "pilot").warnings if each.code == "no-layouts"]
    assert cause in message
    assert stored(job, "pilot/pilot.json")["stopping"]["layouts"] == 0
    assert not list(folder.glob(".*.benchseal-*"))


@slow
def test_revisions_with_nothing_native_go_quietly_without(tmp_path):
    commit(repo := tmp_path / "repo", {"a.in": "echo ms=1", ".gitignore": "campaign.toml\n"})
    file = campaign(repo, "cp a.in a.sh", "sh a.sh", "sh a.sh", measure="", revs=["main", "HEAD"])
    assert "no-layouts" not in [each.code for each in run_phase(campaigns.start(file), "pilot").warnings]


@slow
@pytest.mark.parametrize(("cost", "is_due"), [(100, False), (104, True), (300, False)])
def test_different_binaries_that_are_close_get_the_caveat_without_any_build(folder, cost, is_due):
    for name, each in (("a", 100), ("b", cost)):
        put(folder, sources(cost=each))
        subprocess.run(["cc", "main.c", "hot.c", "other.c", "-o", name], cwd=folder, check=True)
    _, result = campaigns.run(campaign(folder, None, "./a", "./b", measure=""))
    assert ("code-layout" in codes(result)) == is_due
    assert not is_due or "--layouts" in warning(result, "code-layout")


@slow
def test_so_do_binaries_that_a_setup_puts_at_one_path(folder):
    for name, each in (("a", 100), ("b", 104)):
        put(folder, sources(cost=each))
        subprocess.run(["cc", "main.c", "hot.c", "other.c", "-o", name], cwd=folder, check=True)
    file = campaign(folder, None, "./now a", "./now b", measure="")
    file.write_text(
        re.sub(r'command = "./now (.)"', r'command = "./now"\nsetup = "cp \1 now"', file.read_text())
    )
    assert "code-layout" in codes(campaigns.run(file)[1])


@slow
@pytest.mark.parametrize("guardian_too", [False, True])
def test_the_users_program_is_as_built_after_a_kill(folder, guardian_too):
    put(folder, {"hook.sh": "if ! grep -q 100 a.sh && ! test -e go; then touch held; sleep 200; fi"})
    hook = "check = 'sh hook.sh'"
    file = campaign(folder, SCRIPTED, "sh a.sh", "sh a.sh", top=hook)
    with subprocess.Popen(
        [*BENCHSEAL, "run", file, "--direct"], cwd=folder, start_new_session=True
    ) as process:
        wait_until((folder / "held").exists)
        assert (folder / "a.sh").read_text() != "echo ms=100\n"
        for child in psutil.Process(process.pid).children() if guardian_too else ():
            if "_restore.py" in " ".join(child.cmdline()):
                child.kill()
        os.killpg(process.pid, signal.SIGKILL)
    if not guardian_too:
        wait_until(lambda: (folder / "a.sh").read_text() == "echo ms=100\n")
    (folder / "go").touch()
    job = benchseal.reopen("latest", store=folder / ".benchseal")
    assert campaigns.drive(job, "killed").status == "complete"
    assert_balanced(job)
    assert (folder / "a.sh").read_text() == "echo ms=100\n"
    assert not list(folder.glob(".*.benchseal-*"))
