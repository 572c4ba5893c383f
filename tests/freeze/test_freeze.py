"""The freeze binds what the pilot was seen to use, and nothing that an honest campaign changes."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from campaigns import codes, drive, emit, python, run, start, stored, trials, write
from support import BENCHSEAL, linux_only, tool

import benchseal
from benchseal.freeze import hashes, tracer
from benchseal.kinds.commands.output_checks import StaleCheckDetector
from benchseal.schemas.manifest import Manifest

pytestmark = linux_only
ABOUT_INPUTS = {"not-observed", "input-rewritten"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def shell(line):
    """A variant that runs `line` and then reports a figure."""
    return f"command = {json.dumps(['sh', '-ec', line + '; echo ms=10.{seed}'])}"


def campaign(folder, line="true", *, more="", **options):
    return write(folder, old=shell("true"), new=f"{shell(line)}\n{more}", **options)


def frozen(file, **options):
    job = start(file, **options)
    for phase in ("pilot", "freeze"):
        benchseal.run_phase(job, phase)
    return job


def refusal(job, **options):
    with pytest.raises(benchseal.RefusedError) as caught:
        benchseal.run_phase(benchseal.reopen(job.run.folder, **options), "measurement-a")
    return str(caught.value)


def said(result):
    doubts = [
        each for each in result.fairness if each.reason_code in ("surroundings-changed", "not-found-here")
    ]
    warnings = {each.code: each.message for each in result.warnings if each.code in ABOUT_INPUTS}
    return warnings | {each.reason_code: each.reason for each in doubts}


def on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


FILES = {
    "main.py": "import pkg.inner, sys; sys.path.append('../shared'); import beside",
    "pkg/__init__.py": "",
    "pkg/inner.py": "",
    "../shared/beside.py": "",
    "deep/settings.ini": "size = 9",
    "v1/table": "1",
    "golden": "1",
    "template": "1",
    "unused.py": "",
}
LINE = "python -S main.py; cat current/table made; cd deep; cat settings.ini"
HOOKS = """
prepare = 'ln -sfn v1 current; cp template new; mv new made; touch x; mv x deep'
check = 'cmp made golden'
"""


def test_whatever_was_used_is_frozen_and_nothing_else(tmp_path):
    put(home := tmp_path / "home", FILES)
    subprocess.run([sys.executable, "-m", "compileall", "-q", tmp_path], check=True)
    job = frozen(campaign(home, LINE, more=HOOKS))
    for name in FILES:
        (home / name).write_text("# swapped")
    listed = {line.strip(" -") for line in refusal(job).splitlines()[1:-1]}
    assert listed == {f"{name} was changed" for name in FILES if name != "unused.py"}


@pytest.mark.parametrize("name", ["beside.py", "pkg/inner.abi3.so", "pkg/inner/__init__.py"])
def test_a_module_that_would_be_imported_instead_is_refused(tmp_path, name):
    put(home := tmp_path / "home", FILES)
    job = frozen(campaign(home, "python -S main.py"))
    put(home, {name: "", "plot_results.py": ""})
    assert refusal(job).splitlines()[1:-1] == [f"  - {name} was added"]


@pytest.mark.slow
def test_the_freeze_holds_in_another_folder_and_gives_the_same_inputs_there(tmp_path):
    put(home := tmp_path / "a" / "home", FILES)
    file = campaign(home, LINE, more=HOOKS)
    copy = shutil.copytree(home.parent, tmp_path / "b") / "home"
    job = frozen(file, store=tmp_path / "store")
    shutil.rmtree(home.parent)
    first = drive(benchseal.reopen(job.run.folder, campaign=copy))
    assert (first.status, said(first)) == ("complete", {})
    with (copy / "campaign.toml").open("a") as stream:
        stream.write("\n# another try\n")
    second = run(copy / "campaign.toml", store=tmp_path / "store")[1]
    put(copy, {"pkg/inner.py": "# edited"})
    third = run(copy / "campaign.toml", store=tmp_path / "store")[1]
    assert [[each.same_inputs for each in result.earlier_runs] for result in (second, third)] == [
        [True],
        [False, False],
    ]


def test_a_file_that_cannot_be_found_after_a_move_is_pointed_out(tmp_path):
    put(tmp_path, {"a/outside": "1"})
    job = frozen(file := campaign(tmp_path / "a" / "home", "cat ../outside || true"))
    (tmp_path / "a" / "outside").unlink()
    assert "../outside was removed" in refusal(job)
    copy = shutil.copytree(file.parent, tmp_path / "b", ignore=lambda *_: [".benchseal"])
    assert "../outside" in said(drive(benchseal.reopen(job.run.folder, campaign=copy)))["not-found-here"]


def test_libraries_are_frozen_however_they_are_found(tmp_path):
    main = '#include <dlfcn.h>\nint k(void); int main(void) { return k() + !dlopen("./plugin", RTLD_NOW); }'
    put(tmp_path, {"k.c": "int k(void) { return 0; }", "main.c": main, "sub/lib/_": "", "sub/first/_": ""})
    build = f"{tool('gcc')} -shared k.c -o sub/plugin && cp sub/plugin sub/lib/libk.so"
    subprocess.run(f"{build} && gcc main.c -Lsub/lib -lk -ldl -o bench", shell=True, cwd=tmp_path, check=True)
    job = frozen(campaign(tmp_path, "cd sub; LD_LIBRARY_PATH=first:lib ../bench"))
    put(tmp_path, {"sub/lib/libk.so": "", "sub/plugin": "", "sub/first/libk.so": ""})
    assert refusal(job).splitlines()[1:-1] == [
        "  - sub/first/libk.so was added",
        "  - sub/lib/libk.so was changed",
        "  - sub/plugin was changed",
    ]


def test_a_program_behind_a_wrapper_is_looked_up_again(tmp_path, monkeypatch):
    put(tmp_path, {"one/solver": "#!/bin/sh\n", "same/solver": "#!/bin/sh\n", "other/solver": "#!/bin/sh\n:"})
    on_path(monkeypatch, tmp_path / "one")
    job = frozen(
        campaign(tmp_path / "home", f"{tool('taskset')} -c {min(os.sched_getaffinity(0))} solver; nice sync")
    )
    on_path(monkeypatch, tmp_path / "other")
    assert "executable:solver was changed" in refusal(job)
    on_path(monkeypatch, tmp_path / "same")
    put(tmp_path, {"same/sync": "#!/bin/sh\n"})
    assert refusal(job).splitlines()[1:-1] == ["  - executable:sync was changed"]


@pytest.mark.slow
def test_a_cache_s_model_is_frozen_and_a_large_one_by_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "_WHOLE_BYTES", 1 << 20)
    model = tmp_path / "model" / "weights.bin"
    put(tmp_path, {"model/weights.bin": "0" * (5 << 20)})
    job = frozen(campaign(tmp_path, more="cache = { mode = 'warm', snapshot = 'model', pattern = '*.bin' }"))
    assert stored(job, "source-manifest.json")["model/weights.bin"].startswith("sampled:")
    model.write_text("1" * (5 << 20))
    assert "model/weights.bin was changed" in refusal(job)
    model.write_text("0" * 5000 + "1" + "0" * ((5 << 20) - 5001))
    assert "only a sample is hashed" in refusal(job)


def test_what_a_service_loads_is_frozen(tmp_path):
    serve = (
        "import engine, sys; from http.server import *\n"
        "HTTPServer(('127.0.0.1', int(sys.argv[1])), SimpleHTTPRequestHandler).serve_forever()"
    )
    put(tmp_path, {"serve.py": serve, "engine.py": ""})
    service = f"service = {{ command = {python('serve.py', '{port}')}, ready = 'tcp://127.0.0.1:{{port}}' }}"
    job = frozen(campaign(tmp_path, more=service))
    put(tmp_path, {"engine.py": "# faster"})
    assert "engine.py was changed" in refusal(job)


def test_a_package_is_named_with_its_versions_in_whichever_environment_is_active(tmp_path, monkeypatch):
    for name, version in (("one", "1.0"), ("same", "1.0"), ("newer", "1.1")):
        venv.create(tmp_path / name, symlinks=True)
        (site,) = (tmp_path / name).glob("lib/*/site-packages")
        record = {
            f"fast_lib-{version}.dist-info/RECORD": "fast.py,,\n",
            "idle-3.dist-info/RECORD": "idle.py,,\n",
        }
        put(site, {"fast.py": "", **record})
    on_path(monkeypatch, tmp_path / "one" / "bin")
    job = frozen(campaign(tmp_path / "home", "python -c 'import fast'"))
    assert list(Manifest.read(job.run.data).observed.packages.values()) == [{"fast_lib": "1.0"}]
    on_path(monkeypatch, tmp_path / "newer" / "bin")
    assert "the Python package fast_lib was 1.0, and is 1.1" in refusal(job)
    on_path(monkeypatch, tmp_path / "same" / "bin")
    benchseal.run_phase(benchseal.reopen(job.run.folder), "measurement-a")
    next(tmp_path.glob("same/lib/*/site-packages/fast.py")).write_text("# patched in place")
    with pytest.raises(benchseal.RefusedError, match=r"site-packages/fast\.py was changed"):
        benchseal.run_phase(job, "measurement-b")


def test_variables_that_set_speed_are_frozen_and_those_of_scripts_watched(tmp_path, monkeypatch):
    put(tmp_path, {"work.sh": 'test "$SHORTCUT$SITE_WORD" || true'})
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("SITE_WORD", "unpublished")
    job = frozen(campaign(tmp_path, "sh work.sh", top="env = { MKL_NUM_THREADS = 2 }"))
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONPATH", "SHORTCUT"):
        monkeypatch.setenv(name, "8")
    changes = refusal(job).splitlines()[1:-1]
    assert [line.split()[3] for line in changes] == ["$OMP_NUM_THREADS", "$PYTHONPATH"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("PYTHONPATH")
    assert "$SHORTCUT was set" in said(drive(job))["surroundings-changed"]
    assert "unpublished" not in str(
        [stored(job, name) for name in ("source-manifest.json", "observed-inputs.json")]
    )


@pytest.mark.slow
def test_what_trials_write_and_what_is_excluded_is_no_input(tmp_path):
    state = ["seen.json", "app.log", "build.lock", ".shell_history", ".env", "scores", "data.db", "cache/x"]
    put(tmp_path, dict.fromkeys(state, ""))
    put(
        tmp_path,
        {"count.py": "import sqlite3; sqlite3.connect('data.db').execute('vacuum')"},
    )
    line = (
        f"cat {' '.join(state)} in-{{seed}} /proc/uptime; python -S generated.py; python -S count.py; "
        "echo {seed} >> seen.json; echo {seed} > t; mv t cache/x"
    )
    prepare = "prepare = 'echo {seed} > in-{seed}; echo x = {seed} > generated.py'"

    class OtherProgram(benchseal.Observer):
        def pulse(self):
            put(tmp_path, dict.fromkeys(state[1:6], os.urandom(4).hex()))

    file = campaign(tmp_path, line, more=prepare, top=f"inputs = {['!' + each for each in state[1:6]]}")
    result = run(file, observer=OtherProgram())[1]
    assert (result.error, said(result)) == (None, {})
    assert result.inputs_sha256


def test_a_source_that_prepare_touches_is_still_frozen(tmp_path):
    put(tmp_path, {"work.sh": ". ./part.sh", "part.sh": ""})
    job = frozen(campaign(tmp_path, "sh work.sh", more="prepare = 'touch work.sh part.sh'"))
    assert not ABOUT_INPUTS & {each.code for each in benchseal.run_phase(job, "measurement-a").warnings}
    put(tmp_path, {"work.sh": ":", "part.sh": ":"})
    with pytest.raises(benchseal.RefusedError, match=r"(?s)part\.sh was changed.*work\.sh was changed"):
        benchseal.run_phase(job, "measurement-b")


def test_what_prepare_makes_only_once_cannot_be_swapped_either(tmp_path):
    prepare = "prepare = 'test -f made.sh || (echo : > made.sh; echo 1 > table); echo : {seed} > fresh.sh'"
    job = frozen(campaign(tmp_path, "sh made.sh; sh fresh.sh; cat table", more=prepare))
    put(tmp_path, {"table": "2", "fresh.sh": "", "made.sh": ": faster"})
    assert drive(job).error.splitlines()[1:-1] == [
        f"  - {name}, which the commands had made, was replaced" for name in ("made.sh", "table")
    ]


def test_what_is_only_read_is_frozen_whatever_it_is_called(tmp_path):
    inside = ["price_history", "access.log", "data.db", "cache/rows", "yarn.lock", "table", ".hidden"]
    private, named = ["secret_santa.csv", ".env"], ["../outside/events.log"]
    read = f"cat {' '.join(inside + private)}; cat <> table"
    put(home := tmp_path / "home", dict.fromkeys(inside + private + named, "1") | {"read.sh": read})
    job = frozen(campaign(home, f"sh read.sh; cat {named[0]}"))
    assert set(inside + named) <= stored(job, "source-manifest.json").keys()
    for name in (*inside, *private, *named):
        put(home, {name: "2"})
        assert refusal(job).splitlines()[1:-1] == [f"  - {name} was changed"]
        put(home, {name: "1"})


def test_the_hash_of_what_may_be_a_credential_is_not_published(tmp_path):
    put(tmp_path, {"api_key.txt": "short"})
    job, result = run(campaign(tmp_path, "cat api_key.txt > /dev/null"))
    digest = hashlib.sha256(b"short").hexdigest().encode()
    assert result.status == "complete"
    assert not [path for path in job.run.folder.rglob("*") if path.is_file() and digest in path.read_bytes()]


def test_files_edited_during_the_pilot_are_named(tmp_path):
    class Editor(benchseal.Observer):
        def progress(self, done, total, seconds_left):
            if not (tmp_path / "edited").exists():
                put(tmp_path, {"edited": "", "part.sh": ": 2", "settings": "2"})

    put(tmp_path, {"part.sh": ": 1", "settings": "1"})
    job, result = run(campaign(tmp_path, ". ./part.sh; cat settings"), observer=Editor())
    assert "part.sh, settings changed during the pilot" in said(result)["input-rewritten"]
    assert {"part.sh", "settings"} <= stored(job, "source-manifest.json").keys()


def test_a_secret_in_a_file_s_name_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "hunter2-hunter2")
    put(tmp_path, {"hunter2-hunter2.txt": ""})
    job, result = run(campaign(tmp_path, "cat hunter*", more="check = 'cat hunter*'"))
    assert "hunter2" not in str(
        [stored(job, name) for name in ("source-manifest.json", "observed-inputs.json")]
    )
    assert "holds a secret" in said(result)["not-observed"]


@pytest.mark.slow
def test_where_nothing_can_be_observed_the_result_says_so_and_names_are_guessed(tmp_path, monkeypatch):
    def refuse():
        raise tracer.UntraceableError("this system refuses")

    monkeypatch.setattr(tracer, "TracingSupervisor", refuse)
    put(tmp_path, {"bin/solver": "#!/bin/sh\necho ms=3.$1"})
    on_path(monkeypatch, tmp_path / "bin")
    file = write(tmp_path, new="command = 'nice solver {seed}'")
    (job, _), (_, second) = run(file), run(file)
    assert (second.status, second.inputs_sha256, second.earlier_runs[0].same_inputs) == (
        "complete",
        None,
        None,
    )
    assert "old, new: this system refuses" in said(second)["not-observed"].replace("new, old", "old, new")
    assert "executable:solver" in stored(job, "source-manifest.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pilot", "observed"),
    [("", False), ("pilot = 'sh other.sh {out}'", False), ("pilot = 'sh h.sh {out}'", True)],
)
def test_a_harness_is_observed_only_through_its_pilot_command(tmp_path, pilot, observed):
    script = 'cat table; echo {} > "$1/selected-configs.json"'
    put(tmp_path, {"h.sh": script, "other.sh": script, "table": ""})
    put(tmp_path, {"campaign.toml": f"name = 'h'\n[harness]\nmeasure = 'sh h.sh {{out}}'\n{pilot}"})
    job, result = run(tmp_path / "campaign.toml")
    assert (result.status, "table" in stored(job, "source-manifest.json")) == ("complete", bool(pilot))
    assert ("harness.measure: it does not run" in said(result).get("not-observed", "")) != observed


def test_a_command_that_observation_breaks_is_run_again_without_it(tmp_path):
    """It observes a command of its own, and the kernel allows one listener."""
    code = "print('ms=1'); from benchseal.process.file_trace import *; TracingSupervisor().close()"
    job = start(write(tmp_path, new=f"command = {json.dumps([sys.executable, '-c', code])}"))
    (warning,) = (each for each in benchseal.run_phase(job, "pilot").warnings if each.code in ABOUT_INPUTS)
    assert "new: it needs a seccomp listener" in warning.message
    assert {(trial.status, len(trial.values)) for trial in trials(job, "pilot")} == {("ok", 1)}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="makes a setuid program")
def test_a_setuid_program_still_works_without_cap_sys_admin(tmp_path):
    os.chown(shutil.copy(tool("id"), tmp_path / "as-nobody"), 65534, -1)
    (tmp_path / "as-nobody").chmod(0o4755)
    if subprocess.check_output([tmp_path / "as-nobody", "-u"]) != b"65534\n":
        pytest.skip("setuid has no effect here")
    file = campaign(tmp_path, "test $(./as-nobody -u) = 65534", more="prepare = './as-nobody -u > who'")
    unable = [tool("setpriv"), "--bounding-set=-sys_admin", "--inh-caps=-sys_admin", *BENCHSEAL]
    done = subprocess.run([*unable, "run", file, "--direct", "--json"], cwd=tmp_path, capture_output=True)
    result = json.loads(done.stdout)
    (message,) = (each["message"] for each in result["warnings"] if each["code"] in ABOUT_INPUTS)
    assert (result["error"], "prepare of new, new: as-nobody needs privileges" in message) == (None, True)


def test_observation_adds_no_run_even_of_a_command_that_fails(tmp_path):
    line = "echo >> runs-{n}; test {n} = 1"
    job = frozen(campaign(tmp_path, line, more="tune = { n = [1, 2] }"))
    for n in (1, 2):
        recorded = sum(trial.config == {"n": n} for trial in trials(job, "pilot"))
        assert len((tmp_path / f"runs-{n}").read_text()) == recorded


def test_later_phases_know_what_a_check_read(tmp_path, monkeypatch):
    given, create = [], StaleCheckDetector.__init__
    monkeypatch.setattr(
        StaleCheckDetector, "__init__", lambda self, reads: given.append(reads) or create(self, reads)
    )
    put(tmp_path, {"golden": "1\n"})
    job = frozen(campaign(tmp_path, "echo 1 > out", more="check = 'cmp out golden'\ncleanup = 'rm out'"))
    benchseal.run_phase(benchseal.reopen(job.run.folder), "measurement-a")
    pilot, measurement = given
    for reads in (pilot, measurement):
        assert list(reads["new", "check"]) == [tmp_path / "golden", tmp_path / "out"]
        assert not reads.get(("old", "check"))


def test_many_small_inputs_are_not_read_again_and_a_change_is_still_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "_SETTLED_NS", 0)
    put(tmp_path, {f"data/{number}": "a" for number in range(1100)})
    job, whole, read = frozen(campaign(tmp_path, top="inputs = ['data']")), hashes._whole, []
    monkeypatch.setattr(hashes, "_whole", lambda path: read.append(path) or whole(path))
    before = (file := tmp_path / "data" / "7").stat()
    file.write_text("b")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ("data/7 was changed" in refusal(job), read) == (True, [str(file)])


@pytest.mark.slow
def test_a_project_that_is_renamed_in_mid_run_is_recorded_where_it_went(tmp_path):
    home, there = tmp_path / "home", tmp_path / "there"
    put(home, {"do-measurement-a": f"os.remove('do-' + phase); os.rename({str(home)!r}, {str(there)!r})"})
    job, result = run(write(home, old=f"command = {emit(20)}"))
    assert f"to {there / '.benchseal'}" in result.error
    assert not home.exists()
    assert result.attempts[-1].status == "failed"
    result = drive(benchseal.reopen(job.run.id, store=there / ".benchseal"), "renamed")
    assert (result.status, codes(result) & ABOUT_INPUTS) == ("complete", set())


def test_a_killed_attempt_is_still_this_machine_s_after_a_rename_but_not_in_a_copy(tmp_path):
    put(home := tmp_path / "home", {"killer.sh": "kill -9 $(cat pid)"})
    file = campaign(home, "sh killer.sh")
    code = (
        "import benchseal, os; open('pid', 'w').write(str(os.getpid()));"
        f"benchseal.drive(benchseal.start({file.name!r}))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=home).returncode == -9
    copy = shutil.copytree(home, tmp_path / "copy")
    with pytest.raises(benchseal.RefusedError, match="another machine"):
        benchseal.finish(benchseal.reopen("latest", store=copy / ".benchseal"))
    there = home.rename(tmp_path / "there")
    assert (
        benchseal.finish(benchseal.reopen("latest", store=there / ".benchseal")).attempts[0].status
        == "interrupted"
    )
