"""Damage to a job's own files gives an answer or a plain error, and never a traceback.

`call` fails on a traceback. The files inside a sealed run are fuzzed in tests/bundle/test_fuzz_kinds.py.
"""

import io
import json
import shutil
import tarfile
from unittest.mock import ANY

import histories
import loops
import pytest
import small_projects
from hypothesis import given
from hypothesis import strategies as st
from json_edits import GONE, ODD, documents, edit, paths
from repositories import commit, put
from support import FIXTURES, call, linux_only

from benchseal.config.loader import load
from benchseal.remote.archive import RECORD
from benchseal.remote.job import create_job, planned_places
from benchseal.remote.packing import make_package
from benchseal.store.lookup import open_store

pytestmark = [pytest.mark.slow, linux_only]


def damage(data, file):
    """Change one value of a JSON file, or now and then cut it short, or put a stray byte in it."""
    content = file.read_bytes()
    if data.draw(st.integers(0, 5)) == 5:
        cut = data.draw(st.integers(0, len(content) - 2))
        file.write_bytes(content[:cut] + data.draw(st.sampled_from([b"", b"\xff" + content[cut:]])))
    else:
        path = data.draw(st.sampled_from(list(paths(documents(file), ()))[1:]))
        edit(file, path, data.draw(st.sampled_from(ODD)))


def fresh_copy(original):
    shutil.rmtree(copy := original.with_name(f"{original.name}-copy"), ignore_errors=True)
    return shutil.copytree(original, copy)


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """A loop with an undecided try and a kept one."""
    referee = loops.start(folder := tmp_path_factory.mktemp("loop"))
    found = [loops.attempt(referee, folder, loops.program(*each))[0] for each in ((485, 500), (500, 300))]
    assert found == ["undecided", "keep"]
    (journal,) = folder.glob(".benchseal/.loops/*/journal.json")
    return folder, journal, journal.read_bytes()


@given(st.data())
def test_a_loops_journal(loop, data):
    folder, journal, whole = loop
    journal.write_bytes(whole)
    put(folder, {"program.sh": loops.program(500, 300)})
    damage(data, journal)
    for command in (["status"], ["try"], ["restore", "--undecided"]):
        call("loop", *command, cwd=folder, expect=ANY)
    assert (folder / "program.sh").read_text() in {loops.program(each, 300) for each in (485, 500)} | {
        loops.program(each) for each in (485, 500)
    }


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A published store with a backfill, the nights that continue it, and one of two steps accepted."""
    store = open_store((folder := tmp_path_factory.mktemp("history")) / ".benchseal")
    histories.backfilled(store, [0.6, 0.8, 0.8, 1], steps=[1, 3])
    histories.nights(store, [None, None, None, 20, 20])
    call("accept", "tiny", "--reason", "safer", "--since", histories.commit(1), cwd=folder)
    put(folder, {"site/mine.txt": "mine"})
    call("publish", "site", cwd=folder)
    return folder


@pytest.mark.parametrize(
    "pattern", [".benchseal/*/.backfills/*.json", ".benchseal/*/.accepted.json", "site/benchseal-site.json"]
)
@given(data=st.data())
def test_a_historys_files(history, pattern, data):
    (file,) = (folder := fresh_copy(history)).glob(pattern)
    damage(data, file)
    for command in (["history", "tiny"], ["accept", "tiny", "--reason", "why"], ["publish", "site"]):
        call(*command, cwd=folder, expect=ANY)
    assert (folder / "site/mine.txt").read_text() == "mine"


@pytest.fixture(scope="module")
def sent_job(tmp_path_factory):
    """A store with a job on two pools, as its sender leaves it before any worker has begun."""
    project = load(small_projects.setups(folder := tmp_path_factory.mktemp("job")))
    store = open_store(folder / ".benchseal")
    store.make_root()
    create_job(
        make_package(project, store.root), planned_places(project, ["a", "b"], None), store, "undecided"
    )
    return folder


@given(st.data())
def test_a_jobs_plan_parts_and_package(sent_job, data):
    folder = fresh_copy(sent_job)
    files = sorted(folder.glob(".benchseal/.sent/*/*.json"))
    assert {each.parent.name for each in files} == {"jobs", "parts", "packages"}
    damage(data, files[data.draw(st.integers(0, len(files) - 1))])
    call("prune", "--keep-last", "1", cwd=folder, expect=ANY)
    call("resume", "latest", "--direct", cwd=folder, expect=ANY)  # reads the job, and starts no server


@given(st.data())
def test_a_packed_archives_record(tmp_path_factory, data):
    (folder := tmp_path_factory.getbasetemp() / "packed").mkdir(exist_ok=True)
    with tarfile.open(FIXTURES / "packages" / "schema-3.tar.gz") as archive:
        members = {each.name: archive.extractfile(each).read() for each in archive}
    (record := folder / RECORD).write_bytes(members[RECORD])
    damage(data, record)
    with tarfile.open(folder / "job.tar.gz", "w:gz") as archive:
        for name, content in (members | {RECORD: record.read_bytes()}).items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert call("run", "job.tar.gz", "--dry-run", cwd=folder, expect=ANY).returncode != 1


SETTINGS = {
    "suite.tool": "go",
    "suite.paths": ["p"],
    "suite.rev": ["main"],
    "suite.k": "A",
    "suite.skip": "B",
    "suite.no_worse_than": 0.1,
    "suite.limits.'p.*'": 0.2,
}
OTHER_KEYS = ["suite", "suite.command", "suite.limits", "suite.limits.p.A", "measure.blocks"]
TOML_VALUES = [
    *(each for each in ODD if each is not None),
    *("(", "{", "{n}", "x" * 300, "-x", [""], ["\0"], ["../x"], ["x" * 300], ["-x"], ["main"] * 3, [[]]),
]


@pytest.fixture(scope="module")
def unchanged_module(tmp_path_factory):
    """A Go module whose files are those of its one commit, so that `suite` builds nothing."""
    benchmark = 'package p\n\nimport "testing"\n\nfunc BenchmarkA(b *testing.B) {}\n'
    files = {"go.mod": "module m\n", "p/a_test.go": benchmark, ".gitignore": "benchseal.toml\n"}
    commit(folder := tmp_path_factory.mktemp("module"), files)
    return folder


def toml_of(settings):
    lines = (f"{key} = {json.dumps(each).replace('NaN', 'nan')}\n" for key, each in settings.items())
    return "".join(lines)


def test_the_suites_settings_are_valid(unchanged_module):
    put(unchanged_module, {"benchseal.toml": toml_of(SETTINGS)})
    call("suite", cwd=unchanged_module)


@given(
    st.sampled_from([SETTINGS, {}]),
    st.sampled_from([*SETTINGS, *OTHER_KEYS]),
    st.sampled_from(TOML_VALUES),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_suites_settings(unchanged_module, others, key, value, encoding):
    settings = {name: each for name, each in (others | {key: value}).items() if each is not GONE}
    (unchanged_module / "benchseal.toml").write_text(toml_of(settings), encoding)
    assert call("suite", cwd=unchanged_module, expect=ANY).returncode in (0, 2)


@pytest.mark.parametrize(
    ("original", "pattern", "path", "value", "command"),
    [
        ("sent_job", ".sent/parts/*.json", (0, "run_id"), "\0", ["prune", "--keep-last", "1"]),
        ("history", "*/.backfills/*.json", (0, "series", 0, "points", 3, "low"), 1e308, ["history", "tiny"]),
    ],
)
def test_damage_that_only_a_long_search_finds(request, original, pattern, path, value, command):
    folder = fresh_copy(request.getfixturevalue(original))
    edit(min(folder.glob(f".benchseal/{pattern}")), path, value)
    assert "damaged" in call(*command, cwd=folder, expect=ANY).stderr
