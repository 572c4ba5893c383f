"""Everyday slips that must not win, and everyday code that must not be refused."""

import campaigns
import pytest
from functions_support import errors, one_set, write

from benchseal.config.loader import load
from benchseal.errors import OperationError

MAKE = "def make(seed): return ([seed, 3, 2],)\n"


def test_in_place_does_not_excuse_a_result_that_is_left_out(tmp_path):
    code = MAKE + "def total(xs): return sum(xs)\ndef idle(xs): pass\n"
    file = write(
        tmp_path, ["total", "idle"], code=code, functions='arguments = "code_:make"\nin_place = true'
    )
    assert "wrong answer" in errors(one_set(file)[0]["idle"])[0]


def test_returning_the_argument_that_was_changed_is_as_good_as_returning_nothing(tmp_path):
    code = MAKE + "def echo(xs): xs.sort(); return xs\ndef quiet(xs): xs.sort()\n"
    file = write(
        tmp_path, ["echo", "quiet"], code=code, functions='arguments = "code_:make"\nin_place = true'
    )
    assert errors(one_set(file)[0]["quiet"]) == []


def test_a_variant_in_another_folder_gets_its_own_neighbours(tmp_path):
    kernel = "import helper\ndef f(xs): return helper.N\n"
    (tmp_path / "new").mkdir()
    for name, text in {"helper.py": "N = 1", "new/helper.py": "N = 2", "new/kernel.py": kernel}.items():
        (tmp_path / name).write_text(text)
    file = write(tmp_path, {"f": "", "new": 'function = "new/kernel.py:f"'}, code=MAKE + kernel)
    assert "wrong answer" in errors(one_set(file)[0]["new"])[0]


def test_a_baseline_that_returns_nothing_is_refused_also_after_a_build(tmp_path):
    code = MAKE + "def forgetful(xs): sum(xs)\ndef idle(xs): pass\n"
    file = write(tmp_path, ["forgetful", "idle"], code=code, top=f"build = {campaigns.python('-c', '')}")
    with pytest.raises(OperationError, match="forgetful returns None"):
        one_set(file)


def test_the_order_of_a_set_of_strings_is_the_same_for_all(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    code = MAKE + "def one(xs): return list(set('abcdefghijk'))\ntwo = one\n"
    assert errors(one_set(write(tmp_path, ["one", "two"], code=code))[0]["two"]) == []


@pytest.mark.slow
def test_a_rival_is_tuned_against_a_baseline_that_reuses_its_output(tmp_path):
    code = MAKE + "OUT = [0]\ndef reusing(xs): OUT[0] = xs[0]; return OUT\n"
    code += "def fresh(xs, k): sum(range(k**10)); return [xs[0]]\n"
    result = campaigns.run(write(tmp_path, {"reusing": "", "fresh": "tune = { k = [1, 2] }"}, code=code))[1]
    assert (result.status, "configurations-failed" in campaigns.codes(result)) == ("complete", False)


def test_a_password_in_a_setup_is_not_stored(tmp_path):
    setup = """setup = 'url = "postgres://user:hunter2pw@db/x"'"""
    file = tmp_path / "campaign.toml"
    file.write_text(f"name = 's'\n[functions]\n{setup}\n[variants.one]\nstatement = 'len(url)'")
    assert "hunter2pw" not in repr(load(file, look=False).masked_campaign())


@pytest.mark.parametrize(
    ("claim", "code", "status"),
    [
        ("no_worse_than = 0.05", "short-batches-in-gate", "failed"),
        ("at_least = 2", "short-batches", "unchecked"),
    ],
)
def test_a_gate_does_not_pass_on_the_clocks_own_cost(tmp_path, monkeypatch, claim, code, status):
    monkeypatch.setattr(
        "benchseal.kinds.functions.caveats.SHORT_SECONDS", 60
    )  # so that noise decides nothing
    functions = MAKE + "def old(xs): return xs[0]\ndef new(xs): return xs[0]\n"
    file = write(tmp_path, ["old", "new"], code=functions, tables=f'[[claims]]\nvariant = "new"\n{claim}')
    _, result = campaigns.run(file)
    rows = [each for each in result.fairness if (each.check, each.variant) == ("timing", "new")]
    assert [(each.reason_code, each.status) for each in rows] == [(code, status)]
    assert "the clock's own cost" in rows[0].reason
    assert result.claims[0].blocked == (status == "failed")
