"""Campaigns of functions, through the whole pipeline."""

import json
import subprocess
import sys
from types import SimpleNamespace

import campaigns
import pytest
from functions_support import errors, one_set, write
from support import ROOT, alive, linux_only, tool, unavailable

from benchseal.attempt.context import FrozenFindings
from benchseal.config.loader import load
from benchseal.config.placeholders import Scope
from benchseal.errors import InputError
from benchseal.process import Supervisor
from benchseal.process.file_trace import UntraceableError
from benchseal.runner.dry_run import dry_run
from benchseal.schemas.ledger import RefusedError

CODE = """
    import os, random, sys, time
    import helper
    with open("pids", "a") as file: print(os.getpid(), file=file)
    def make(seed, n): return ([random.Random(seed).random()] * n,)
    def old(xs):
        time.sleep(0.004)
        return helper.total(xs)
    def new(xs, block):
        if block == 0: return 0.0
        if block == 1: os._exit(9)
        if block == 2: time.sleep(0.03)
        return helper.total(xs)
    def checked(xs):
        with open("seen", "a") as file: print(len(xs), "benchseal" in sys.modules, file=file)
        return sum(xs)
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """In an interpreter that has no package at all."""
    folder = tmp_path_factory.mktemp("whole")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    (folder / "helper.py").write_text("total = sum\n")
    python = "env/Scripts/python" if sys.platform == "win32" else "env/bin/python"
    file = write(
        folder,
        {"old": "", "new": "tune = { block = [0, 1, 2, 3] }", "checked": ""},
        code=CODE,
        top="cases = { n = [3, 40] }\ntune_scope = 'campaign'",
        functions=f'arguments = "code_:make"\npython = "{python}"',
        tables="[[evidence]]\nname = 'odd'\nvariants = ['checked']\nmatrix = { n = [33] }",
    )
    return folder, *campaigns.run(file)


@pytest.mark.slow
class TestAWholeRun:
    def test_it_measures_the_seconds_of_a_call(self, whole):
        result = whole[2]
        assert result.status == "complete", result.error
        assert {(each.metric, each.unit) for each in result.measurements} == {("time", "s")}
        assert {each.metric for each in result.comparisons} == {"time"}
        assert min(each.median for each in result.measurements if each.variant == "old") >= 0.004

    def test_tuning_drops_what_is_wrong_and_what_crashes(self, whole):
        (tuning,) = campaigns.stored(whole[1], "pilot/pilot.json")["tuning"]
        found = {each["config"]["block"]: each for each in tuning["contenders"]}
        assert "a wrong answer for seed" in found[0]["error"]
        assert "exited with code 9" in found[1]["error"]
        assert (found[2]["fate"], found[3]["fate"]) == ("slower", "selected")

    def test_every_set_has_fresh_processes_and_none_is_left(self, whole):
        pids = (whole[0] / "pids").read_text().split()
        assert {trial.set for trial in campaigns.trials(whole[1], "measurement-a")} == {0, 1, 2}
        assert len(set(pids)) >= 3 * (3 + 3 + 1)
        assert not any(map(alive, map(int, pids)))

    def test_evidence_calls_the_function_on_a_shape_of_its_own(self, whole):
        assert [(each.name, each.status) for each in whole[2].evidence] == [("odd-33-checked", "passed")]
        assert (whole[0] / "seen").read_text().splitlines()[-1] == "33 False"

    @linux_only
    def test_imported_files_are_frozen_and_benchseals_own_are_not(self, whole):
        frozen = campaigns.stored(whole[1], "source-manifest.json")
        assert {"code_.py", "helper.py"} <= frozen.keys()
        assert not [name for name in frozen if "worker" in name]

    def test_a_profiler_gets_a_command_that_makes_the_calls_that_it_says(self, whole):
        folder, job, _ = whole
        bench = SimpleNamespace(run=job.run, project=job.project, findings=FrozenFindings())
        alone = job.project.campaign.kind.standalone(bench, "checked", {"n": 3}, {}, Scope({"seed": 1}))
        (folder / "seen").unlink()
        subprocess.run(alone.command.argv, cwd=alone.command.cwd, env=alone.command.env, check=True)
        assert len((folder / "seen").read_text().splitlines()) - 1 == alone.calls > 1  # one warms up

    def test_a_dry_run_names_the_functions(self, whole):
        lines = [each.command for each in dry_run(whole[1].project).commands]
        assert sum("code_:new" in line for line in lines) == 8


@linux_only
@pytest.mark.slow
def test_a_module_that_changes_after_the_pilot_is_noticed(tmp_path):
    (tmp_path / "helper.py").write_text("total = sum\n")
    job = campaigns.start(write(tmp_path, ["old"], code=CODE, top="cases = { n = [3] }"))
    campaigns.benchseal.run_phase(job, "pilot")
    (tmp_path / "helper.py").write_text("total = len\n")
    with pytest.raises(RefusedError, match=r"helper\.py"):
        campaigns.benchseal.run_phase(job, "freeze")


TROUBLE = """
    import ctypes, heapq, random, time
    def make(seed, n): return (random.Random(seed).sample(range(99), n),)
    def unseeded(seed, n): return ([random.random()] * n,)
    def constant(seed, n): return ([3, 1, 2],)
    def old(xs): return sorted(xs)
    def again(xs): return sorted(xs)
    def segfaults(xs): return ctypes.string_at(0) if len(xs) == 5 else sorted(xs)
    def hangs(xs): return time.sleep(999) if len(xs) == 5 else sorted(xs)
    def raises(xs):
        return sorted(xs) if len(xs) != 5 else xs[99]
    def sorts(xs): xs.sort()
    def reverses(xs): xs.reverse()
    def pops(xs): return xs.pop()
    def peeks(xs): return xs[-1]
    def noisy(xs): return random.random()
    def nothing(xs): pass
    def two(xs, ys): return xs
    def opaque(xs): return object()
"""
CASES = "cases = { n = [5, 9] }"


def trouble(folder, variants, **options):
    return write(folder, variants, **{"code": TROUBLE, "top": CASES, **options})


@pytest.mark.slow
def test_a_crash_a_hang_and_an_exception_stay_in_their_own_process_and_case(tmp_path):
    file = trouble(tmp_path, ["old", "segfaults", "hangs", "raises"])
    file.write_text(file.read_text().replace("blocks = 3", "timeout = 3"))
    trials, _ = one_set(file, 1)
    for name, status, said in (
        ("segfaults", "crash", "its process "),
        ("hangs", "timeout", "it timed out after"),
        (
            "raises",
            "crash",
            'IndexError: list index out of range\n  File "code_.py", line 11\n    return sorted',
        ),
    ):
        assert [trial.status for trial in trials[name]] == [status, status, "ok", "ok"]
        assert said in trials[name][0].error
    assert errors(trials["old"]) == []


def test_what_a_function_leaves_in_place_is_its_answer(tmp_path):
    table = "in_place = true"
    trials, _ = one_set(trouble(tmp_path, {"old": "", "sorts": table, "reverses": table}), 1)
    assert errors(trials["sorts"]) == []
    assert "where the baseline has" in errors(trials["reverses"])[0]


def test_where_both_work_in_place_the_arguments_count_beside_the_result(tmp_path):
    file = trouble(tmp_path, ["pops", "peeks"], functions='arguments = "code_:make"\nin_place = true')
    assert "answer['left'][0] is a list of 5" in errors(one_set(file, 1)[0]["peeks"])[0]


@pytest.mark.parametrize(
    ("maker", "baseline", "said"),
    [
        ("unseeded", "old", "draw everything from the seed"),
        ("make", "noisy", "does not repeat its own answer"),
    ],
)
def test_a_mismatch_that_is_not_the_variants_fault_says_so(tmp_path, maker, baseline, said):
    variants = {baseline: "", "other": f'function = "code_.py:{baseline}"'}
    trials, _ = one_set(trouble(tmp_path, variants, functions=f'arguments = "code_:{maker}"'), 1)
    assert said in errors(trials["other"])[0]


def test_constant_arguments_leave_the_input_unchecked(tmp_path):
    functions = 'arguments = "code_:constant"\ncheck_answers = false'
    trials, warnings = one_set(trouble(tmp_path, ["old", "nothing"], functions=functions))
    assert errors(trials["nothing"]) == []
    assert warnings["same-arguments"] == ("input", "unchecked")


def test_the_manuals_first_campaign_agrees(tmp_path):
    page = (ROOT / "docs/guide/functions.md").read_text("utf-8")
    for language, name in (("python", "sorting.py"), ("toml", "campaign.toml")):
        (tmp_path / name).write_text(page.split(f"```{language}\n")[1].split("```")[0])
    trials, warnings = one_set(tmp_path / "campaign.toml")
    assert [trial.status for trial in trials["heap"]] == ["ok"] * 8
    assert "same-arguments" not in warnings


@linux_only
def test_python3_serves_where_there_is_no_python(tmp_path, monkeypatch):
    file = write(tmp_path, ["f"], code="def f(): return 1")
    file.write_text(file.read_text().replace(f"python = {json.dumps(sys.executable)}", ""))
    file.write_text(file.read_text().replace('arguments = "code_:make"', ""))
    (tmp_path / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert {trial.status for trial in one_set(file)[0]["f"]} == {"ok"}


def test_every_mistake_in_the_code_is_listed_before_there_is_a_run(tmp_path):
    (tmp_path / "broken.py").write_text("import os\nimport numpi\n")
    variants = dict.fromkeys(["nothing", "two", "opaque", "raises", "absent"], "")
    with pytest.raises(InputError) as caught:
        campaigns.start(trouble(tmp_path, variants | {"broken": 'function = "broken:f"'}))
    expected = [
        "nothing: code_:nothing returns None",
        "code_:two cannot take 1 argument: TypeError: two() missing 1 required positional argument: 'ys'\n"
        '      File "code_.py", line 18',
        "code_:opaque returned an object",
        'IndexError: list index out of range\n      File "code_.py", line 11',
        "cannot load code_:absent: AttributeError",
        "No module named 'numpi'\n      File \"broken.py\", line 2\n        import numpi",
    ]
    assert [
        said for said, line in zip(expected, caught.value.problems, strict=True) if said not in line
    ] == []
    assert not list(tmp_path.glob(".benchseal/*/2*"))


@pytest.mark.parametrize(
    ("baseline", "maker", "said"),
    [("sorts", "code_:make", "set in_place = true"), ("old", "code_:old", r"cannot take \(seed, n\)")],
)
def test_a_mistake_about_the_arguments_is_bad_input(tmp_path, baseline, maker, said):
    with pytest.raises(InputError, match=said):
        campaigns.start(trouble(tmp_path, [baseline], functions=f"arguments = {json.dumps(maker)}"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"variants": {"old": "", "b": 'function = "old"'}}, "variants.b.function: 'old' names no function"),
        ({"variants": {"old": "command = 'true'"}}, "give only one of command and function"),
        ({"tables": "[variants.b]\ncommand = 'true'"}, "make all variants of one kind"),
        ({"tables": "[variants.b]"}, "variants.b.function: is required"),
        ({"variants": {"old": "tune = { a-b = [1] }"}}, "must be a Python name"),
        ({"variants": {"old": "env = { N = '{n}' }"}}, "one process serves all cases"),
        ({"variants": {"old": "check = 'true'"}}, "variants.old.check: it applies to commands"),
        ({"tables": "[metrics.cpu]"}, "one metric is `time`"),
        ({"tables": "[answers]\nagree_at_least = 0.9"}, "this is for a [load]"),
        ({"functions": "setup = 'x = 1'"}, "functions.setup: it applies only"),
        ({"functions": "python = 'no-such-python'"}, "functions.python: 'no-such-python' is not on PATH"),
        ({"tables": "[[evidence]]\nname = 'e'\nvariants = ['old']\nmatrix = { m = [1] }"}, "has no such key"),
    ],
)
def test_a_mistake_in_the_campaign_names_its_key(tmp_path, options, said):
    with pytest.raises(InputError) as caught:
        load(trouble(tmp_path, **{"variants": ["old"], **options}))
    assert said in str(caught.value)


@linux_only
@pytest.mark.slow
def test_imported_files_are_frozen_where_nothing_can_be_observed(tmp_path, monkeypatch):
    def refuse():
        raise UntraceableError("it is not allowed here")

    monkeypatch.setattr("benchseal.freeze.tracer.TracingSupervisor", refuse)
    campaign = trouble(tmp_path, ["old"])
    (tmp_path / "optional.py").write_text("import not_installed")
    with (tmp_path / "code_.py").open("a") as code:
        code.write("""
import importlib.util, sys
spec = importlib.util.find_spec("optional")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["optional"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["optional"])  # it would fail if anything looked at it
""")
    job = campaigns.start(campaign)
    campaigns.benchseal.run_phase(job, "pilot")
    assert "code_.py" in campaigns.stored(job, "source-manifest.json")


@pytest.mark.slow
def test_the_worker_runs_in_the_oldest_python_that_is_promised(tmp_path):
    if subprocess.run([tool("python3.9"), "-V"], capture_output=True).returncode:
        unavailable("python3.9")
    functions = 'arguments = "code_:make"\npython = "python3.9"'
    variants = {"old": "", "sorts": "in_place = true", "raises": ""}
    trials, _ = one_set(trouble(tmp_path, variants, functions=functions), 1)
    assert errors(trials["sorts"]) == []
    assert "IndexError" in errors(trials["raises"])[0]


@pytest.mark.timeout(60)
def test_an_interrupt_that_swallows_a_supervisors_answer_does_not_hang(tmp_path, monkeypatch):
    receive = Supervisor._receive

    def interrupted(supervisor):
        if isinstance(answer := receive(supervisor), dict):
            monkeypatch.undo()
            raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(Supervisor, "_receive", interrupted)
    with pytest.raises(KeyboardInterrupt):
        one_set(trouble(tmp_path, ["old", "again"]), 1)
