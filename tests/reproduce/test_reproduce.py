"""A reproduction: what it takes over, what it finds, and what `verify` holds it to."""

import json
import os
import shutil
import sys
import venv

import bundles
import campaigns
import pytest
from bundles import published, reproduce
from repositories import costing, git, medians, put, state
from support import FIXTURES, linux_only, tool

import benchseal
from benchseal.bundle import seal, source_cache
from benchseal.bundle.export import export_run
from benchseal.bundle.opening import open_run
from benchseal.core.relocation import Moves
from benchseal.history.retention import prune
from benchseal.reproduce.prepare import prepare
from benchseal.runner.driver import start_reproduction


def refusal(bundle, **options):
    with pytest.raises(benchseal.InputError) as caught, prepare(bundle, **options) as prepared:
        start_reproduction(prepared)
    assert not os.path.exists(".benchseal")
    assert not list((source_cache.work_folder() / "reproductions").glob("*"))
    return str(caught.value)


def without_sources(bundle, target):
    with open_run(bundle) as opened:
        export_run(opened.run, "archive", target)
    return target


@pytest.fixture(scope="module")
def confirmed(plain, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        bundles.become(monkeypatch, tmp_path_factory.mktemp("confirming"))
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        return reproduce(plain)


def test_it_measures_the_frozen_plan_with_new_seeds_and_tunes_nothing(plain, confirmed):
    (job, result), original = confirmed, bundles.members(plain)
    found, first = result.reproduces, benchseal.verify(plain)
    assert (found.run_id, found.seal_sha256) == (first.run_id, first.seal_sha256)
    assert (found.outcome, result.exit_code(), medians(result)) == ("confirmed", 0, [20, 10])
    assert first.seal_sha256 in (job.run.folder / "bag-info.txt").read_text()
    assert {(each.kind, each.config.get("factor", 2)) for each in campaigns.trials(job, "pilot")} == {
        ("trial", 2)
    }
    ours, theirs = (
        campaigns.stored(job, "frozen-manifest.json"),
        json.loads(original["data/frozen-manifest.json"]),
    )
    assert all(
        ours[key] == theirs[key] for key in ("blocks", "stopping", "claims", "selected_configs_sha256")
    )
    seeds = {json.loads(line)["seed"] for line in original["data/measurement-a/samples.jsonl"].splitlines()}
    assert seeds.isdisjoint(each.seed for each in campaigns.trials(job, "measurement-a"))
    assert list(found.moved.values()) == [str(job.project.root)]
    assert ("environment.OMP_NUM_THREADS", None, "3") in [
        tuple(dict(each).values()) for each in found.machine
    ]
    page = (job.run.data / "report.html").read_text()
    assert all(each in page for each in ("Beside the original", first.run_id, "OMP_NUM_THREADS"))


def test_another_answer_contradicts_it_and_prune_removes_its_folder(plain):
    (plain.parent / "slower").touch()
    try:
        job, result = reproduce(plain, budget=1800)
    finally:
        (plain.parent / "slower").unlink()
    assert (result.reproduces.outcome, result.exit_code("refuted")) == ("contradicted", 1)
    assert (medians(result), result.budget.total_seconds) == ([20, 40], 1800)
    prune(keep_last=0)
    assert not job.project.root.exists()


@pytest.mark.slow
def test_it_goes_on_in_another_process_after_the_bundle_is_gone(plain, reader):
    with prepare(shutil.copy(plain, reader)) as prepared:
        benchseal.run_phase(start_reproduction(prepared), "pilot")
    (reader / plain.name).unlink()
    assert campaigns.drive(benchseal.reopen("latest")).reproduces.outcome == "confirmed"


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        (
            "result.json",
            '"outcome": "confirmed"',
            '"outcome": "undecided"',
            "reproduces.outcome is 'undecided'",
        ),
        ("original/data/result.json", '"holds"', '"refuted"', "result.json is not what the original sealed"),
        ("original/tagmanifest-sha256.txt", "  bagit", " *bagit", "is not the seal that this run names"),
        ("campaign.json", "sh old.sh", "sh other.sh", "variants.old.command is not the original's"),
        ("selected-configs.json", "2", "3", "the selection is not the original's"),
        (
            "frozen-manifest.json",
            '"comparisons": 1',
            '"comparisons": 2',
            "stopping rule are not the original's",
        ),
        ("run.json", '"reproduces"', '"hidden"', "though this one reproduces none"),
    ],
)
def test_verify_recomputes_it_under_a_new_seal(confirmed, reader, file, old, new, problem):
    job, result = confirmed
    path = shutil.copytree(job.run.folder, reader / "copy") / "data" / file
    path.write_text(path.read_text().replace(old, new))
    seal.seal(reader / "copy", result)
    found = benchseal.verify(reader / "copy")
    assert found.checks["files"] == "passed"
    assert problem in "\n".join(found.problems)


def test_missing_and_different_inputs_are_all_named_before_there_is_a_run(plain, reader):
    bare = without_sources(plain, reader / "bare.tar.gz")
    assert all(f"{name} is missing" in refusal(bare) for name in ("old.sh", "new.sh", "data/cost.txt"))
    put(reader / "clone", {"bench/old.sh": costing(20), "bench/data/cost.txt": "6\n"})
    said = refusal(bare, repo=reader / "clone")
    assert ("old.sh" in said, "new.sh is missing" in said, "data/cost.txt is different" in said) == (
        False,
        True,
        True,
    )


@pytest.mark.slow
def test_a_schema_1_run_is_reproduced_from_a_copy_of_its_project(reader):
    original = FIXTURES / "runs/schema-1/cases"
    assert "emit.sh is missing" in refusal(original)
    (reader / "clone").mkdir()
    shutil.copy(FIXTURES / "unfinished/schema-1/emit.sh", reader / "clone")
    before = state(reader / "clone")
    _, result = reproduce(original, repo=reader / "clone")
    assert (result.schema_version, result.reproduces.run_id) == (3, benchseal.verify(original).run_id)
    assert [row.reproduced.status for row in result.reproduces.verdicts].count("faster") == 4
    assert result.reproduces.outcome != "contradicted"
    assert "inputs-unknown" in campaigns.codes(result)
    assert any("by rules 1" in each.message for each in result.warnings if each.code == "current-rules")
    assert state(reader / "clone") == before


@pytest.mark.slow
def test_revisions_are_rebuilt_with_their_submodules_and_uncommitted_changes(revisions):
    job, result = reproduce(revisions)
    assert (medians(result), result.reproduces.outcome) == ([20, 10], "confirmed")
    assert result.revisions == benchseal.verify(revisions).result.revisions
    old, new = (job.project.checkouts[name].top for name in ("old", "new"))
    assert [(top / "gone").exists() for top in (old, new)] == [True, False]
    assert [os.access(top / "run.sh", os.X_OK) for top in (old, new)] == [False, True]
    assert (os.readlink(new / "was-a-file"), (new / "bench/new é").exists()) == ("run.sh", True)
    assert [(new / name).exists() for name in (".env", "deploy/server.pem")] == [False, False]
    assert "left-out" in campaigns.codes(result)


@pytest.mark.slow
def test_revisions_come_from_a_clone_that_has_the_same_changes(revisions, reader):
    bare = without_sources(revisions, reader / "bare.tar.gz")
    assert "the revision WORKTREE, commit" in refusal(bare)
    clone = shutil.copytree(revisions.parent / "moved/project", reader / "clone", symlinks=True)
    shutil.rmtree(clone / "bench/.benchseal")
    git(clone, "tag", "v1")
    put(clone, {"vendor/library/factor": "3\n"})
    assert "Bring the same changes here" in refusal(bare, repo=clone)
    put(clone, {"vendor/library/factor": "2\n"})
    before = state(clone)
    job, result = reproduce(bare, repo=clone)
    assert (medians(result), result.reproduces.outcome) == ([20, 10], "confirmed")
    assert git(job.project.checkouts["old"].top, "describe", "--tags") == "v1"
    assert state(clone) == before


@linux_only
@pytest.mark.slow
def test_a_script_that_reads_its_authors_changed_file_confirms_nothing(tmp_path, write):
    def project(folder):
        return write(folder, {"new.sh": f"read n < {folder}/cost.txt; echo ms=$n\n", "cost.txt": "10\n"})

    bundle = published(tmp_path, project, keep=True)
    put(tmp_path / "author/project", {"cost.txt": "9\n"})
    found = reproduce(bundle)[1].reproduces
    assert (found.outcome, found.reason_code, found.inputs[0].name) == (
        "undecided",
        "inputs-differ",
        "cost.txt",
    )
    shutil.rmtree(tmp_path / "author/project")
    assert reproduce(bundle, folder=tmp_path / "author/project")[1].reproduces.outcome == "confirmed"


@linux_only
@pytest.mark.slow
def test_a_clone_with_further_data_confirms_nothing_unless_inputs_keeps_it_out(tmp_path, write, reader):
    files = {"new.sh": "cat asked/* read/* >/dev/null; echo ms=10\n", "asked/a": "a", "read/a": "b"}
    bundle = published(tmp_path, lambda folder: write(folder, files, "inputs = ['asked']"))
    put(reader / "clone", {"asked/more": "c", "read/more": "d"})
    found = reproduce(bundle, repo=reader / "clone")[1].reproduces
    assert (found.outcome, [each.name for each in found.inputs]) == ("undecided", ["read/more"])


@pytest.mark.slow
def test_its_variables_are_the_originals_and_its_secrets_the_readers(tmp_path, write, monkeypatch):
    def project(folder):
        top = "env.API_TOKEN = 'the-authors-0wn'\nvars.password = 'another-0ne'"
        return write(folder, top=top, new="command = 'test $API_TOKEN && echo ms=$COST$SUFFIX # {password}'")

    monkeypatch.setenv("COST", "10")
    bundle = published(tmp_path, project)
    assert b"0wn" not in b"".join(bundles.members(bundle).values())
    monkeypatch.setenv("COST", "99")
    monkeypatch.setenv("SUFFIX", "0")
    said = refusal(bundle)
    assert all(each in said for each in ("$SUFFIX is set here", "Set $API_TOKEN", "--set password="))
    monkeypatch.delenv("SUFFIX")
    monkeypatch.setenv("API_TOKEN", "the-readers-0wn")
    job, result = reproduce(bundle, secrets={"password": "my-0wn-too"})
    assert (medians(result), result.reproduces.outcome) == ([20, 10], "confirmed")
    assert not any(b"0wn" in path.read_bytes() for path in seal.entries(job.run.folder).values())


@linux_only
@pytest.mark.slow
def test_a_build_that_was_up_to_date_is_made_again_from_its_sources(tmp_path, write):
    source = '#include "cost.h"\n#include <stdio.h>\nint main(void) { printf("ms=%d\\n", COST); }\n'
    files = {"src/new.c": source, "src/cost.h": "#define COST 10\n", "diary.txt": "private"}
    files["Makefile"] = f"new: src/new.c src/cost.h\n\t{tool('cc')} -g src/new.c -o new\n"

    def project(folder):
        (folder / "out").mkdir()
        file = write(folder, files, "build = 'make -s'\nprepare = 'touch out/x'", new="command = './new'")
        assert not os.system(f"{tool('make')} -s -C {folder}")
        return file

    job, result = reproduce(published(tmp_path, project))
    assert (medians(result), result.reproduces.outcome) == ([20, 10], "confirmed")
    assert [each.name for each in result.reproduces.programs] == [
        "new"
    ]  # its debug information has its folder
    assert not (job.project.root / "diary.txt").exists()


@linux_only
@pytest.mark.slow
def test_files_and_a_python_outside_the_project_get_stand_ins(tmp_path, write):
    def project(folder):
        put(tmp_path, {"author/data set/10": "10\n", "author/data set/5": "5\n", "author/env/pyvenv.cfg": ""})
        (python := tmp_path / "author/env/bin/python").parent.mkdir()
        python.symlink_to(os.path.realpath(sys.executable))
        script = {
            "cost.py": "import sys; print('ms=%d' % (int(open(sys.argv[1]).read()) * int(sys.argv[2])))"
        }
        old, new = (f"command = ['{python}', '-S', 'cost.py', '{{file}}', {times}]" for times in (2, 1))
        cases = f"cases.file = ['{tmp_path}/author/data set/10', '{tmp_path}/author/data set/5']"
        return write(folder, script, cases, old, new)

    _, result = reproduce(published(tmp_path, project))
    assert (medians(result), result.reproduces.outcome) == ([20, 10, 10, 5], "confirmed")
    assert shutil.which("python") in result.reproduces.moved.values()


@linux_only
@pytest.mark.slow
def test_a_package_that_was_installed_as_editable_is_the_one_that_is_imported(tmp_path, write):
    def project(folder):
        venv.create(folder / ".venv", symlinks=True)
        (next(folder.glob(".venv/lib/*/site-packages")) / "costs.pth").write_text(str(folder / "src"))
        files = {
            "src/costs/__init__.py": "old, new = 20, 10",
            "bench.py": "from costs import *; import sys\n",
        }
        files["bench.py"] += "print('ms=%d' % eval(sys.argv[1]))"
        old, new = (f"command = '.venv/bin/python bench.py {name}'" for name in ("old", "new"))
        return write(folder, files, "", old, new)

    bundle = published(tmp_path, project)
    assert not any("venv" in name for name in bundles.members(bundle))
    _, result = reproduce(bundle)
    assert (medians(result), result.reproduces.outcome) == ([20, 10], "confirmed")


@linux_only
@pytest.mark.slow
def test_only_the_readers_build_of_that_very_program_stands_in_for_it(tmp_path, write, reader):
    def project(folder):
        for name in ("old", "new"):
            (folder / name).mkdir()
            shutil.copy(tool("sh"), folder / name / "sh")
        return write(folder, old="command = 'old/sh old.sh'", new="command = 'new/sh new.sh'")

    bundle = published(tmp_path, project, sources=False)
    put(reader / "clone", {"old.sh": costing(20), "new.sh": costing(10)})
    (reader / "clone/new").mkdir()
    shutil.copy(tool("true"), reader / "clone/new/sh")
    said = refusal(bundle, repo=reader / "clone")
    assert ("old/sh is missing" in said, "new/sh" in said) == (True, False)


@pytest.mark.slow
def test_no_program_stands_in_for_one_that_is_itself_compared(tmp_path, write):
    def project(folder):
        (shell := tmp_path / "author/fork/bin/sh").parent.mkdir(parents=True)
        shutil.copy(tool("sh"), shell)
        old = f"command = 'sh old.sh'\nenv.LD_LIBRARY_PATH = '{shell.parent}'"
        return write(folder, top=f"vars.fork = '{shell}'", old=old, new="command = '{fork} new.sh'")

    said = refusal(published(tmp_path, project))
    assert "fork/bin/sh is missing. Only some variants run it" in said
    assert "fork/bin is missing, and old looks there for its code" in said


@linux_only
@pytest.mark.slow
def test_variants_that_had_a_program_each_and_now_share_one_contradict_nothing(tmp_path, write, monkeypatch):
    for name, cost in (("usual", 20), ("fork", 10)):
        put(tmp_path / name, {"cost": "#!/bin/sh\n" + costing(cost)})
        (tmp_path / name / "cost").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/usual:{os.environ['PATH']}")
    new = f"command = 'cost'\nenv.PATH = '{tmp_path}/fork:${{PATH}}'"
    bundle = published(tmp_path, lambda folder: write(folder, old="command = 'cost'", new=new))
    (tmp_path / "fork/cost").unlink()
    _, result = reproduce(bundle)
    assert (medians(result), result.reproduces.reason_code) == ([20, 20], "inputs-differ")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/a/p/x /a/p '/a/p/y z' -I/a/p --in=/a/p:/a/p/b", "/n/x /n '/n/y z' -I/n --in=/n:/n/b"),
        ("/a/p2 /a/p.txt /b/a/p ./a/p {out}/a/p /a/p{n}", None),
        ("/a/p/env/bin/python file:///a/p/x", "/usr/bin/python3 file:///n/x"),
    ],
)
def test_only_whole_paths_move(before, after):
    moves = Moves({"/a/p": "/n", "/a/p/env/bin/python": "/usr/bin/python3"})
    assert moves.text(before) == (after or before)
