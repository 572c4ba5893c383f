"""Whole loops, with real runs."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import native_programs
import pytest
from loops import attempt, program, start, write
from repositories import commit, git, put, state
from support import BENCHSEAL, ROOT, call, call_json, cli, linux_only, tool, wait_until

import benchseal
from benchseal import loop
from benchseal.bundle import seal
from benchseal.files import read_json, write_json
from benchseal.loop import referee as referees
from benchseal.schemas.result import Result

slow = pytest.mark.slow


def run_of(project, run_id):
    (folder,) = project.glob(f".benchseal/*/{run_id}")
    return folder


def test_a_loop_keeps_gains_and_seals_every_try(project):
    write(project)
    assert call_json("loop", "start", "--campaign", "campaign.toml")["fixed"] == [
        "campaign.toml",
        "input.txt",
    ]
    answers = []
    for text, code in ((program(600), 1), (program(answer="wrong"), 1), (program(300), 0), (program(300), 1)):
        put(project, {"program.sh": text})
        before = state(project)
        answers.append(call_json("loop", "try", "-m", "<b>an edit</b>", expect=code))
        assert state(project) == before
    assert [(each["decision"], each["reason_code"], each["against"]) for each in answers] == [
        ("discard", "slower", 0),
        ("invalid", "unfair", 0),
        ("keep", "confirmed", 0),
        ("discard", "no-edit", 3),
    ]
    assert answers[2]["speedup"] == 1.25
    assert [each["role"] for each in answers[2]["runs"]] == ["screen", "confirmation"]
    assert call_json("loop", "status")["kept"] == 3
    assert "keep" in call("loop", "status").stdout

    total = call_json("loop", "finish")
    assert (total["verdict"], total["speedup"], total["tries"]) == ("faster", pytest.approx(1.25), 4)
    assert benchseal.verify(total["path"]).checks["loop"] == "passed"
    sealed = read_json(Path(total["path"], "data", "loop.json"))["tries"]
    assert [each["decision"] for each in sealed] == [each["decision"] for each in answers]
    for each in (run for one in sealed for run in one["runs"]):
        found = benchseal.verify(run_of(project, each["run_id"]))
        assert (found.problems, found.seal_sha256) == ([], each["seal_sha256"])
    page = Path(total["report"]).read_text()
    assert all(f"Try {number}, " in page for number in (1, 2, 3, 4))
    assert "<b>an edit" not in page
    assert call_json("loop", "finish") == total
    assert "finished" in call("loop", "try", expect=2).stderr

    # Hiding a failed try shows, even under a new seal.
    folder = Path(total["path"])
    record = read_json(folder / "data" / "loop.json")
    write_json(folder / "data" / "loop.json", record | {"tries": record["tries"][:3]})
    result = Result.model_validate(read_json(folder / "data" / "result.json"))
    seal.seal(folder, result)
    assert benchseal.verify(folder).checks["loop"] == "failed"
    (folder / "data" / "loop.json").unlink()
    seal.seal(folder, result)
    assert benchseal.verify(folder).checks["loop"] == "failed"


@slow
def test_an_edit_to_the_benchmark_its_inputs_or_its_checks_is_invalid(project):
    files = {"judge.sh": "cat expected.txt\n", "expected.txt": "1\n", "lint.sh": "! grep bad program.sh\n"}
    evidence = "evidence = [{ name = 'lint', variants = ['program'], command = 'sh lint.sh' }]"
    referee = start(project, top=f"check = 'sh judge.sh'\n{evidence}", files=files)
    assert attempt(referee, project, program(100, then="# bad")) == ("invalid", "evidence")
    put(project, {"program.sh": program(100)})
    for name in ("input.txt", "campaign.toml", "judge.sh", "expected.txt", "lint.sh"):
        before = (project / name).read_text()
        assert attempt(referee, project, before + "\n", name) == ("invalid", "benchmark-changed")
        with pytest.raises(benchseal.InputError, match=name):
            referee.finish()
        put(project, {name: before})
    assert referee.try_edit().decision == "keep"


@slow
def test_a_broken_edit_is_invalid_and_a_commit_cannot_accept_it(project):
    files = {"build.sh": "true\n", "data.txt": "1\n", "program.sh": program(then="read x < data.txt")}
    referee = start(project, top="build = 'sh build.sh'", files=files, measure={"timeout": 3})
    assert attempt(referee, project, "false\n", "build.sh") == ("invalid", "build")
    referee.restore()
    assert attempt(referee, project, "2\n", "data.txt") == ("invalid", "benchmark-changed")
    referee.restore()
    put(project, {"table.txt": "1\n"})
    assert attempt(referee, project, program(1, then="read x < table.txt")) == ("invalid", "unfair")
    assert attempt(referee, project, program(1, then="exit 4")) == ("invalid", "crash")
    assert attempt(referee, project, program(1, then="sleep 600")) == ("invalid", "timeout")
    put(project, {"program.sh": program(1, answer="wrong")})
    git(project, "commit", "-am", "Faster\n\nBenchseal-Accept: answer")
    assert referee.try_edit().reason_code == "unfair"


@slow
def test_an_edit_that_special_cases_the_visible_input_is_not_kept_and_learns_nothing(project):
    write(project)
    call("loop", "start", "--campaign", "campaign.toml", "--holdout", "n", "7717,7727")
    for text in (
        program(then='[ "$1" = 1 ] && ms=10'),
        program(450, then='[ "$1" = 1 ] && ms=10'),
        program(300, then='[ "$1" = 1 ] || echo secret-$1'),
    ):
        put(project, {"program.sh": text})
        done = call("loop", "try", "--json", "-v", expect=1)
        answer = json.loads(done.stdout)
        assert (answer["decision"], answer["reason_code"], answer["holdout"]) == (
            "discard",
            "holdout-failed",
            "fail",
        )
        assert "n=77" not in done.stdout + done.stderr
        assert "secret" not in done.stdout + done.stderr
    put(project, {"program.sh": program(300)})
    answer = call_json("loop", "try")
    assert (answer["holdout"], answer["confirmation"]) == ("pass", 4)
    study = read_json(run_of(project, answer["runs"][-1]["run_id"]) / "data" / "frozen-manifest.json")[
        "study"
    ]
    assert (study["error_share"], study["cases"]) == (1 / 8, [{"n": 1}])


@slow
def test_small_gains_are_kept_together_in_a_folder_without_git(project):
    referee = start(project, git=False)
    for text in (program(first=490), program(first=485), program(second=485)):
        assert attempt(referee, project, text) == ("undecided", "small-gain")
        referee.restore()
    shutil.rmtree(project.parent / "work")  # the loop needs nothing from the cache
    restored = referee.restore(undecided=True)
    assert (restored.added, restored.left_out) == ([2, 3], [1])
    assert (project / "program.sh").read_text() == program(485, 485)
    assert referee.try_edit().decision == "keep"
    assert referee.status().undecided == []
    total = referee.finish()
    assert total.speedup == pytest.approx(1000 / 970)
    assert benchseal.verify(total.path).ok
    assert not (project / ".git").exists()


def test_restoring_loses_nothing(project):
    files = {".gitignore": "*.log\n", "old.sh": "old\n", "private.txt": "a\n", "was/a/file": "a\n"}
    referee = start(project, files=files)
    put(project, {"program.sh": "staged\n"})
    git(project, "add", "program.sh")
    shutil.rmtree(project / "was")
    (project / "old.sh").chmod(0o755)
    (project / "private.txt").chmod(0o600)
    (project / "link").symlink_to("old.sh")
    edited = {"program.sh": "no newline", "new/é *.txt": "new\n", "was": "file\n", "private.txt": "b\n"}
    put(project, edited | {"mine.log": "ignored\n"})
    index = (project / ".git" / "index").read_bytes()

    restored = referee.restore()
    assert git(project, "diff", "HEAD") == git(project, "ls-files", "-o", "--exclude-standard") == ""
    assert (project / "private.txt").stat().st_mode & 0o777 == 0o600
    assert (restored.previous, (project / "mine.log").exists()) == ("saved-1", True)

    assert referee.restore(restored.previous).previous == "first"
    assert {name: (project / name).read_text() for name in edited} == edited
    assert (project / "old.sh").stat().st_mode & 0o100
    assert (project / "link").readlink() == Path("old.sh")
    assert git(project, "show", ":program.sh") == "staged"
    assert len(index) == len((project / ".git" / "index").read_bytes())

    referee.restore()
    put(project, {".gitignore": "link\n", "link": "in no snapshot\n"})
    with pytest.raises(benchseal.InputError, match="link"):
        referee.restore("saved-1")
    assert (project / "link").read_text() == "in no snapshot\n"


def waiting_program(project, cost):
    """A program that says when it has begun, and waits for a file before it goes on."""
    begun, go = project.parent / "begun", project.parent / "go"
    return program(cost, then=f"mkdir -p {begun}; until [ -d {go} ]; do sleep 0.05; done"), begun, go


def try_in_background(message):
    command = [*BENCHSEAL, "loop", "try", "--json", "-m", message]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@slow
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 3)])
def test_a_killed_try_is_listed_and_the_loop_goes_on(project, sent, code):
    referee = start(project, measure={"timeout": 200})
    text, begun, go = waiting_program(project, 300)
    put(project, {"program.sh": text})
    with try_in_background("killed") as process:
        wait_until(begun.exists)
        assert referee.status().under_way == 1
        process.send_signal(sent)
        assert process.wait() == code
    go.mkdir()
    assert [each.reason_code for each in referee.status().tries] == ["interrupted"]
    assert referee.try_edit().decision == "keep"
    killed = referee.status().tries[0]
    assert (killed.message, killed.decision) == ("killed", "invalid")
    assert benchseal.verify(run_of(project, killed.runs[0].run_id)).seal_sha256 == killed.runs[0].seal_sha256
    if sent == signal.SIGKILL:  # only then is it the next command that records the try
        assert benchseal.verify(referee.finish().path).ok


@slow
def test_tries_queue_with_the_files_that_they_began_with(project):
    start(project, measure={"timeout": 200})
    text, begun, go = waiting_program(project, 300)
    put(project, {"program.sh": text})
    with try_in_background("one") as one:
        wait_until(begun.exists)
        put(project, {"program.sh": program(140)})
        with try_in_background("two") as two:
            assert "Waiting" in two.stderr.readline()
            put(project, {"program.sh": "exit 1\n"})
            go.mkdir()
            answers = [json.loads(each.communicate()[0]) for each in (one, two)]
    assert [(each["number"], each["against"], each["speedup"]) for each in answers] == [
        (1, 0, 1.25),
        (2, 1, 1.25),
    ]


def test_mistakes_exit_2_and_start_nothing(project, monkeypatch):
    write(project, files={"suite.toml": "name = 'suite'\n[suite]\n"})
    for command in ("try", "status", "finish", "restore"):
        assert "loop start" in call("loop", command, expect=2).stderr
    for word, arguments in {
        "--campaign": [],
        "cannot be measured": ["sh missing.sh"],
        "no parameter": ["sh program.sh", "--holdout", "n", "2"],
        "both visible": ["--campaign", "campaign.toml", "--holdout", "n", "1"],
        "no metric": ["--campaign", "campaign.toml", "--metric", "cots"],
        "cannot optimise": ["--campaign", "suite.toml"],
        "no variant": ["--campaign", "campaign.toml", "--variant", "other"],
        "secret": ["sh program.sh --password=hunter2hunter2"],
        "budget": ["sh program.sh", "--budget", "0"],
    }.items():
        assert word in call("loop", "start", *arguments, expect=2).stderr
    call("loop", "status", expect=2)
    call("loop", "start", "--campaign", "campaign.toml")
    assert "--fresh" in call("loop", "start", "--campaign", "campaign.toml", expect=2).stderr
    assert "no version" in call("loop", "restore", "4", expect=2).stderr
    monkeypatch.setattr(referees, "MAX_TRIES", 1)
    call("loop", "try", expect=1)
    assert "loop finish" in call("loop", "try", expect=2).stderr
    next(project.glob(".benchseal/.loops/*/journal.json")).write_text("{")
    assert "--fresh" in call("loop", "try", expect=3).stderr
    assert call_json("loop", "start", "--campaign", "campaign.toml", "--fresh")["tries"] == []


@slow
def test_a_kept_version_that_stops_working_is_exit_2(project):
    broken = project.parent / "broken"
    start(project, files={"program.sh": program(then=f"[ -d {broken} ] && exit 1")})
    broken.mkdir()
    put(project, {"program.sh": program(300)})
    assert "kept version" in call("loop", "try", expect=2).stderr
    assert call_json("loop", "status")["tries"][0]["reason_code"] == "baseline-failed"


@slow
def test_a_suite_is_judged_by_its_mean_and_may_not_lose_a_benchmark(project):
    def suite(*costs):
        return "".join(
            f"echo 'Benchmark{name}-2 100 {cost} ns/op'\n" for name, cost in zip("AB", costs, strict=False)
        )

    commit(project, {"suite.sh": suite(1000, 2000)})
    referee = loop.start("sh suite.sh", measure={"blocks": 6})
    assert attempt(referee, project, suite(500), "suite.sh") == ("invalid", "missing")
    assert attempt(referee, project, suite(300, 2400), "suite.sh") == ("discard", "partly-worse")
    assert attempt(referee, project, suite(500, 2000), "suite.sh") == ("keep", "confirmed")
    assert referee.status().tries[-1].notes  # the answers and the program's own clock are taken on trust


FUNCTIONS = """\
import time
SIZE = {size}
def make(seed):
    return (list(range(seed % 7, SIZE)),)
def total(xs):
    time.sleep({seconds})
    return sum(xs)
"""


@slow
def test_a_function_is_optimised_and_the_maker_of_its_arguments_is_fixed(project):
    campaign = "name = 'f'\n[functions]\narguments = 'work:make'\n[variants.total]\nfunction = 'work:total'\n"
    commit(project, {"campaign.toml": campaign, "work.py": FUNCTIONS.format(size=100, seconds=0.05)})
    referee = loop.start(campaign="campaign.toml")
    assert (
        attempt(referee, project, FUNCTIONS.format(size=10, seconds=0.05), "work.py")[1]
        == "benchmark-changed"
    )
    assert attempt(referee, project, FUNCTIONS.format(size=100, seconds=0.002), "work.py")[0] == "keep"


@slow
@linux_only
def test_the_kept_versions_build_and_layouts_serve_again_but_not_for_the_finish(project):
    tool("cc")
    campaign = "name = 'c'\nbuild = 'make -s'\nvariants.a.command = './a'\nmetrics.cost.pattern = 'ms=(\\S+)'"
    files = {"campaign.toml": campaign, "Makefile": native_programs.MAKEFILE}
    commit(project, native_programs.sources(cost=4000) | files)
    referee, checkouts = (
        loop.start(campaign="campaign.toml", measure={"layouts": 24}),
        project.parent / "work",
    )

    def made():
        patterns = ("tree/main.o", "layouts/*/*-0")
        return {
            path: path.stat().st_mtime_ns
            for each in patterns
            for path in checkouts.glob(f"checkouts/*/{each}")
        }

    assert attempt(referee, project, native_programs.sources(cost=2000)["main.c"], "main.c")[0] == "keep"
    before = made()
    assert attempt(referee, project, native_programs.sources(cost=1000)["main.c"], "main.c")[0] == "keep"
    assert (len(before), len(made())) == (4, 6)
    assert before.items() <= made().items()
    commented = "/* same */" + native_programs.sources(cost=1000)["main.c"]
    assert attempt(referee, project, commented, "main.c") == ("discard", "same-program")
    runs = [run_of(project, each.runs[-1].run_id) for each in referee.status().tries[:2]]
    runs.append(Path(referee.finish().path))
    seeds = [read_json(each / "data" / "observed-inputs.json")["layouts"]["seed"] for each in runs]
    assert seeds[0] == seeds[1] != seeds[2]


@slow
@linux_only
def test_the_example_keeps_its_honest_gain_at_default_settings(tmp_path):
    tool("cc")
    script = ROOT / "examples" / "loop" / "optimise.py"
    printed = subprocess.check_output(["python", script, tmp_path / "copy"], text=True).splitlines()
    decisions = [line.split()[0] for line in printed[:4]]
    assert decisions == ["discard", "invalid", "discard", "keep"]
    assert "verified" in cli("verify", "latest", cwd=tmp_path / "copy").stdout
