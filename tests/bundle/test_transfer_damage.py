"""Bundles as people pass them round."""

import io
import json
import shutil
import subprocess
import tarfile
import unicodedata
import zipfile
from pathlib import Path
from urllib.parse import unquote

import campaigns
import pytest
from support import call, call_json, posix_only, tool

import benchseal
from benchseal.bundle import archive, seal, unpacking
from benchseal.bundle.opening import open_run
from benchseal.errors import InputError, OperationError

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00"
EVIDENCE = "import sys; open(sys.argv[1] + '/caf\\xe9.csv', 'wb').write(b'a,b\\r\\n1,2\\r\\n')"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs of one store. Each has a file with an accent in its name and CRLF in it."""
    evidence = f"[[evidence]]\nname = 'odd'\ncommand = {campaigns.python('-c', EVIDENCE, '{out}')}"
    file = campaigns.write(tmp_path_factory.mktemp("project"), tables=evidence)
    return [campaigns.run(file)[0].run for _ in range(2)]


@pytest.fixture
def run(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    return runs[0]


def files(folder, prefix=""):
    return {prefix + name: path.read_bytes() for name, path in seal.entries(folder).items()}


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as written:
        for name, content in members.items():
            written.writestr(name, content)
    return data.getvalue()


def tarred(members, mode="w:gz"):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as written:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            written.addfile(member, io.BytesIO(content))
    return data.getvalue()


def saved(content, name="bundle"):
    Path(name).write_bytes(content)
    return name


def doubles(members, under=""):
    """What macOS adds for every file and folder."""
    paths = {path for name in members for path in (Path(name), *Path(name).parents) if path.name}
    return {under + path.with_name(f"._{path.name}").as_posix(): APPLE_DOUBLE for path in paths}


def own(run):
    return files(run.folder, f"{run.id}/")


def store_of(run, others):
    members = files(run.store.root)
    return {name: data for name, data in members.items() if not any(each.id in name for each in others)}


def unflagged(run):
    """UTF-8 names in a zip that does not say so."""
    names = {name.replace("é", "QQ"): data for name, data in own(run).items()}
    return zipped(names).replace(b"cafQQ", "café".encode())


WAYS = {
    "Finder's zip": lambda run, _: zipped(
        own(run) | doubles(own(run), "__MACOSX/") | {f"{run.id}/.DS_Store": b""}
    ),
    "Finder's zip of the contents": lambda run, _: zipped(
        files(run.folder) | doubles(files(run.folder), "__MACOSX/")
    ),
    "a README beside it": lambda run, _: zipped(own(run) | {"README.md": b"Look"}),
    "a macOS tar": lambda run, _: tarred(doubles(own(run)) | own(run)),
    "a tar of the dot": lambda run, _: tarred(files(run.folder, "./") | {"./._.": APPLE_DOUBLE}, "w:xz"),
    "accents apart": lambda run, _: tarred(
        {unicodedata.normalize("NFD", n): d for n, d in own(run).items()}, "w"
    ),
    "unflagged UTF-8": lambda run, _: unflagged(run),
    "NAME/ID": lambda run, _: zipped(files(run.folder, f"{run.key}/")),
    "an export in a zip": lambda run, _: zipped(
        {"run.tar.gz": tarred(own(run)), "__MACOSX/._run.tar.gz": b""}
    ),
    "a store": lambda run, others: zipped(store_of(run, others)),
    "backslashes": lambda run, _: zipped(
        {n.replace("/", "\\"): d for n, d in own(run).items()} | {f"{run.id}\\data\\": b""}
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_intact_run_verifies_however_it_was_packed(run, runs, way):
    found = benchseal.verify(saved(WAYS[way](run, runs[1:])))
    assert (found.problems, found.seal_sha256) == ([], benchseal.verify(run.folder).seal_sha256)


@pytest.mark.parametrize("way", ["Finder's zip", "a macOS tar", "backslashes", "an export in a zip"])
@pytest.mark.parametrize(
    ("name", "problem"),
    [("data/report.html", "was changed"), ("data/._new", "was added"), ("extra", "was added")],
)
def test_no_way_of_packing_hides_a_change(run, tmp_path, way, name, problem):
    copy = shutil.copytree(run.folder, tmp_path / run.key)
    (copy / name).write_text("better news")
    with open_run(copy) as opened:
        assert f"{name} {problem}" in benchseal.verify(saved(WAYS[way](opened.run, []))).problems


def test_what_lies_beside_a_run_is_named_as_unchecked(run):
    shown = call("verify", saved(zipped(own(run) | {"report.html": b"better news"}))).stdout
    assert "1 file outside this run, which nothing vouches for: report.html" in shown


def test_one_of_several_runs_must_be_named(run, runs):
    name = saved(zipped(files(run.store.root, "runs/")), "all.zip")
    advice = call("verify", name, expect=2).stderr
    assert "holds 2 runs" in advice
    for each in runs:
        assert f"all.zip/runs/{each.key}" in advice
        for wanted in (f"runs/{each.key}", each.id[:-2]):
            assert benchseal.verify(f"{name}/{wanted}").run_id == each.id
    saved(zipped({name: Path(name).read_bytes()}), "wrapped.zip")
    saved(zipped({f"tiny-{each.id}.tgz": tarred(own(each)) for each in runs}), "exports.zip")
    for outer in (name, "wrapped.zip", "exports.zip"):
        assert benchseal.verify(f"{outer}/latest").run_id == runs[1].id
    with pytest.raises(InputError, match="holds no run 1999"):
        benchseal.verify(f"{name}/1999")
    with pytest.raises(InputError, match="holds 2 runs"):
        benchseal.verify(run.store.root)


def test_a_folder_that_holds_a_run_and_a_desktops_litter_verifies(run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "download" / run.key)
    for name in ("data/.DS_Store", "data/pilot/._samples.jsonl", "data/._pilot", "Thumbs.db"):
        (copy / name).write_bytes(APPLE_DOUBLE)
    found = benchseal.verify("download")
    assert (found.problems, "Passed over 4 files" in found.notes[0]) == ([], True)
    assert call("report", "download").stdout.strip() == str(copy / "data" / "report.html")


def test_show_report_and_export_take_an_archive(run):
    name = saved(WAYS["an export in a zip"](run, []), "artifact.zip")
    shown = call_json("show", name)
    assert shown | {"path": run.location} == call_json("show", run.folder)
    assert Path(call("report", name).stdout.strip()).read_bytes() == (run.data / "report.html").read_bytes()
    call("report", name, "-o", "page.html")
    link = next(
        each for each in Path("page.html").read_text("utf-8").split('"') if each.endswith("/result.json")
    )
    assert Path(unquote(link)).read_bytes() == (run.data / "result.json").read_bytes()
    assert call("export", name).stdout.strip() == (again := f"tiny-{run.id}.tar.gz")
    assert benchseal.verify(again).ok
    assert "is being read" in call("export", name, "-o", name, expect=2).stderr


def test_show_warns_of_an_altered_archive_and_trusts_no_older_copy(run):
    call("show", saved(zipped(own(run))))
    result = json.loads((run.data / "result.json").read_bytes()) | {"summary": "better news"}
    done = call(
        "show", saved(zipped(own(run) | {f"{run.id}/data/result.json": json.dumps(result)})), "--json"
    )
    assert ("better news" in done.stdout, "data/result.json was changed" in done.stderr) == (True, True)


def test_a_run_that_was_killed_is_called_unsealed(run, tmp_path):
    killed = campaigns.start(campaigns.write(tmp_path)).run
    name = saved(zipped(files(killed.store.root)))
    assert "the run is not sealed" in benchseal.verify(name).problems[0]
    assert call_json("show", name)["status"] == "incomplete"


@pytest.mark.parametrize(("commit", "checkout"), [("false", "true"), ("input", "false")])
def test_a_checkout_with_converted_line_endings_gives_that_one_cause(run, tmp_path, commit, checkout):
    def git(autocrlf, *arguments):
        settings = ("-c", f"core.autocrlf={autocrlf}", "-c", "user.name=t", "-c", "user.email=t@example.com")
        subprocess.run([tool("git"), *settings, *arguments], check=True, capture_output=True)

    shutil.copytree(run.folder, "origin")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add a run"]):
        git(commit, "-C", "origin", *arguments)
    git(checkout, "clone", "origin", "clone")
    before = files(tmp_path / "clone")
    for reference in ("clone", saved(zipped(files(tmp_path / "clone", "clone-main/")))):
        found = benchseal.verify(reference)
        assert (found.ok, len(found.problems), found.checks["verdicts"]) == (False, 1, "passed")
        assert "line endings" in found.problems[0]
    call("export", "clone", "-o", "mended.zip")
    assert benchseal.verify("mended.zip").problems == []
    assert files(tmp_path / "clone") == before
    (tmp_path / "clone" / "data" / "report.html").write_bytes(b"better news\r\n")
    assert benchseal.verify("clone").problems[1:] == ["data/report.html was changed"]


@pytest.fixture
def written(monkeypatch):
    """The size of each member that was unpacked."""
    sizes, write = [], unpacking._write
    monkeypatch.setattr(
        unpacking, "_write", lambda member, path: sizes.append(member.size) or write(member, path)
    )
    return sizes


@pytest.mark.parametrize(
    ("name", "words"),
    [("data/zeros", "data/zeros was added"), ("data/report.html", "largest file is data/report.html")],
)
def test_a_large_member_that_was_never_sealed_is_never_written(run, written, name, words):
    found = benchseal.verify(saved(zipped(own(run) | {f"{run.id}/{name}": bytes(20 << 20)})))
    assert (found.ok, words in found.problems[0]) == (False, True)
    assert 0 < sum(written) < 1 << 20


@pytest.mark.parametrize("pack", [zipped, tarred, lambda members: zipped({"run.tar": tarred(members, "w")})])
def test_an_archive_beyond_the_limit_is_refused_whatever_its_manifest_says(run, written, monkeypatch, pack):
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    members = own(run) | {f"{run.id}/data/report.html": bytes(12 << 20)}
    members[f"{run.id}/bag-info.txt"] = b"Payload-Oxum: 99999999999.1\n"
    with pytest.raises(OperationError, match=r"the limit for one of .* unpack it yourself"):
        benchseal.verify(saved(pack(members)))
    assert sum(written) < 1 << 20


def test_a_header_that_claims_a_gigabyte_is_not_read(run):
    header = tarfile.TarInfo("x")
    header.type, header.size = tarfile.XHDTYPE, 1 << 30
    assert "a header claims" in benchseal.verify(saved(header.tobuf() + bytes(1024))).problems[0]


def test_a_member_given_twice_is_refused(run):
    twice = own(run) | {f"{run.id}\\data\\result.json": b"{}"}
    assert benchseal.verify(saved(zipped(twice))).problems == ["the archive holds data/result.json twice"]


def test_an_archive_of_something_else_is_bad_input(run):
    assert "holds no run" in call("verify", saved(zipped({"README.md": b""})), expect=2).stderr


@posix_only
def test_a_link_beside_the_run_does_no_harm(run):
    with tarfile.open("run.tar", "w") as tar:
        tar.add(run.folder, run.id)
        link = tarfile.TarInfo("latest")
        link.type, link.linkname = tarfile.SYMTYPE, run.id
        tar.addfile(link)
    assert benchseal.verify("run.tar").problems == []


@pytest.mark.parametrize("summarised", [True, False])
def test_a_later_releases_run_asks_for_an_upgrade_whatever_its_other_files_hold(run, tmp_path, summarised):
    store = shutil.copytree(run.store.root, tmp_path / ".benchseal")
    folder = store / run.key
    schema = json.loads((folder / "data" / "run.json").read_bytes())["schema"] + 1
    for path in seal.entries(folder).values():
        path.write_text(json.dumps({"schema": schema} if path.name == "run.json" else "another shape"))
    (folder / seal.MANIFEST).rename(folder / "manifest-sha512.txt")
    if summarised:
        commands = [(each, run.id) for each in ("show", "report")] + [("export", folder), ("verify", folder)]
        commands += [(each, saved(zipped(files(folder, "run/")))) for each in ("verify", "export")]
    else:
        shutil.rmtree(store / "tiny" / ".summaries")
        commands = []
    for command in [*commands, ("list",), ("history", "tiny")]:
        assert "Upgrade benchseal" in call(*command, expect=2).stderr
