"""The static site: its links hold, it gives nothing away, and it harms no file of the user's."""

import json
import re
import shutil
from urllib.parse import unquote

import campaigns
import pytest
from histories import nights, steady
from support import ROOT, cli, cli_json, posix_only

from benchseal.errors import InputError
from benchseal.history import site_folder
from benchseal.history.publishing import publish
from benchseal.history.retention import prune
from benchseal.store.folder import Store
from benchseal.text import file_name

PRINTED, FLAG, LATER = "printed-by-the-command", "tk-4f9a1c77e2", "leaked-5d02b7aa"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    nights(store, steady(10, 3))
    return store


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def holding(folder, text):
    return [name for name, data in contents(folder).items() if text.encode() in data or text in name]


def broken_links(site):
    broken = []
    for page in site.rglob("*.html"):
        for link in set(re.findall(r'<a [^>]*href="([^"]*)"', page.read_text("utf-8"))):
            path, _, anchor = link.partition("#")
            target = (page.parent / unquote(path)).resolve() if path else page
            is_there = target.is_file() and target.is_relative_to(site)
            if not is_there or (anchor and path and f'id="{anchor}"' not in target.read_text("utf-8")):
                broken.append((page, link))
    return broken


def gives_nothing_away(location, folder, monkeypatch):
    """Publish a run that prints, has a token in its command, and has a name that turns out to be a secret."""
    new = "command = " + campaigns.python("emit.py", 10, "{seed}", "{phase}", "--api-token", FLAG)
    file = campaigns.write(folder, new=new, tables=f"[variants.{LATER}]\ncommand = {campaigns.emit(30)}")
    (folder / "do-measurement-a").write_text(f"print({PRINTED!r}); print({PRINTED!r}, file=sys.stderr)")
    run = campaigns.run(file, store=location)[0].run
    assert holding(run.folder, PRINTED)
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(folder / "another machine"))
    site = folder / "site"
    assert publish(site, store=location).reports == 1
    home = site / "campaigns" / "tiny" / run.id / "data"
    assert holding(home, run.id) == list(contents(home)) == ["report.html"]
    assert (holding(site, PRINTED), holding(site, FLAG), broken_links(site)) == ([], [], [])
    assert holding(site, LATER)

    monkeypatch.setenv("DEPLOY_TOKEN", LATER)
    done = publish(site, store=location)
    assert ([each.run_id for each in done.withheld], done.reports) == ([run.id], 0)
    assert (holding(site, LATER), holding(site, location), broken_links(site)) == ([], [], [])
    assert publish(site, store=location, not_secret=["DEPLOY_TOKEN"]).reports == 1
    prune(keep_last=0, store=location)
    publish(site, store=location)
    assert (holding(site, LATER), home.parent.exists()) == ([], False)


def test_a_site_holds_no_secret_and_nothing_that_a_command_printed(tmp_path, monkeypatch):
    gives_nothing_away(str(tmp_path / "store"), tmp_path, monkeypatch)


@pytest.mark.slow
def test_the_same_holds_for_a_site_from_s3(bucket, tmp_path, monkeypatch):
    gives_nothing_away(bucket, tmp_path, monkeypatch)


def test_secrets_that_an_early_release_left_in_a_summary_or_a_name_are_not_published(
    store, tmp_path, monkeypatch
):
    nights(store, [10], name="old", overrides={"api_token": FLAG}, summary=f"{FLAG} is faster")
    nights(store, [10], name=f"of {LATER}")
    monkeypatch.setenv("DEPLOY_TOKEN", LATER)
    assert publish(tmp_path / "site", store=store.root).campaigns == ["old", "tiny"]
    assert holding(tmp_path / "site", FLAG) + holding(tmp_path / "site", LATER) == []


@pytest.mark.slow
def test_every_released_run_is_published_without_its_logs(tmp_path):
    runs = list((ROOT / "tests/fixtures/runs").glob("*/*"))
    for run in runs:
        info = json.loads((run / "data/run.json").read_bytes())
        shutil.copytree(run, tmp_path / "store" / file_name(info["name"]) / info["run_id"])
    done = cli_json("publish", tmp_path / "site", "--store", tmp_path / "store")
    assert (done["reports"], done["withheld"]) == (len(runs) - 2, [])  # all but the runs of bisections
    assert [name for name in contents(tmp_path / "site") if not name.endswith(".html")] == [
        site_folder.MANIFEST
    ]
    assert broken_links(tmp_path / "site") == []


def test_a_site_is_updated_around_the_users_files(store, tmp_path):
    site = tmp_path / "site"
    nights(store, [10], name="gone")
    nights(store, [10], name="edited")
    publish(site, store=store.root)
    own = {"CNAME": b"a", "campaigns/gone/notes.txt": b"b", "campaigns/edited/history.html": b"c"}
    for name, data in own.items():
        (site / name).write_bytes(data)
    assert publish(site, store=store.root, campaigns=["tiny"]).campaigns == ["tiny"]
    found = contents(site)
    assert own.items() <= found.items()
    assert found.keys() - own.keys() == {"index.html", "benchseal-site.json", "campaigns/tiny/history.html"}


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("name", ["index.html", "campaigns/tiny/history.html", "benchseal-site.json"])
def test_a_file_of_the_users_is_never_replaced(store, tmp_path, name, published):
    site = tmp_path / "site"
    if published:
        publish(site, store=store.root)
    (site / name).parent.mkdir(parents=True, exist_ok=True)
    (site / name).write_text("mine")
    before = contents(site)
    with pytest.raises(InputError, match=name):
        publish(site, store=store.root)
    assert contents(site) == before


@posix_only
def test_nothing_is_written_or_deleted_outside_the_site(store, tmp_path):
    site, outside = tmp_path / "site", tmp_path / "outside"
    publish(site, store=store.root)
    (site / "campaigns").rename(outside)
    manifest = json.loads((site / "benchseal-site.json").read_text())
    manifest["files"]["../outside/tiny/history.html"] = manifest["files"]["campaigns/tiny/history.html"]
    (site / "benchseal-site.json").write_text(json.dumps(manifest))
    before = contents(outside)
    nights(store, [11], hour=1)
    (site / "campaigns").symlink_to(outside)
    with pytest.raises(InputError, match="did not write"):
        publish(site, store=store.root)
    (site / "campaigns").unlink()
    publish(site, store=store.root)
    assert contents(outside) == before


def test_an_update_that_was_cut_short_can_be_repeated(store, tmp_path, monkeypatch):
    site = tmp_path / "site"
    publish(site, store=store.root)
    nights(store, [11], hour=1)
    install = site_folder._install

    def install_one(source, target):
        install(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(site_folder, "_install", install_one)
        with pytest.raises(KeyboardInterrupt):
            publish(site, store=store.root)
    newest = nights(store, [12], hour=-1)[0].run_id
    publish(site, store=store.root)
    assert sorted(holding(site, newest)) == ["campaigns/tiny/history.html", "index.html"]


def test_a_wrong_folder_or_store_changes_nothing(store, tmp_path):
    publish(tmp_path / "site", store=store.root)
    before = contents(tmp_path)
    for folder in (tmp_path, store.root / "site", tmp_path / "site" / "index.html"):
        with pytest.raises(InputError):
            publish(folder, store=store.root)
    cli("publish", tmp_path / "site", "--store", tmp_path / "mistyped", expect=2)
    assert contents(tmp_path) == before
