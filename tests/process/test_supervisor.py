import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import alive, linux_only, posix_only, wait_until

from benchseal.errors import OperationError
from benchseal.process import TIMER, Command, Service, Supervisor, free_port

# Starts a grandchild in a session of its own that ignores SIGTERM, then writes both pids.
FAMILY = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], start_new_session=True)
with open("pids.new", "w") as f: print(os.getpid(), child.pid, file=f)
os.replace("pids.new", "pids")
time.sleep(float(sys.argv[1]))
"""


def python(code, *arguments, **options):
    return Command([sys.executable, "-c", code, *arguments], **options)


def family(folder):
    wait_until((folder / "pids").exists)
    return [int(pid) for pid in (folder / "pids").read_text().split()]


@pytest.fixture(params=sorted({TIMER, "psutil"}))
def timer(request):
    return request.param


@pytest.fixture
def supervisor(timer):
    with Supervisor(timer) as started:
        yield started


def test_reports_exit_code_and_streams_bytes_to_files(supervisor, tmp_path):
    code = "import os; os.write(1, b'\\xff\\x00out'); os.write(2, os.environ['WORD'].encode()); os._exit(7)"
    out, err = tmp_path / "out", tmp_path / "err"
    outcome = supervisor.run(python(code, stdout=out, stderr=err, env={**os.environ, "WORD": "é x"}))
    assert (outcome.ended, outcome.returncode, outcome.wrote) == ("exited", 7, True)
    assert (out.read_bytes(), err.read_bytes()) == (b"\xff\x00out", "é x".encode())


def test_stdin_is_empty(supervisor):
    assert supervisor.run(python("import sys; sys.exit(len(sys.stdin.read()))", timeout=60)).ok


def test_a_missing_program_is_an_outcome_and_the_supervisor_goes_on(supervisor):
    assert supervisor.run(Command(["no-such-program-here"])).ended == "unstartable"
    assert supervisor.run(python("")).ok


def test_measures_cpu_time_and_memory(supervisor):
    code = "import time; data = b'x' * (100 << 20)\nwhile time.process_time() < 0.6: pass\ntime.sleep(0.3)"
    outcome = supervisor.run(python(code))
    assert outcome.peak_rss_bytes > 100 << 20
    assert not outcome.peak_rss_is_upper_bound
    if sys.platform == "win32" and "WINELOADER" in os.environ:  # Wine keeps no account of CPU time
        assert (outcome.user, outcome.system) == (None, None)
    else:
        assert 0.4 < outcome.user + outcome.system < outcome.wall


@posix_only
def test_cpu_time_counts_a_command_too_short_to_sample(supervisor):
    outcome = supervisor.run(
        Command([sys.executable, "-S", "-c", "import time\nwhile time.process_time() < 0.03: pass"])
    )
    assert outcome.user + outcome.system > 0.029


@linux_only
def test_a_large_parent_does_not_show_in_a_small_command():
    ballast = b"x" * (200 << 20)
    with Supervisor() as supervisor:
        outcome = supervisor.run(Command(["true"]))
    assert outcome.peak_rss_bytes < 15e6 < len(ballast)
    assert outcome.peak_rss_is_upper_bound


def test_a_timeout_ends_the_command(supervisor):
    assert supervisor.run(python("import time; time.sleep(120)", timeout=0.2)).ended == "timeout"


def test_stopping_ends_descendants_that_ignore_sigterm(supervisor, tmp_path):
    supervisor.start(python(FAMILY, "120", cwd=tmp_path))
    pids = family(tmp_path)
    assert supervisor.stop(grace=0.1).ended == "stopped"
    assert not any(map(alive, pids))


def test_a_daemon_left_behind_is_killed_and_counted(supervisor, tmp_path):
    outcome = supervisor.run(python(FAMILY, "0", cwd=tmp_path))
    assert outcome.ok
    assert outcome.leftovers >= 1
    assert outcome.lingered >= 0.1
    assert not any(map(alive, family(tmp_path)))


def test_a_command_that_leaves_nothing_does_not_linger(supervisor):
    assert supervisor.run(python("")).lingered == 0.0


@pytest.mark.slow
@posix_only
def test_work_left_in_the_background_is_timed_and_may_take_as_long_as_the_command(supervisor, tmp_path):
    script = "sleep 1; (while kill -0 $$; do sleep 0.01; done; sleep 0.2; touch done) &"
    outcome = supervisor.run(Command(["sh", "-c", script], cwd=tmp_path))
    assert (outcome.leftovers, (tmp_path / "done").exists()) == (0, True)
    assert outcome.lingered > 0.1


@posix_only
def test_a_command_that_stops_itself_times_out(supervisor):
    assert supervisor.run(Command(["sh", "-c", "kill -STOP $$"], timeout=0.2)).ended == "timeout"


@posix_only
def test_a_script_that_kills_its_group_spares_the_supervisor(supervisor):
    assert supervisor.run(Command(["sh", "-c", "kill 0"])).returncode == -signal.SIGTERM
    assert supervisor.run(Command(["true"])).ok


@posix_only
def test_commands_start_with_default_signal_handling(supervisor):
    assert supervisor.run(Command(["sh", "-c", "kill -PIPE $$"])).returncode == -signal.SIGPIPE


def test_a_flood_is_stopped_and_cut(supervisor, tmp_path):
    out = tmp_path / "out"
    outcome = supervisor.run(python("while True: print('y' * 999)", stdout=out, output_limit=10_000))
    assert (outcome.ended, out.stat().st_size) == ("flood", 10_000)


@linux_only
def test_cpus_pin_one_command_only(tmp_path):
    cpus = sorted(os.sched_getaffinity(0))
    code = "import os; print(sorted(os.sched_getaffinity(0)))"
    with Supervisor() as supervisor:
        supervisor.run(python(code, stdout=tmp_path / "out", cpus=cpus[-1:]))
        supervisor.run(python(code, stdout=tmp_path / "out"))
    assert (tmp_path / "out").read_text().splitlines() == [str(cpus[-1:]), str(cpus)]


@pytest.mark.slow
def test_nothing_survives_a_kill_of_the_parent(timer, tmp_path):
    driver = (
        "import sys; from benchseal.process import *\n"
        f"Supervisor({timer!r}).run(Command([sys.executable, '-c', {FAMILY!r}, '120']))"
    )
    with subprocess.Popen([sys.executable, "-c", driver], cwd=tmp_path) as parent:
        pids = family(tmp_path)
        assert all(map(alive, pids))
        parent.kill()
    wait_until(lambda: not any(map(alive, pids)))


@linux_only
def test_a_killed_helper_is_an_error_and_its_command_is_ended():
    with Supervisor() as supervisor:
        pid = supervisor.start(Command(["sleep", "120"]))
        psutil.Process(pid).parent().kill()
        with pytest.raises(OperationError, match="supervisor process was killed"):
            supervisor.wait()
    wait_until(lambda: not alive(pid))


def test_a_service_is_up_inside_its_block_and_no_stranger_stands_in(tmp_path):
    port = free_port()
    command = Command([sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], cwd=tmp_path)
    url = f"http://127.0.0.1:{port}/"
    with Service(command, url, 60) as service:
        assert alive(service.pid)
        with pytest.raises(OperationError, match="already answers"), Service(command, url, 60):
            pass
    assert not alive(service.pid)


@pytest.mark.parametrize(
    ("code", "limit", "message"),
    [
        ("raise SystemExit('no model')", 60, "(?s)code 1.*no model"),
        ("import time; time.sleep(120)", 0.2, "not ready"),
    ],
)
def test_a_service_that_never_gets_ready_says_why(tmp_path, code, limit, message):
    service = Service(python(code, stderr=tmp_path / "log"), f"tcp://127.0.0.1:{free_port()}", limit)
    with pytest.raises(OperationError, match=message), service:
        pass


@posix_only
def test_output_that_is_not_kept_goes_where_a_program_cannot_tell(supervisor):
    code = """
import os
assert not any(os.path.samestat(os.fstat(each), os.stat(os.devnull)) for each in (1, 2))
assert os.write(1, bytes(1 << 20)) == 1 << 20
"""
    outcome = supervisor.run(python(code))
    assert (outcome.ok, outcome.wrote) == (True, False)
