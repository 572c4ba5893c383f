"""A new kind needs its own code and a row in the table, and nothing else. toy_kind.py is one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import support
from support import cli, cli_json

TOY = [sys.executable, str(Path(__file__).with_name("toy_kind.py"))]
SECRET = "hunter2-9f8e7d6c5b4a"
CAMPAIGN = """
name = "dinner"
cases.guests = [2, 6]
menu = { prices = "prices.json", note = "at eight" }
variants.steak.dish = "steak"
variants.soup = { dish = "soup", tune.discount = [0.0, 0.5] }
claims = [{ variant = "soup", at_least = 5.0 }]
"""


@pytest.fixture(autouse=True)
def _with_the_toy_kind(monkeypatch):
    monkeypatch.setattr(support, "BENCHSEAL", TOY)


def write(folder, text=CAMPAIGN):
    (folder / "campaign.toml").write_text(text)
    (folder / "prices.json").write_text(json.dumps({"steak": 30, "soup": 10}))
    return folder


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("dinner"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(support, "BENCHSEAL", TOY)
        result = cli_json("run", "--direct", cwd=folder)
    return result, next(folder.glob(f".benchseal/*/{result['run_id']}"))


def test_it_is_tuned_measured_and_judged(measured):
    result, _ = measured
    assert [(row["case"], row["metric"], row["verdict"]) for row in result["comparisons"]] == [
        ({"guests": 2}, "price", "faster"),
        ({"guests": 6}, "price", "faster"),
    ]
    assert [row["speedup"] for row in result["comparisons"]] == pytest.approx([6, 6], rel=0.002)
    assert result["claims"][0]["status"] == "holds"


def test_its_files_are_frozen_and_its_keys_are_stored(measured):
    _, run = measured
    assert "prices.json" in (run / "data" / "source-manifest.json").read_text()
    stored = json.loads((run / "data" / "campaign.json").read_text())["campaign"]
    assert (stored["menu"]["noise"], stored["variants"]["soup"]["dish"]) == (0.001, "soup")


def test_a_secret_in_its_keys_is_masked_by_default(tmp_path):
    write(tmp_path, CAMPAIGN.replace("at eight", f"booked with {SECRET}") + f'vars.api_token = "{SECRET}"')
    cli("run", "--direct", cwd=tmp_path)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob(".benchseal/**/*") if path.is_file())
    assert b"booked with" in stored
    assert SECRET.encode() not in stored


def test_its_section_and_settings_are_in_the_report(measured):
    page = next(measured[1].rglob("report.html")).read_text(encoding="utf-8")
    assert '<section id="menu"><h2>On the menu</h2><p>steak or soup</p></section>' in page
    assert "menu.prices" in page


def test_its_run_verifies_even_where_the_kind_is_unknown(measured, monkeypatch):
    cli("verify", measured[1])
    monkeypatch.undo()
    cli("verify", measured[1])


def test_its_archive_is_reproduced_in_another_folder(measured, tmp_path):
    cli("export", measured[1], "--with-sources", "-o", tmp_path / "run.tar.gz", cwd=measured[1].parents[2])
    again = cli_json("reproduce", "run.tar.gz", "--yes", "--direct", cwd=tmp_path)
    assert again["reproduces"]["run_id"] == measured[0]["run_id"]
    assert [row["speedup"] for row in again["comparisons"]] == pytest.approx([6, 6], rel=0.002)
    cli("verify", again["run_id"], cwd=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("note =", "nose =", "menu.nose: unknown key; did you mean"),
        ("note =", "noise = 2.0, note =", "menu.noise: should be less than 1"),
        ('dish = "soup",', "", "variants.soup.dish: is required; add it"),
        ("menu = ", "# ", "variants.soup.dish: this is for a [menu]; add that table"),
        ("menu = ", "load.rate = 1\nmenu = ", "load: a [menu] runs its own trials; keep one of the two"),
    ],
)
def test_mistakes_in_its_keys_are_reported_like_any_other(tmp_path, old, new, problem):
    write(tmp_path, CAMPAIGN.replace(old, new))
    assert problem in " ".join(cli("run", "--direct", cwd=tmp_path, expect=2).stderr.split())


def test_a_campaign_of_commands_loads_only_the_keys_of_other_kinds(tmp_path):
    write(tmp_path, 'name = "x"\nvariants.a.command = "python -V"')
    script = (
        "import pathlib, sys, benchseal.runner.driver\n"
        "from benchseal.config.loader import load\n"
        "load(pathlib.Path()).masked_campaign()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    others = ("benchseal.kinds.load.", "benchseal.kinds.functions.", "benchseal.kinds.harness.")
    assert {name for name in loaded if name.startswith(others)} == {f"{each}keys" for each in others}
