"""Every message that the source makes is in the catalogue with its parameters, and every entry is used."""

import ast
import json
import pickle
from collections import Counter
from string import Formatter
from typing import get_args

import pytest
from support import ROOT

from benchseal.attempt.notes import Notes
from benchseal.attempt.observer import Observer
from benchseal.errors import InputError
from benchseal.masking import Masker
from benchseal.messages import Message, Surface, join
from benchseal.output.messages import catalogue
from benchseal.records import Caveat

TABLES = [topic.MESSAGES for topic in catalogue.TOPICS] + catalogue.kind_entries()
ENTRIES = {key: entry for table in TABLES for key, entry in table.items()}


def fields(key):
    """The names between braces in an entry's templates, each with its format."""
    entry = ENTRIES[key]
    templates = [entry] if isinstance(entry, str) else entry.values()
    return {(name, spec) for each in templates for _, name, spec, _ in Formatter().parse(each) if name}


def parameters(key):
    """The parameters of an entry and of those that it includes, each with its format."""
    found = {}
    for name, spec in fields(key):
        found |= parameters(name[1:]) if name.startswith("@") else {name: spec}
    return found


@pytest.fixture(scope="module")
def uses():
    """The place, key and parameters of each `Message(…)`. An f-string stands for every key it begins."""
    found = [("messages.py", "joined", {"parts"})]
    files = {path.resolve() for top in ("benchseal", "flows", "tasks") for path in (ROOT / top).rglob("*.py")}
    for path in files - {(ROOT / "benchseal" / "messages.py").resolve()}:
        source = path.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if "benchseal.messages" in source else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Message":
                (key,) = node.args
                if isinstance(key, ast.JoinedStr):
                    keys = [each for each in ENTRIES if each.startswith(key.values[0].value)] or ["?"]
                else:
                    keys = [ast.literal_eval(key)]
                names = {each.arg for each in node.keywords}
                found += [(f"{path.name}:{node.lineno}", each, names) for each in keys]
    return found


def test_every_message_has_an_entry_with_its_parameters(uses):
    assert len(uses) > 100
    assert [use for use in uses if use[1] not in ENTRIES or use[2] != set(parameters(use[1]))] == []


def test_every_entry_is_used(uses):
    included = {name[1:] for key in ENTRIES for name, _ in fields(key) if name.startswith("@")}
    assert ENTRIES.keys() - included - {key for _, key, _ in uses} == set()


def test_no_key_is_in_two_topics():
    assert [
        key for key, times in Counter(key for table in TABLES for key in table).items() if times > 1
    ] == []


def test_every_entry_is_worded_on_every_surface():
    for key, entry in ENTRIES.items():
        assert isinstance(entry, str) or set(entry) <= {"file", "python", *get_args(Surface)}, key
        message = Message(key, **dict.fromkeys(parameters(key), 7))
        for surface in get_args(Surface):
            for in_file in (False, True):
                assert "{@" not in message.for_run(in_file=in_file).words(surface), key


def test_a_setting_is_named_as_a_flag_a_key_or_a_field():
    message = join("pilot: ", Message("tight-budget", cost="It takes long", left=2))
    assert message.code == "tight-budget"
    assert str(message).endswith(
        "leaves 2.00 s for each. A later phase may be cut short or refused. Raise --budget."
    )
    assert message.words("form").endswith("Raise budget.")
    assert str(message.for_run(in_file=False, in_python=True)).endswith("Raise the budget argument.")
    for surface in ("terminal", "form"):
        worded = message.for_run(in_file=True).words(surface)
        assert worded.endswith("Raise budget.measurement (or budget.total).")


def test_users_text_is_no_template():
    assert "the {@budget} {0} {x!r}" in str(
        Message("teardown-failed", phase="pilot", failure="{@budget} {0} {x!r}")
    )


def test_a_stored_warning_is_worded_anew():
    stored = json.dumps(Caveat.of(Message("tight-budget", cost="It takes long", left=2)).document())
    caveat = Caveat.model_validate_json(stored)
    assert (caveat.code, caveat.source["parameters"]["left"]) == ("tight-budget", 2)
    assert caveat.message.endswith("Raise --budget.")
    assert caveat.text.words("form").endswith("Raise budget.")


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"source": {"key": "of-a-later-release", "parameters": {}}},
        {"source": {"key": "tight-budget", "parameters": {"renamed": 1}}},
        {"source": {"key": "tight-budget", "parameters": {"cost": "", "left": "no number"}}},
    ],
)
def test_a_warning_of_another_release_keeps_its_sentence(source):
    stored = {"code": "tight-budget", "message": "As it was worded."} | source
    assert Caveat(**stored).text == "As it was worded."
    assert Caveat(**stored).document() == stored


def test_parameters_are_masked_at_any_depth():
    notes = Notes(Masker(["hunter2-hunter2"]), Observer())
    inner = Message("teardown-failed", phase="pilot", failure="login hunter2-hunter2 failed")
    notes.warn(Message("commit-unknown", error=join("hunter2-hunter2 ", inner)))
    stored = json.dumps(notes.warnings[0].document())
    assert "hunter2" not in stored
    assert stored.count("login *** failed") == 2


def test_an_error_keeps_its_problems_codes_when_it_is_pickled():
    error = pickle.loads(pickle.dumps(InputError("Bad:", ["plain", Message("resume", run_id="7"), "plain"])))
    assert error.problems == ["plain", "benchseal resume 7"]
    assert str(error) == "Bad:\n  - plain\n  - benchseal resume 7"
    assert error.text.words("review-form") == "Bad:\n  - plain\n  - fill in this form"
