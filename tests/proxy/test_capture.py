import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest
from standin_proxy import CONTROL, NAME, WORDS, running_proxy
from support import cli, linux_only, tool, wait_until

from benchseal.errors import InputError, OperationError
from benchseal.proxy import SeriesError, capture, capture_again, capture_series, difference

pytestmark = linux_only
PATIENT = {"timeout": 30}  # a busy test machine must not look like a hung proxy


@pytest.fixture
def proxy(tmp_path):
    with running_proxy(tmp_path) as running:
        yield running


def changed_words(before, after):
    assert len(before) == len(after)
    names = {CONTROL + offset: name for name, offset in WORDS.items()}
    return {names.get(at, at) for at in range(0, len(before), 4) if before[at : at + 4] != after[at : at + 4]}


def assert_refused(proxy, words):
    proxy.tell(frozen=True)
    before = proxy.memory()
    with pytest.raises(OperationError, match=words):
        capture(proxy.pid)
    assert proxy.memory() == before


def test_a_plain_call_prints_exactly_the_stats(proxy):
    proxy.work(rounds=3, tokens=12)
    proxy.tell(extra={"future": {"key": [1, None, "é"]}})
    printed = json.loads(cli("proxy-stats", "--pid", proxy.pid, "--timeout", 30).stdout)
    assert printed == json.loads(proxy.stats_file.read_bytes())
    assert (printed["counters"], printed["future"]) == ({"tokens": 12}, {"key": [1, None, "é"]})


def test_only_the_request_word_is_written(proxy):
    before = proxy.memory()
    capture(proxy.pid, **PATIENT)
    assert changed_words(before, proxy.memory()) - {"heartbeat"} == {"request", "served"}
    proxy.tell(frozen=True)  # now the proxy writes nothing, so every change is benchseal's
    before = proxy.memory()
    with pytest.raises(OperationError, match=r"did not acknowledge.*heartbeat"):
        capture(proxy.pid, timeout=0.05)
    assert changed_words(before, proxy.memory()) == {"request"}
    assert proxy.words["request"] == 2


@pytest.mark.parametrize(
    ("word", "value", "words"),
    [
        ("magic", 7, "magic number 0x00000007"),
        ("version", 2, "layout version 2"),
        ("state", 0, "still starting"),
        ("state", 2, "has stopped"),
        ("state", 3, "has failed"),
        ("state", 9, "unknown state"),
        ("stop", 1, "asked to stop"),
        ("pid", 2**31, "names pid 2147483648"),
        ("pid", 0, "during a respawn"),
    ],
)
def test_each_control_word_has_its_own_refusal(proxy, word, value, words):
    proxy.words[word] = value
    assert_refused(proxy, words)


@pytest.mark.parametrize("name", ["libtorch_cpu.so", "libc10.so", "libcuda.so.1", "libcudart-9f.so.12"])
def test_the_engine_is_refused(proxy, tmp_path, name):
    (tmp_path / name).write_bytes(b"library")
    proxy.tell(map_file=str(tmp_path / name))
    assert_refused(proxy, f"maps {name}, so it is the engine")


def test_a_folder_named_like_an_engine_library_is_no_engine(proxy, tmp_path):
    (tmp_path / "libtorch").mkdir()
    (tmp_path / "libtorch" / "libz.so").write_bytes(b"library")
    proxy.tell(map_file=str(tmp_path / "libtorch" / "libz.so"))
    assert capture(proxy.pid, **PATIENT).pid == proxy.pid


def test_two_different_memfds_are_refused(proxy):
    proxy.tell(memfd=f"{NAME}-second")
    assert_refused(proxy, "2 different")


@pytest.mark.parametrize(("name", "words"), [("other", "not a proxy"), (NAME, "0 bytes, too few")])
def test_a_process_without_a_control_page_is_refused(name, words):
    script = f"import os, sys; os.memfd_create({name!r}); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=PIPE, stdout=PIPE) as other:
        other.stdout.readline()
        with pytest.raises(OperationError, match=words):
            capture(other.pid)


def test_a_process_closed_to_this_user_says_so():
    # prctl(PR_SET_DUMPABLE, 0) closes a process's /proc entries to everyone but root.
    closed = "import ctypes, sys; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print(flush=True); sys.stdin.read()"
    caller = (
        "import os, sys; from benchseal.proxy import capture\n"
        "os.geteuid() or os.setuid(65534); capture(int(sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", closed], stdin=PIPE, stdout=PIPE) as other:
        other.stdout.readline()
        done = subprocess.run([sys.executable, "-c", caller, str(other.pid)], capture_output=True)
    assert b"OperationError: There is no permission to inspect" in done.stderr


def test_duplicate_handles_and_descriptors_that_come_and_go_are_fine(proxy):
    proxy.tell(duplicate=True, memfd="unrelated", churn=True)
    open_before = len(os.listdir("/proc/self/fd"))
    for _ in range(15):
        capture(proxy.pid, **PATIENT)
    assert proxy.words["served"] == 15
    assert len(os.listdir("/proc/self/fd")) <= open_before


def test_the_counter_wraps(proxy):
    proxy.words["request"] = 2**32 - 1
    wait_until(lambda: proxy.words["served"] == 2**32 - 1)
    proxy.work(rounds=5)
    assert capture(proxy.pid, **PATIENT).stats["rounds"] == 5
    assert proxy.words["served"] == 0


def test_two_flushers_share_an_answer_that_passes_the_first_ones_number(proxy):
    proxy.words["request"] = start = 2**32 - 2
    wait_until(lambda: proxy.words["served"] == start)
    proxy.tell(frozen=True)
    with ThreadPoolExecutor(2) as pool:
        both = [pool.submit(capture, proxy.pid, **PATIENT) for _ in range(2)]
        wait_until(lambda: proxy.words["request"] == 0)
        proxy.tell(frozen=False, work={"rounds": 4, "counters": {}})
        assert [flusher.result().stats["rounds"] for flusher in both] == [4, 4]


def test_a_request_set_back_by_the_engine_is_not_mistaken_for_an_answer(proxy):
    proxy.tell(look_seconds=0.2)
    proxy.words["served"], proxy.words["request"] = 9, 3
    assert capture(proxy.pid, **PATIENT).pid == proxy.pid
    assert proxy.words["served"] == 4


def test_an_acknowledged_flush_whose_write_failed_is_a_failure(proxy):
    proxy.tell(fail_write=True)
    with pytest.raises(OperationError, match="does not exist"):
        capture(proxy.pid, **PATIENT)
    proxy.tell(fail_write=False)
    capture(proxy.pid, **PATIENT)
    proxy.tell(fail_write=True)
    done = cli("proxy-stats", "--pid", proxy.pid, "--timeout", 30, "--json", expect=3)
    assert done.stdout == ""
    assert "stale" in done.stderr


def test_a_rewrite_with_the_same_bytes_is_fresh(proxy):
    proxy.tell(extra={"uptime_s": 1})
    assert capture(proxy.pid, **PATIENT).stats == capture(proxy.pid, **PATIENT).stats


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"async_proxy_process": {"pid": 0}}', "another proxy's stats"),
        ('{"latency": {"mean_us": NaN}}', "holds NaN"),
        ('{"a": -Infinity}', "holds -Infinity"),
        ('{"a": 1e999}', "holds 1e999"),
        ('{"a": ', "not valid JSON"),
        ("[]", "no async_proxy_process.pid"),
    ],
)
def test_unusable_stats_are_failures(proxy, text, words):
    proxy.tell(text=text)
    with pytest.raises(OperationError, match=words):
        capture(proxy.pid, **PATIENT)


def test_a_named_stats_file_wins_and_is_checked_before_the_request(proxy, tmp_path):
    with pytest.raises(OperationError, match="not a regular file"):
        capture(proxy.pid, stats_file=tmp_path)
    assert proxy.words["request"] == 0


def test_a_relative_stats_file_is_the_proxys_own(tmp_path):
    with running_proxy(tmp_path, stats_name="relative.json") as proxy:
        assert capture(proxy.pid, **PATIENT).pid == proxy.pid


def test_a_proxy_in_a_container_has_its_own_pid_and_files(tmp_path):
    launcher = [tool("unshare"), "--map-root-user", "--pid", "--mount", "--kill-child", "sh", "-c"]
    launcher += [f'mount -t tmpfs none "{tmp_path}" && exec "$@"', "sh"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    with running_proxy(tmp_path, launcher=launcher) as proxy:
        pid = int(Path(f"/proc/{proxy.pid}/task/{proxy.pid}/children").read_bytes())
        assert capture(pid, **PATIENT).stats["async_proxy_process"]["pid"] == 1
        assert not proxy.stats_file.exists()
        with pytest.raises(OperationError, match="names pid 1 "):
            capture(proxy.pid)  # the launcher holds the memfd too


@pytest.mark.parametrize(
    ("reaction", "words"),
    [("exit", "not running"), ({"state": 2}, "has stopped"), ({"pid": 0, "served": 1}, "respawn")],
)
def test_a_proxy_that_ends_during_the_wait_is_noticed(proxy, reaction, words):
    proxy.tell(on_request=reaction)
    with pytest.raises(OperationError, match=words):
        capture(proxy.pid, **PATIENT)


def test_a_suspended_proxy_and_a_dead_one_say_which(proxy):
    proxy.process.send_signal(signal.SIGSTOP)
    os.waitpid(proxy.pid, os.WUNTRACED)
    with pytest.raises(OperationError, match="suspended"):
        capture(proxy.pid, timeout=0.05)
    proxy.kill()
    with pytest.raises(OperationError, match="not running"):
        capture(proxy.pid)


def test_before_and_after_give_differences_and_follow_a_respawn(proxy):
    proxy.work(rounds=2, tokens=10)
    before = capture(proxy.pid, **PATIENT)
    proxy.work(rounds=3, tokens=5, timeouts=1)
    change = difference(before, capture_again(before, **PATIENT))
    assert (change.rounds, change.counters, change.respawned) == (3, {"timeouts": 1, "tokens": 5}, False)
    proxy.respawn()
    after = capture_again(before, **PATIENT)
    assert after.pid == proxy.pid != before.pid
    assert difference(before, after).respawned


def test_a_series_goes_on_through_a_respawn(proxy):
    steps = iter([proxy.work, proxy.respawn, proxy.work, proxy.work])
    series = capture_series(proxy.pid, count=4, interval=0, on_capture=lambda _: next(steps)(), **PATIENT)
    assert [step.rounds for step in series.differences] == [1, None, 1]
    assert series.respawned
    assert series.overall.rounds is None


@pytest.mark.slow
def test_a_series_that_loses_its_proxy_keeps_its_captures_and_takes_no_stranger(proxy, tmp_path_factory):
    with running_proxy(tmp_path_factory.mktemp("stranger")) as stranger:
        with pytest.raises(SeriesError, match=r"after 1 of 3 captures.*no replacement") as caught:
            capture_series(proxy.pid, count=3, interval=0, on_capture=lambda _: proxy.kill())
        assert stranger.words["request"] == 0
    assert len(caught.value.series.captures) == 1


def test_the_command_prints_a_series(proxy):
    proxy.tell(busy=True)
    arguments = ["--pid", proxy.pid, "--count", 3, "--interval", 0.05, "--timeout", 30]
    series = json.loads(cli("proxy-stats", *arguments).stdout)
    assert (len(series["captures"]), len(series["differences"])) == (3, 2)
    assert series["overall"]["counters"]["tokens"] == 4 * series["overall"]["rounds"] > 0


@pytest.mark.parametrize(
    "bad", [{"pid": 0}, {"timeout": 0}, {"timeout": float("nan")}, {"count": 0}, {"interval": -1}]
)
def test_bad_numbers_are_input_errors(proxy, bad):
    with pytest.raises(InputError):
        capture_series(**{"pid": proxy.pid, "count": 2, "interval": 0, **bad})
    assert proxy.words["request"] == 0
