"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys

import campaigns
import numpy as np
import pytest
from support import ROOT, cli

import benchseal
from benchseal.cli.app import build_app
from benchseal.config.campaign import Campaign
from benchseal.config.loader import load
from benchseal.config.selection import study_of
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.estimates import signed_rank_interval
from benchseal.core.plan import StoppingRule
from benchseal.machine.host import SPEED_VARIABLES

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_commands_exist(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", text(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
    for block in blocks(page, "(?:sh|bash|console)"):
        for line in re.findall(r"^(?:\$ )?benchseal ([^|&<>$]*?)$", block.replace("\\\n", ""), re.MULTILINE):
            build_app().parse_args(shlex.split(line, comments=True), exit_on_error=False)


def test_the_manuals_first_campaign_runs(tmp_path):
    (tmp_path / "campaign.toml").write_text(blocks("docs/guide/campaigns.md", "toml")[0])
    assert "reverse-flag" in cli("run", "--direct", cwd=tmp_path).stdout.splitlines()[-1]


@pytest.mark.slow
def test_the_example_of_comparing_functions_runs(tmp_path):
    code = blocks("docs/reference/python.md", "python")[0]
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=tmp_path)
    assert b"faster" in printed.splitlines()[-1]


@pytest.mark.parametrize("code", blocks("docs/reference/python.md", "python")[1:], ids=["drive", "phases"])
def test_the_python_examples_run(tmp_path, code):
    campaigns.write(tmp_path)
    assert b"new is 2" in subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=tmp_path)


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*/*.toml")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_the_examples_are_valid_campaigns(file):
    assert load(file, look=False).campaign.name


@pytest.mark.parametrize(
    "page", ["docs/reference/evidence.md", "docs/guide/harness.md", "docs/guide/revisions.md"]
)
def test_a_pages_first_campaign_is_valid(tmp_path, page):
    (tmp_path / "campaign.toml").write_text(blocks(page, "toml")[0])
    assert load(tmp_path, look=False).campaign.name


def test_the_methods_worked_example_follows_from_its_samples():
    page = text("docs/concepts/method.md")
    gzip, zstd, ratios = (
        np.array(re.search(rf"\| {row} \|(.*)\|", page)[1].split("|"), float)
        for row in ("gzip, ms", "zstd, ms", "Ratio")
    )
    assert gzip / zstd == pytest.approx(ratios, abs=0.006)
    stopping = StoppingRule(60, 1, [6, 10, 17, 29, 63], [0.19])
    study = study_of(Campaign(name="example"), {})
    speedup, low, high = signed_rank_interval(
        np.log(gzip / zstd), allowed_miss_rate(study, stopping, 1, len(gzip))
    ).ratios()
    assert f"its interval: {speedup:.2f}× ({low:.2f}–{high:.2f})" in page


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`(\w+/[\w/]+)(?:\.\w+)?`", text("docs/architecture.md"))
    places = {
        name: (ROOT / name, ROOT / "benchseal" / name) for name in named if not name.startswith("tests/")
    }
    assert "kinds/registry" in places
    for name, paths in places.items():
        assert any(path.is_dir() or path.with_suffix(".py").exists() for path in paths), name


def test_the_readme_leads_to_every_page():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        reached.add(page := waiting.pop())
        targets = re.findall(r"\]\((?!https?:)([^)#]+\.md)", text(page))
        waiting += {(page.parent / target).resolve() for target in targets} - reached
    assert set(ROOT.glob("docs/**/*.md")) - reached == set()


def test_every_variable_and_public_name_is_documented():
    assert {name for name in SPEED_VARIABLES if f"`{name}`" not in text("docs/concepts/seal.md")} == set()
    assert {
        name
        for name in benchseal.__all__
        if f"`{name}" not in text("docs/reference/python.md") or not getattr(benchseal, name)
    } == set()
