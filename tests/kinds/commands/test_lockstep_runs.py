"""Real commands in lockstep, and the real commands that the pilot keeps out of it."""

import contextlib
import json
import os
import signal
import subprocess
from collections import Counter

import pytest
from campaigns import codes, run, start, stored, trials
from repositories import commit
from support import BENCHSEAL, alive, linux_only, tool, wait_until

import benchseal
from benchseal.bundle import edit_detection
from benchseal.core import lockstep_eligibility
from benchseal.errors import InputError
from benchseal.output.exports.markdown import markdown
from benchseal.output.messages.lockstep_and_layouts import mode_notes
from benchseal.process import Command, Supervisor, activity
from benchseal.store.reader import RunReader

pytestmark = linux_only

# work MILLISECONDS [WHAT …] computes until it has had that much CPU time, and does one more thing.
WORK = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
static long milliseconds;
static volatile char *walked;
static void *work(void *unused) {
    volatile unsigned long x = 3;
    struct timespec used;
    do {
        for (int left = 20000; left; left--) x = x * x + 1;
        for (int page = 0; walked && page < 512; page++) x += walked[page * 4096];
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds);
    return 0;
}
int main(int argc, char **argv) {
    char *what = argc > 2 ? argv[2] : "";
    pthread_t other;
    milliseconds = atol(argv[1]);
    if (!strcmp(what, "sleep")) usleep(200000);
    if (!strcmp(what, "stall") && !strncmp(argv[3], "measurement", 11) && atol(argv[4]) % 3 == 0)
        usleep(300000);
    if (!strcmp(what, "device")) open("/dev/zero", O_RDONLY);
    if (!strcmp(what, "write")) fclose(fopen("shared.txt", "w"));
    if (!strcmp(what, "hold")) memset(argv[0] = malloc(8 << 20), 1, 8 << 20);
    if (!strcmp(what, "hold") && argc > 3) walked = argv[0];
    if (!strcmp(what, "bind")) {
        struct sockaddr_un name = {AF_UNIX};
        snprintf(name.sun_path + 1, 100, "%s", argv[3]);
        if (bind(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name)) return 1;
    }
    if (!strcmp(what, "hang") && !strncmp(argv[3], "measurement", 11) && access(argv[4], F_OK)) {
        FILE *pids = fopen(argv[4], "w");
        fprintf(pids, "%d\n", getpid());
        fclose(pids);
        pause();
    }
    if (!strcmp(what, "threads")) pthread_create(&other, 0, work, 0);
    work(0);
    if (!strcmp(what, "threads")) pthread_join(other, 0);
    if (!strcmp(what, "print")) {
        cpu_set_t cores;
        sched_getaffinity(0, sizeof cores, &cores);
        printf("%s on %d\n", argv[1], CPU_COUNT(&cores));
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    program = tmp_path_factory.mktemp("work") / "work"
    subprocess.run([tool("cc"), "-pthread", "-x", "c", "-", "-o", program], input=WORK.encode(), check=True)
    return program


def campaign(folder, *commands, top="", measure="lockstep = true\nblocks = 3"):
    variants = (f"[variants.v{place}]\ncommand = {json.dumps(each)}" for place, each in enumerate(commands))
    lines = ["name = 'together'", top, f"[measure]\nwarmup = 0\n{measure}", *variants]
    (folder / "campaign.toml").write_text("\n".join(lines))
    return folder / "campaign.toml"


@contextlib.contextmanager
def found_fit():
    """The pilot tries lockstep as ever, but noise cannot make it doubt an honest command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lockstep_eligibility, "_objection_alone", lambda *_: None)
        patch.setattr(lockstep_eligibility, "_objection_together", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def three(tmp_path_factory, work):
    folder = tmp_path_factory.mktemp("three")
    hooks = "\n".join(
        f"{hook} = 'echo {hook} {{phase}} >> hooks.log'" for hook in ("prepare", "check", "cleanup")
    )
    commands = (f"{work} {milliseconds} print" for milliseconds in (8, 16, 24))
    # With more blocks a replicate would have a look, at which noise could send it solo.
    with found_fit():
        return folder, *run(campaign(folder, *commands, top=hooks, measure="lockstep = true\nblocks = 5"))


def test_three_variants_run_at_once_on_one_core_and_their_cpu_times_are_compared(three):
    _, job, result = three
    ran = trials(job, "measurement-a")
    assert Counter((each.kind, bool(each.turn)) for each in ran) == {("trial", True): 15, ("solo", False): 9}
    for each in ran:
        together = round(each.user + each.system + (each.waited or 0), 6)
        assert each.values[0].value == (together if each.turn else each.wall)
    assert [each.speedup for each in result.comparisons] == pytest.approx([1 / 2, 1 / 3], rel=0.25)
    assert [each.replicates["a"].trials for each in result.measurements] == [3, 3, 3]
    printed = Counter((job.run.logs("measurement-a") / "v1.stdout").read_text().splitlines())
    assert printed == Counter(["16 on 1"] * 5 + [f"16 on {len(os.sched_getaffinity(0))}"] * 3)


def test_every_prepare_comes_before_the_commands_and_every_check_before_any_cleanup(three):
    lines = [
        line.split()[0] for line in (three[0] / "hooks.log").read_text().splitlines() if line.endswith("-b")
    ]
    assert lines[-9:] == ["prepare"] * 3 + ["check"] * 3 + ["cleanup"] * 3


def test_the_terminal_the_markdown_and_the_report_say_what_the_solo_blocks_could_miss(three):
    _, job, result = three
    (note,) = mode_notes(result)
    for text in (note, markdown(result), (job.run.data / "report.html").read_text("utf-8")):
        assert "6 runs of each alone" in text


@pytest.mark.parametrize(("field", "value"), [("turn", None), ("turn", 0.5), ("user", 9.0)])
def test_verify_sees_a_trial_that_was_not_taken_as_frozen(three, field, value):
    contents = RunReader(three[1].run.folder)
    setattr(contents.completed("measurement-a").trials[0], field, value)
    (problem,) = edit_detection.trial_problems(contents)
    assert "line 1" in problem


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("", "sleep", "v1 sleeps or waits"),
        ("", "threads", "v1 runs on several cores"),
        ("", "device", "v1 uses the device /dev/zero"),
        ("", "hold", "v1 holds"),
        ("hold", "hold walk", "v1 works on"),
        ("bind {}", "bind {}", "fails while another variant runs"),
    ],
)
def test_the_pilot_sees_why_a_command_is_unfit(tmp_path, work, monkeypatch, old, new, why):
    """The commands last long enough for a watcher that must wait for a core, which gets all its rounds."""
    monkeypatch.setattr(activity, "DEVICES", ("/dev/zero",))
    monkeypatch.setattr(lockstep_eligibility, "_ROUNDS_SECONDS", 60)
    monkeypatch.setattr(lockstep_eligibility, "_objection_together", lambda *_: None)
    commands = (f"{work} 80 {each.format(tmp_path.name + str(os.getpid()))}" for each in (old, new))
    job = start(campaign(tmp_path, *commands, measure="lockstep = true\nblocks = 3\nmargin = 0.1"))
    assert "measured-solo" in codes(benchseal.run_phase(job, "pilot"))
    assert why in stored(job, "pilot/pilot.json")["sizing"][0]["unfit_for_lockstep"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("what", "why"), [("write", "writes shared.txt"), ("bind {}", "fails while another")]
)
def test_an_unfit_command_is_measured_solo_and_the_result_says_why(tmp_path, work, monkeypatch, what, why):
    monkeypatch.setattr(lockstep_eligibility, "_ROUNDS_SECONDS", 60)
    command = f"{work} 30 {what.format(tmp_path.name + str(os.getpid()))}"
    with found_fit():
        job, result = run(campaign(tmp_path, command, command))
    (row,) = result.comparisons
    assert (row.mode, codes(result) & {"measured-solo", "trials-failed"}) == ("solo", {"measured-solo"})
    assert why in row.mode_reason
    assert not any(each.turn for each in trials(job, "measurement-a"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "why"),
    [("metrics.n.pattern = '(\\d+) on'", "not for n"), ("metrics.user = {}", "not for user")],
)
def test_other_metrics_are_measured_solo(tmp_path, work, top, why):
    row = run(campaign(tmp_path, f"{work} 9 print", f"{work} 10 print", top=top))[1].comparisons[0]
    assert (row.mode, why in row.mode_reason) == ("solo", True)


@pytest.mark.slow
def test_a_hang_times_out_alone_and_cannot_win(tmp_path, work):
    commands = (f"{work} 10", f"{work} 10 hang {{phase}} pid")
    with found_fit():
        job, result = run(campaign(tmp_path, *commands, measure="lockstep = true\nblocks = 3\ntimeout = 3"))
    failed = [(each.variant, each.status, bool(each.turn)) for each in trials(job, "measurement-a")]
    assert [each for each in failed if each[1] != "ok"] == [("v1", "timeout", True)]
    assert result.comparisons[0].reason_code == "variant-failed"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_no_command_survives_a_kill_though_it_was_stopped(tmp_path, work, name):
    pids = [tmp_path / name for name in ("one", "two")]
    job = start(campaign(tmp_path, *(f"{work} 10 hang {{phase}} {each}" for each in pids)))
    with found_fit():
        benchseal.run_phase(job, "pilot")
    with subprocess.Popen([*BENCHSEAL, "resume", "latest", "--direct"], cwd=tmp_path) as process:
        try:
            wait_until(lambda: all(each.exists() and each.read_text() for each in pids))
        finally:
            process.send_signal(getattr(signal, name))
    wait_until(lambda: not any(alive(int(each.read_text())) for each in pids))


@pytest.mark.slow
def test_an_inconclusive_solo_run_that_would_qualify_names_the_key(tmp_path, work, monkeypatch):
    monkeypatch.setattr(lockstep_eligibility, "_BUSY", (0.02, 1.05))  # however busy this machine is

    def advised(old, new):
        result = run(
            campaign(tmp_path, f"{work} 10 {old}", f"{work} 10 {new}", measure="margin = 0\nblocks = 6")
        )[1]
        return [each.message for each in result.warnings if each.code == "lockstep-would-help"]

    assert "measure.lockstep = true" in (advised("", "") or advised("", ""))[0]
    assert advised("write", "write") == []


@pytest.mark.slow
def test_a_wait_that_the_pilot_never_saw_counts_in_lockstep(tmp_path, work):
    commands = (f"{work} 10", f"{work} 10 stall {{phase}} {{seed}}")
    top = "claims = [{ variant = 'v1', no_worse_than = 0.1 }]"
    with found_fit():
        job, result = run(campaign(tmp_path, *commands, top=top, measure="lockstep = true\nblocks = 16"))
    together = [each for name in "ab" for each in trials(job, f"measurement-{name}") if each.turn]
    stalled = [each for each in together if each.variant == "v1" and each.seed % 3 == 0]
    assert stalled
    assert all(each.values[0].value > 0.15 for each in stalled)
    assert sum(each.waited or 0 for each in together if each not in stalled) < 0.15
    assert result.claims[0].status != "holds"
    assert not list(edit_detection.trial_problems(RunReader(job.run.folder)))


GO = """package main
func spin(done chan uint64) { x := uint64(1); for i := range uint64(STEPS) { x = x*x + i }; done <- x }
func main() { done := make(chan uint64); for range WORKERS { go spin(done) }; for range WORKERS { <-done } }
"""


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "is_parallel"), [(1, False), (2, True)])
def test_a_runtimes_helper_threads_are_no_parallel_work_on_a_busy_core(tmp_path, work, workers, is_parallel):
    (tmp_path / "spin.go").write_text(GO.replace("WORKERS", str(workers)).replace("STEPS", "100000000"))
    subprocess.run([tool("go"), "build", "spin.go"], cwd=tmp_path, check=True)
    core, shares = [min(os.sched_getaffinity(0))], []
    with Supervisor() as rival, Supervisor() as supervisor:
        rival.start(Command([str(work), "60000"], cpus=core))
        for _ in range(3):
            pid = supervisor.start(Command([str(tmp_path / "spin")], env={"GOMAXPROCS": "2"}, cpus=core))
            shares.append(
                activity.sample_activity(supervisor, pid, print).parallel / supervisor.outcome().cpu
            )
    assert (sorted(shares)[1] > lockstep_eligibility._MOST_PARALLEL) == is_parallel


@pytest.mark.slow
def test_waiting_for_a_child_that_computes_is_no_waiting(work):
    with Supervisor() as supervisor:
        pid = supervisor.start(Command(["sh", "-c", f"{work} 100; {work} 100; true"]))
        seen = activity.sample_activity(supervisor, pid, print)
        assert seen.waited < 0.2 * supervisor.outcome().cpu


@pytest.mark.slow
def test_variants_that_are_prepared_differently_are_measured_solo(tmp_path, work):
    file = campaign(tmp_path, f"{work} 9", f"{work} 10", top="prepare = 'touch index'")
    file.write_text(file.read_text() + "\nprepare = 'rm -f index'")
    assert "prepare hooks differ" in run(file)[1].comparisons[0].mode_reason


@pytest.mark.slow
def test_revisions_whose_prepare_turns_one_link_are_measured_solo(tmp_path, work, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "shelf"))
    commit(repo := tmp_path / "repo", {".gitignore": "*.toml\n.benchseal\n"})
    (tmp_path / "current").symlink_to(work)
    top = f"build = 'cp {work} work'\nprepare = 'ln -sf $PWD/work {tmp_path}/current'"
    file = campaign(repo, *[f"{tmp_path}/current 9"] * 2, top=top, measure="layouts = 0\nblocks = 3")
    file.write_text(file.read_text().replace("v0]", "v0]\nrev = 'main'") + "\nrev = 'WORKTREE'")
    assert "sets the link" in run(file)[1].comparisons[0].mode_reason


def test_variants_that_differ_only_in_their_builds_are_refused(tmp_path):
    file = campaign(tmp_path, "true", "true")
    text = file.read_text().replace("[variants.v0]", "[variants.v0]\nbuild = 'true old'")
    file.write_text(f"{text}\nbuild = 'true new'")
    with pytest.raises(InputError, match="v0 and v1 differ only in their builds"):
        start(file)


@pytest.mark.slow
def test_a_limit_that_falls_in_a_check_leaves_a_run_that_verifies(tmp_path, work):
    """Only a trial in lockstep has one core, and its check hangs."""
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("it tells lockstep by the number of cores")
    top = "check = '! grep -q \"on 1$\" {out}/cores || sleep 60'\nbudget = { pilot = 8, reserve = 1 }"
    command = f"{work} 10 print > {{out}}/cores"
    with found_fit():
        result = run(campaign(tmp_path, command, command, top=top))[1]
    assert (result.status, "no time" in result.comparisons[0].mode_reason) == ("complete", True)
