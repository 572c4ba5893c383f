import os
import shutil
import subprocess
import sys

import pytest
from support import alive, linux_only, tool

from benchseal.process import Command
from benchseal.process.file_trace import FileTrace, TracingSupervisor, needs_privileges

pytestmark = linux_only


@pytest.fixture(scope="module")
def supervisor():
    with TracingSupervisor() as started:
        yield started


@pytest.fixture
def observe(supervisor, tmp_path):
    def run(*argv):
        outcome = supervisor.run(Command(argv, cwd=tmp_path, stderr=tmp_path / "stderr", timeout=60))
        assert outcome.ok, (tmp_path / "stderr").read_text()
        return FileTrace.of(outcome)

    return run


def names(paths, folder):
    return {os.path.relpath(path, folder) for path in paths if path.startswith(f"{folder}/")}


def compiled(folder, source, *flags):
    (folder / "program.c").write_text(source)
    subprocess.run([tool("cc"), "program.c", "-o", "program", *flags], cwd=folder, check=True)


def test_follows_cd_links_and_descendants(observe, tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/er")
    for name in ("deep/a", "deep/er/b", "old", "ünï\udcffcode"):
        (tmp_path / name).touch()
    seen = observe(
        "sh", "-c", "cat link/../a link/b ü*; (cd deep; cat a > t; mv t c; ln ../old d; ln -s a e) & wait"
    )
    assert names(seen.read, tmp_path) == {"deep/a", "link/b", "old", "ünï\udcffcode"}
    assert names(seen.written, tmp_path) == {"deep/t", "deep/c", "deep/d", "deep/e"}
    assert {"sh", "cat", "mv", "ln"} <= set(map(os.path.basename, seen.ran))
    assert not seen.gap
    assert not names(observe("true").read, tmp_path)


def test_sees_threads_descriptors_and_long_names(observe, tmp_path):
    (tmp_path / "folder").mkdir()
    long = "folder/" + "x" * 255
    code = (
        "import os, threading\n"
        "def work():\n"
        "    os.open('new', os.O_RDWR | os.O_CREAT, dir_fd=os.open('folder', os.O_DIRECTORY))\n"
        f"    os.path.exists('unread'); open({long!r})\n"
        "threading.Thread(target=work).start()"
    )
    (tmp_path / long).touch()
    seen = observe(sys.executable, "-c", code)
    found = [names(each, tmp_path) for each in (seen.read, seen.updatable, seen.listed)]
    assert found == [{long}, {"folder/new"}, {"folder"}]


def test_sees_a_static_program_as_a_script_s_interpreter(observe, tmp_path):
    compiled(tmp_path, '#include <stdio.h>\nint main() { fopen(0, "r"); fopen("data", "r"); }', "-static")
    (tmp_path / "script").write_text(f"#!{tmp_path}/program\n")
    (tmp_path / "script").chmod(0o755)
    seen = observe("./script")
    assert (names(seen.ran, tmp_path), names(seen.read, tmp_path)) == ({"script", "program"}, {"data"})


def test_leak_sanitizer_which_uses_ptrace_still_works(supervisor, observe, tmp_path):
    source = "#include <stdlib.h>\nint main(int n, char **_) { while (n-- > 1) malloc(7); }"
    compiled(tmp_path, source, "-fsanitize=leak")
    observe("./program")
    leaky = Command(["./program", *"abcdef"], cwd=tmp_path, stderr=tmp_path / "report")
    assert not supervisor.run(leaky).ok
    assert "detected memory leaks" in (tmp_path / "report").read_text()


def test_an_observed_command_starts_like_any_other(supervisor, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    look = ["grep", "-E", "SigBlk|Cpus_allowed_list", "/proc/self/status"]
    supervisor.run(Command(look, stdout=tmp_path / "out", cpus=[cpu]))
    assert (tmp_path / "out").read_text().split() == ["SigBlk:", "0" * 16, "Cpus_allowed_list:", str(cpu)]
    assert supervisor.run(Command(["no-such-program-here"])).ended == "unstartable"


@pytest.mark.slow
def test_an_observed_command_times_out_and_leaves_nothing(supervisor, tmp_path):
    busy = Command(["sh", "-c", "sleep 120 & echo $! > pid; while :; do : < pid; done"], cwd=tmp_path)
    outcome = supervisor.run(busy, timeout=2)
    assert (outcome.ended, FileTrace.of(outcome).disturbed) == ("timeout", True)
    assert not alive(int((tmp_path / "pid").read_text()))


def test_a_failure_from_an_interrupted_call_is_put_down_to_observation(supervisor, tmp_path):
    """Unobserved, opening a file is never interrupted."""
    source = """
        #include <fcntl.h>
        #include <signal.h>
        #include <unistd.h>
        void ignore(int _) {}
        int main() {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
            ualarm(100, 100);
            while (!close(open("program.c", 0))) {}
            return 1;
        }"""
    compiled(tmp_path, source)
    outcome = supervisor.run(Command(["./program"], cwd=tmp_path, timeout=60))
    assert (outcome.returncode, FileTrace.of(outcome).disturbed) == (1, True)
    assert not FileTrace.of(supervisor.run(Command(["false"]))).disturbed


def test_a_system_that_refuses_a_listener_says_so(observe, tmp_path):
    """The kernel allows one listener, so an observed process stands for such a system."""
    code = (
        "from benchseal.process.file_trace import *\n"
        "try: TracingSupervisor()\n"
        "except UntraceableError as error: open('why', 'w').write(str(error))"
    )
    assert "listener of its own" in observe(sys.executable, "-c", code).hindrance
    assert "refuses a seccomp listener" in (tmp_path / "why").read_text()


def test_a_command_that_seems_to_need_privileges_is_known_beforehand(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    for name, mode in (("sudo", 0o755), ("raiser", 0o4755)):
        shutil.copy(tool("true"), tmp_path / name)
        (tmp_path / name).chmod(mode)
    (tmp_path / "drop.sh").write_text("sync\necho 3 | sudo tee somewhere\n")
    (tmp_path / "plain.sh").write_text("# needs no sudo\nsync\n")
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    lines = ["sync; sudo true", "sh drop.sh", "./raiser -x", "sh plain.sh", "cat raiser sudo"]
    found = [needs_privileges(Command(["sh", "-c", line], cwd=tmp_path, env=env)) for line in lines]
    assert found == ["sudo", "sudo", "raiser", None, None]
