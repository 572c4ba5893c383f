"""A bundle is a stranger's: nothing of it runs unseen or unasked, and it writes only in its own folder."""

import os
import subprocess

import bundles
import pytest
from support import BENCHSEAL, cli, cli_json

from benchseal.bundle.project_files import ProjectFiles
from benchseal.config.campaign import Campaign
from benchseal.core.json_values import leaves
from benchseal.errors import InputError
from benchseal.reproduce.git_restore import RestoredRepository
from benchseal.reproduce.prepare import NotVerifiedError, prepare
from benchseal.reproduce.preview import escape_untrusted, preview_sections
from benchseal.reproduce.workspace import Workspace
from benchseal.store.reader import RunReader


def files_under(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


@pytest.mark.slow
def test_without_a_terminal_it_shows_the_commands_and_runs_nothing(plain, reader):
    done = cli("reproduce", plain, "--direct", expect=2)
    assert all(
        each in done.stderr for each in ("variants.old.command = sh old.sh", "new.factor = 2", "--yes")
    )
    assert files_under(reader) == []


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "code"), [(b"\n", 2), (b"yes\n", 0)])
def test_at_a_terminal_it_asks(plain, reader, answer, code):
    ours, theirs = os.openpty()
    os.write(ours, answer)
    done = subprocess.run([*BENCHSEAL, "reproduce", plain, "--direct"], stdin=theirs, capture_output=True)
    os.close(ours)
    os.close(theirs)
    assert (done.returncode, (reader / ".benchseal").exists()) == (code, not code), done.stderr


def test_a_bundle_that_does_not_verify_is_not_laid_out(plain, reader):
    (bundles.unpacked(plain, reader / "run") / "sources/files/old.sh").write_text("echo other")
    with pytest.raises(NotVerifiedError, match=r"old\.sh"), prepare(reader / "run", folder=reader / "fresh"):
        pass
    assert not (reader / "fresh").exists()


@pytest.mark.slow
def test_that_is_a_no_with_a_document(plain, reader):
    (bundles.unpacked(plain, reader / "run") / "data/report.html").write_text("better news")
    assert "report.html was changed" in cli_json("reproduce", reader / "run", "--yes", expect=1)["error"]


def test_a_folder_that_has_files_is_never_used_or_emptied(plain, reader):
    (reader / "mine").touch()
    with pytest.raises(InputError, match="not an empty folder"), prepare(plain, folder=reader):
        pass
    assert (reader / "mine").exists()


def test_every_key_is_shown_unless_it_is_known_to_be_inert(plain, monkeypatch):
    monkeypatch.setenv("MY_KEY", "never shown")
    with prepare(plain) as prepared:
        pass
    campaign = prepared.campaign
    inert = {"name", "description", "baseline", "machine", "tune_scope", "budget", "claims"}
    for key in Campaign.model_fields.keys() - inert - {"vars", "variants", "measure"}:
        campaign[key] = f"of {key}"
    campaign["a_later_kind"] = {
        "steps": [{"run": ["{a}{b}", "x y"], "url": "http://127.0.0.1:9/v1"}],
        "key": "MY_KEY",
    }
    campaign["measure"]["a_later_key"] = "curl $OTHER"
    campaign["vars"] = {"a": "r", "b": "m"}
    campaign["variants"]["old"]["env"] = {"LD_PRELOAD": "./x.so", "PATH": "."}
    shown = {title: "\n".join(lines) for title, lines in preview_sections(prepared)}
    everything = "\n".join(shown.values())
    assert all(value in everything for key, value in leaves(campaign) if value == f"of {key}")
    assert "a_later_kind.steps[0].run = rm 'x y'" in everything
    assert shown["Addresses that it names"] == "http://127.0.0.1:9/v1"
    assert shown["Variables of yours that it asks for"] == "$MY_KEY (set here)\n$OTHER (not set here)"
    assert (
        shown["Variables that it sets, and that decide which code is loaded"].count("variants.old.env") == 2
    )
    assert "never shown" not in everything


def test_nothing_in_a_command_can_hide():
    hiding = "true\x1b]0;; rm x #\x07\r\u202e\u200b" + " " * 500 + "; rm y\nAlso:"
    assert (
        escape_untrusted(hiding)
        == r"true\x1b]0;; rm x #\x07\r\u202e\u200b <500 spaces> ; rm y" + "\n      | Also:"
    )


@pytest.mark.parametrize(
    "name", ["../" * 40 + "x", ".git/config", "sub/.GIT/hooks/x", "a/../" + "../" * 17, "x\0"]
)
def test_a_frozen_name_cannot_lead_out_of_the_fresh_folder_or_into_git(plain, reader, name):
    own = ProjectFiles(RunReader(bundles.unpacked(plain, reader / "run")))
    own.manifest.files[name] = own.manifest.files["old.sh"]
    with pytest.raises(InputError, match="outside the fresh folder"):
        Workspace(own, reader / "fresh", None, chosen=False).restore_files()


def test_frozen_files_cannot_add_up_to_a_git_folder(plain, reader):
    own = ProjectFiles(RunReader(bundles.unpacked(plain, reader / "run")))
    own.manifest.files.update(dict.fromkeys(["sub/HEAD", "sub/objects/x"], own.manifest.files["old.sh"]))
    with pytest.raises(InputError, match="make sub a git folder"):
        Workspace(own, reader / "fresh", None, chosen=False).restore_files()


def test_a_fixed_name_is_never_written_at_its_own_path(plain, reader):
    run = bundles.unpacked(plain, reader / "run")
    own = ProjectFiles(RunReader(run))
    own.manifest.files["~/profile"] = own.manifest.files[f"{reader}/x"] = own.manifest.files["old.sh"]
    (layout := Workspace(own, reader / "fresh", None, chosen=False)).restore_files()
    assert len(layout.problems) == 2
    assert sorted(os.listdir(reader)) == ["fresh", "run"]


@pytest.mark.parametrize(
    "change", [{"folder": "../.."}, {"commit": "--help"}, {"uncommitted_sha256": "../x"}]
)
def test_a_revision_that_git_could_not_have_named_is_refused(revisions, reader, change):
    own = ProjectFiles(RunReader(bundles.unpacked(revisions, reader / "run")))
    named = own.reader.info.revisions
    named["new"] = named["new"].model_copy(update=change)
    with pytest.raises(InputError, match="not one that git could have named"):
        RestoredRepository(own, Workspace(own, reader / "fresh", None, chosen=False)).restore()
