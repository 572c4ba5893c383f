"""The answer check on real commands, revisions, functions and harnesses."""

import contextlib
import json

import campaigns
import pytest
import repositories
from support import linux_only, posix_only, tool

import benchseal
from benchseal.attempt.observer import Observer
from benchseal.errors import OperationError
from benchseal.store.reader import RunReader

pytestmark = posix_only


class Listener(Observer):
    def __init__(self):
        self.terminal, self.logged = [], []
        self.private, self.warn, self.note = self.terminal.append, self.logged.append, self.logged.append


def revisions(folder, old, new, *, command="sh run.sh", top="", stdout="discard"):
    """A campaign that times one script on two commits."""
    for script in (old, new):
        repositories.commit(folder, {"run.sh": script, ".gitignore": "*.toml\n.benchseal\n"})
    variants = (
        f"[variants.{name}]\nrev = '{rev}'\ncommand = {json.dumps(command)}"
        for name, rev in (("old", "HEAD~1"), ("new", "HEAD"))
    )
    measure = f"[measure]\nblocks = 3\nstdout = '{stdout}'"
    (folder / "campaign.toml").write_text("\n".join(["name = 'answers'", top, measure, *variants]))
    return folder / "campaign.toml"


def rows(found, check="answer"):
    return [(each.status, each.reason_code) for each in found if each.check == check]


def piloted(file):
    job = campaigns.start(file)
    with contextlib.suppress(OperationError):
        benchseal.run_phase(job, "pilot")
    return RunReader(job.run.folder).findings


def test_another_answer_ends_the_run_in_its_pilot_and_is_shown_but_never_stored(tmp_path):
    listener = Listener()
    file = revisions(tmp_path, "echo total; echo $((41000 + 2))x", "echo total; echo $((17000 + 2))x")
    job, result = campaigns.run(file, observer=listener)
    assert ([each.phase for each in result.attempts], result.exit_code()) == (["pilot"], 1)
    assert [each.details for each in result.failed_checks] == [{"line": 2}]
    assert listener.terminal == ["The first line that differs:\n  old: 41002x\n  new: 17002x"]
    stored = b"".join(path.read_bytes() for path in job.run.store.root.rglob("*") if path.is_file())
    assert b"17002x" not in stored + "".join(listener.logged).encode()


def test_an_accepted_answer_keeps_its_verdict(tmp_path):
    file = revisions(tmp_path, "echo 1", "echo 2", top="accept = ['answer']")
    result = campaigns.run(file)[1]
    assert (result.exit_code(), rows(result.fairness)) == (0, [("accepted", "line-differs")])
    assert result.comparisons[0].reason_code != "unfair"


@pytest.mark.parametrize(
    ("old", "new", "options", "code"),
    [
        ("seq 9", "seq 3; kill -KILL $$", {"command": "sh run.sh | sort"}, "line-differs"),
        ("echo 1", "echo 2", {"stdout": "keep"}, "line-differs"),
        ("echo 1", "echo 2", {"stdout": "pipe"}, "line-differs"),
        ("echo 1", "echo 2", {"top": "output = 'printed.txt'"}, "line-differs"),
        ("echo 1", "echo 2", {"top": "check = 'true'"}, "line-differs"),
        ("seq 900000", "seq 899999", {}, "line-differs"),
        ("echo 1 > $1/x", "echo 2 > $1/x", {"command": "sh run.sh {out}"}, "file-differs"),
        pytest.param(
            "echo 1 > out", "echo 2 > out", {"top": "cleanup = 'rm out'"}, "file-differs", marks=linux_only
        ),
        pytest.param("echo 1 > out", "true", {}, "file-differs", marks=linux_only),
    ],
)
def test_a_changed_answer_fails_wherever_it_goes(tmp_path, old, new, options, code):
    assert rows(piloted(revisions(tmp_path, old, new, **options))) == [("failed", code)]


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("date; date +%s%N; echo pid $$; echo 42", "passed"),
        ("pwd; pwd -P; git rev-parse HEAD; git rev-parse --short HEAD", "passed"),
        ("od -An -N32 -tx1 /dev/urandom; echo 42", "passed"),
        ("echo 42; date +%s%N >> log; pwd > where; echo $$ > tmp.$$", "passed"),
        ("od -An -N32 -tx1 /dev/urandom", "unchecked"),
        ("echo 42 in VERSION ms", "unchecked"),
        ("echo VERSION >&2", "unchecked"),
        ("printf '#!/bin/sh\\necho 42 # VERSION' > tool; chmod +x tool; ./tool", "passed"),
    ],
)
def test_honest_revisions_do_not_fail(tmp_path, script, status):
    old, new = (f"{script.replace('VERSION', each)} # {each}" for each in "12")
    assert [each[0] for each in rows(piloted(revisions(tmp_path, old, new)))] == [status]


def test_revisions_that_agree_at_once_cost_no_further_run(tmp_path, monkeypatch):
    monkeypatch.setattr("benchseal.kinds.commands.answers.compare_answers", None)
    assert rows(piloted(revisions(tmp_path, "echo 42", "echo $((6 * 7))"))) == [("passed", "same-answer")]


def test_only_the_case_whose_answer_changed_loses_its_verdict(tmp_path):
    file = revisions(tmp_path, "echo $1", "echo $(($1 % 5))", command="sh run.sh {n}", top="cases.n = [1, 7]")
    result = campaigns.run(file)[1]
    assert [each.reason_code == "unfair" for each in result.comparisons] == [False, True]
    assert (result.exit_code(), [each.case for each in result.failed_checks]) == (1, [{"n": 7}])


@pytest.mark.parametrize(("last", "row"), [("42", "passed"), ("41", "failed")])
def test_a_printed_cost_is_a_measurement_and_the_other_lines_are_the_answer(tmp_path, last, row):
    top = "metrics.cost.pattern = 'cost=(\\d+)'"
    file = revisions(tmp_path, "echo cost=9; echo 42", f"echo cost=5; echo {last}", top=top)
    assert rows(piloted(file))[0][0] == row


def commands(folder, old, new, top="", measure=""):
    variants = (
        f"[variants.{name}]\ncommand = {json.dumps(each)}" for name, each in (("old", old), ("new", new))
    )
    lines = ["name = 'commands'", top, f"[measure]\nblocks = 3\n{measure}", *variants]
    (folder / "campaign.toml").write_text("\n".join(lines))
    return folder / "campaign.toml"


def test_different_compressors_are_unchecked(tmp_path):
    file = commands(tmp_path, f"{tool('gzip')} -c campaign.toml", f"{tool('zstd')} -c campaign.toml")
    result = campaigns.run(file)[1]
    assert (result.exit_code(), rows(result.fairness)) == (0, [("unchecked", "different-commands")])


@pytest.mark.parametrize(
    ("new", "top", "measure", "row", "exit_code"),
    [
        ("echo  1", "", "same_output = true", ("passed", "same-output"), 0),
        ("echo 2", "", "same_output = true", ("failed", "outputs-differ"), 1),
        ("echo 2", "accept = ['answer']", "same_output = true", ("accepted", "outputs-differ"), 0),
        ("echo 2", "check = 'true'", "", ("passed", "check-passed"), 0),
        ("false", "", "ignore_failure = true", ("failed", "exit-codes-differ"), 1),
    ],
)
def test_the_users_own_conditions_report_through_the_same_rows(tmp_path, new, top, measure, row, exit_code):
    result = campaigns.run(commands(tmp_path, "echo 1", new, top, measure))[1]
    assert (rows(result.fairness), result.exit_code()) == ([row], exit_code)
    assert (result.comparisons[0].reason_code in ("outputs-differ", "exit-codes-differ")) == bool(exit_code)


@pytest.mark.parametrize("phase", ["pilot", "measurement-b"])
def test_a_failed_check_fails_the_answer_in_any_phase(tmp_path, phase):
    file = commands(tmp_path, "echo 1", "echo 2")
    file.write_text(f"{file.read_text()}\ncheck = 'test {{phase}} != {phase}'")
    result = campaigns.run(file)[1]
    assert (rows(result.fairness), result.exit_code()) == ([("failed", "wrong-answer")], 1)


@pytest.mark.parametrize(
    ("body", "setting", "row"),
    [
        ("n + n", "", ("passed", "same-values")),
        ("n + 1", "", ("failed", "wrong-answer")),
        ("n + 1", "check_answers = false", ("unchecked", "turned-off")),
    ],
)
def test_functions_have_both_rows(tmp_path, body, setting, row):
    (tmp_path / "m.py").write_text(
        f"make = lambda seed: (seed,)\nold = lambda n: 2 * n\nnew = lambda n: {body}"
    )
    variants = "".join(f"[variants.{name}]\nfunction = 'm.py:{name}'\n" for name in ("old", "new"))
    (tmp_path / "campaign.toml").write_text(
        f"name = 'f'\n[functions]\narguments = 'm.py:make'\n{setting}\n{variants}"
    )
    found = piloted(tmp_path / "campaign.toml")
    assert rows(found) == [row]
    assert bool(rows(found, "timing")) == (row[0] != "failed")


@pytest.mark.parametrize(
    ("code", "setting", "row"),
    [
        (0, "", ("unchecked", "harness-unchecked")),
        (0, "wrong_answer_exit = 7", ("passed", "harness-checked")),
        (7, "wrong_answer_exit = 7", ("failed", "harness-wrong")),
    ],
)
def test_a_harness_has_both_rows(tmp_path, code, setting, row):
    (tmp_path / "campaign.toml").write_text(
        f"name = 'h'\n[harness]\nmeasure = 'sh -c \"exit {code}\"'\n{setting}"
    )
    result = campaigns.run(tmp_path / "campaign.toml")[1]
    assert (rows(result.fairness), result.exit_code()) == ([row], int(bool(code)))
    assert rows(result.fairness, "timing") == [("unchecked", "own-figures")]
