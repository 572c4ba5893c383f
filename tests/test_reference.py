"""The generated reference is current and complete, and the campaign schema agrees with benchseal."""

import json
import re
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from pydantic import ValidationError
from support import ROOT, cli

from benchseal.config.campaign import Campaign

SCHEMA = json.loads((ROOT / "benchseal/config/benchseal.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
VARIANT = 'name = "x"\n[variants.a]\ncommand = "true"\n'

# Takes away one description of each kind, as if its flag, key or code were new.
WITHOUT_DESCRIPTIONS = """
import sys
from benchseal.cli import compare
from benchseal.output.messages import ranking
from benchseal.output.messages.catalogue import machine
from scripts.reference import __main__, docstrings

compare.compare.__doc__ = compare.compare.__doc__.replace("margin:", "other:")
del docstrings._of_module("benchseal.config.tables")["Measure", "warmup"]
del docstrings._of_module("benchseal.schemas.result")["Comparison", "mode"]
ranking._REASONS["new-code"] = "it is new"
machine.MESSAGES["new-warning"] = "{reason}."
sys.exit(__main__.main(check=True))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def errors(document):
    return [error.message for error in VALIDATOR.iter_errors(document)]


def test_the_generated_files_are_current_and_describe_everything():
    done = python("-m", "scripts.reference", "--check")
    assert done.returncode == 0, done.stderr


def test_a_missing_description_and_a_stale_page_are_reported():
    done = python("-c", WITHOUT_DESCRIPTIONS)
    assert done.returncode == 1
    for name in ("compare --margin", "Measure.warmup", "Comparison.mode", "new-code", "new-warning"):
        assert re.search(f"{name}.* has no description", done.stderr), name
    assert done.stderr.count("is stale") == 5


def test_the_schema_accepts_every_campaign_file():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    patterns = ("examples/*/*.toml", "benchseal/config/starters/*.toml", "tests/fixtures/**/campaign.toml")
    for pattern in patterns:
        found = {file: errors(tomllib.loads(file.read_text("utf-8"))) for file in ROOT.glob(pattern)}
        assert found
        assert not any(found.values()), found


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def test_the_schema_accepts_the_campaigns_of_released_runs():
    files = list(ROOT.glob("tests/fixtures/**/campaign.json"))
    assert files
    for file in files:
        assert errors(without_nulls(json.loads(file.read_text("utf-8"))["campaign"])) == [], file


def test_the_schema_accepts_the_toml_in_the_docs():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]
    blocks = [
        (page, block)
        for page in pages
        if page.name != "spark.md"  # whose profiles are another format
        for block in re.findall(r"^```toml\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
        if not block.startswith("[project")  # a pyproject.toml
    ]
    assert blocks
    for page, block in blocks:
        # Many are parts of a campaign.
        wrong = [each for each in errors(tomllib.loads(block)) if "required property" not in each]
        assert wrong == [], page


@pytest.mark.parametrize(
    "text",
    [
        'name = "x"\ncpus = "0-3"\nkeep = "*.log"\nshell = "bash"\n[variants.a]\ncommand = ["sleep", 1]',
        VARIANT + '[[evidence]]\npreset = "profile"',
        VARIANT + '[[evidence]]\nname = "e"\ncommand = "true"\nmatrix = [{ n = 1 }]',
        VARIANT + '[[claims]]\nvariant = "a"\ncases = { n = 1, m = [2] }\nat_least = 2',
        VARIANT + '[measure]\nignore_failure = [1]\nsame_output = "{out}/f"\n[metrics.wall]',
        'name = "x"\n[suite.limits]\nparser.BenchmarkDecode = 0.1\n"cache.*" = 0.2',
    ],
)
def test_the_schema_accepts_short_forms(text):
    Campaign.model_validate(tomllib.loads(text))
    assert errors(tomllib.loads(text)) == []


def test_the_schema_accepts_a_suites_file_without_a_name():
    assert errors({"suite": {"skip": "Network"}}) == []


@pytest.mark.parametrize(
    "text",
    [
        'nmae = "x"',
        'description = "It has no name"',
        VARIANT + 'comand = "true"',
        VARIANT + 'service = { command = "s", ready = "tcp://:1", timout = 1 }',
        VARIANT + "[measure]\nblock = 10",
        VARIANT + "[measure]\nmargin = 2",
        VARIANT + '[measure]\nstdout = "drop"',
        VARIANT + '[metrics.m]\npatern = "(.)"',
        VARIANT + '[[claims]]\nvariant = "a"\natleast = 2',
        VARIANT + '[[evidence]]\ncommand = "true"',
        VARIANT + "[load]\nrequest = 5",
        VARIANT + '[suite.limits]\nparser.Decode = "10%"',
    ],
)
def test_the_schema_rejects_what_benchseal_rejects(text):
    with pytest.raises(ValidationError):
        Campaign.model_validate(tomllib.loads(text))
    assert errors(tomllib.loads(text))


def test_init_points_editors_at_the_schema_and_keeps_an_existing_one(tmp_path):
    cli("init", "bench/first.toml", cwd=tmp_path)
    directive, target = (tmp_path / "bench/first.toml").read_text().splitlines()[0].split()
    assert directive == "#:schema"
    schema = tmp_path / "bench" / target
    assert json.loads(schema.read_text()) == SCHEMA
    schema.write_text("{}")
    cli("init", "bench/second.toml", cwd=tmp_path)
    assert schema.read_text() == "{}"


def test_the_schema_command_prints_the_shipped_schema():
    assert json.loads(cli("schema").stdout) == SCHEMA


def test_a_commands_help_has_its_example():
    assert "    benchseal verify " in cli("verify", "--help").stdout
