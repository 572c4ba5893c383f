"""`benchseal.compare`, from a test, an unguarded script and a real Jupyter kernel."""

import functools
import json
import pickle
import subprocess
import sys
import textwrap
import threading
import time

import pytest
from support import cli_json, optional_module

import benchseal
from benchseal.callables import pickling
from benchseal.history.retention import prune
from benchseal.output.messages.advice import Advice
from benchseal.store.reader import RunReader

SCRIPT = """
    import functools, random, time
    import benchseal
    from beside import twice

    @functools.cache
    def table(): return [0] * 10
    def make(seed, n): return ([random.Random(seed).random()] * n,)
    def old(xs):
        time.sleep(0.004)
        return twice(sum(xs)) + table()[0]

    result = benchseal.compare(
        old, lambda xs: 2 * sum(xs) * (1 + 1e-12), arguments=make, cases={"n": [3]}, at_least=2
    )
    print(result)
    raise SystemExit(result.exit_code())
"""
CELLS = [
    """
    import time, torch, benchseal
    class Slow(torch.nn.Linear):
        def forward(self, x):
            assert not torch.is_grad_enabled()
            time.sleep(0.02)
            return super().forward(x)
    slow, plain = Slow(8, 8), torch.nn.Linear(8, 8)
    plain.load_state_dict(slow.state_dict())
    """,
    """
    def make(seed): return (torch.randn(4, 8, generator=torch.Generator().manual_seed(seed)),)
    with torch.no_grad():
        result = benchseal.compare(
            slow, plain, arguments=make, names=["slow", "<b>plain"],
            answers={"compare": lambda got, wanted: torch.allclose(got, wanted)},
        )
    result
    """,
    "assert benchseal.verify(result.path).ok and result.comparisons[0].verdict == 'faster'",
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sleeper(seconds, added=0):
    """Return a closure, which is pickled by value."""
    return lambda x: time.sleep(seconds) or x + added


def test_closures_give_a_sealed_result_whose_pickles_are_frozen_and_pruned(tmp_path):
    result = benchseal.compare(sleeper(0.01), sleeper(0.001), arguments=lambda seed: (seed,))
    assert isinstance(result, benchseal.Result)
    run = RunReader(result.path)
    assert "--" not in Advice.of(run.campaign, run.info).more_blocks(100)
    assert [(each.variant, each.verdict) for each in result.comparisons] == [("lambda #2", "faster")]
    assert f"{result.answers[0].checked:,} checked" in (result.path / "data" / "report.html").read_text(
        "utf-8"
    )
    assert benchseal.verify(result.path).ok
    assert result.document() == json.loads((result.path / "data" / "result.json").read_text())
    frozen = (result.path / "data" / "source-manifest.json").read_text()
    assert all(name in frozen for name in ("0.pickle", "1.pickle", "_callables.py"))
    prune(keep_last=0)
    assert not list(tmp_path.rglob("*.pickle"))
    assert "faster" in str(result)


def test_a_wrong_answer_is_in_the_result():
    result = benchseal.compare(sleeper(0), functools.partial(sleeper(0, 1)), arguments=(1,))
    assert result.exit_code()
    assert "answer is 2" in str(result)
    assert "answer is 2" in result._repr_html_()


@pytest.mark.parametrize(
    ("functions", "options", "said"),
    [
        ([], {}, "Give the functions"),
        ([abs, 3], {}, "int"),
        ([abs, abs], {"names": ["a", "a"]}, "different names"),
        ([abs], {"arguments": [1]}, "tuple"),
        ([abs], {"at_least": 2}, "at least two"),
        ([abs, abs], {"answers": {"rtoll": 1}}, "rtol"),
        ([functools.partial(id, threading.Lock())], {}, "lock.*functools.cache"),
        ([abs], {"cases": {"n": 5}}, "cases.n"),
        ([abs], {"cases": {"n": [5]}, "arguments": (1,)}, "every case"),
        ([lambda: 1 / 0], {}, r'(?s)test_callables.py", line.*1 / 0'),
        ([lambda: object()], {}, "type object"),
        ([lambda: 1], {"arguments": (1,)}, "1 argument"),
    ],
)
def test_bad_input_leaves_nothing_behind(tmp_path, functions, options, said):
    with pytest.raises(benchseal.InputError, match=said):
        benchseal.compare(*functions, **options)
    assert not list(tmp_path.rglob("*.pickle"))


@pytest.mark.slow
def test_an_unguarded_script_prints_a_result_that_others_can_reproduce(tmp_path):
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench" / "script.py").write_text(textwrap.dedent(SCRIPT))
    (tmp_path / "bench" / "beside.py").write_text("def twice(x): return 2 * x\n")
    done = subprocess.run([sys.executable, "bench/script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "faster" in done.stdout
    assert "1e-12" in done.stdout
    cli_json("export", "latest", "--with-sources", "-o", "post.tar.gz")
    (tmp_path / "bench" / "beside.py").unlink()
    again = cli_json("reproduce", "post.tar.gz", "--yes", "--direct")
    assert again["reproduces"]["outcome"] == "confirmed"


@pytest.mark.slow
def test_modules_are_compared_in_a_jupyter_kernel(tmp_path, monkeypatch):
    nbclient, nbformat, _ = map(optional_module, ("nbclient", "nbformat", "torch"))
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    cells = [nbformat.v4.new_code_cell(textwrap.dedent(each)) for each in CELLS]
    nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=str(tmp_path), kernel_name="python3")
    progress, shown = [each["data"] for each in cells[1]["outputs"] if "data" in each]
    assert progress == {"text/plain": ""}
    assert "faster" in shown["text/plain"]
    assert "<table>" in shown["text/html"]
    assert "&lt;b&gt;plain" in shown["text/html"]
    assert "<b>" not in shown["text/html"]


@pytest.mark.slow
def test_compiled_code_is_compiled_again_with_its_settings(tmp_path):
    torch = optional_module("torch")
    options = {"backend": "eager", "dynamic": False}

    class Double(torch.nn.Module):
        def forward(self, x):
            return x * 2

    in_place = Double()
    in_place.compile(**options)
    given = {
        "function": torch.compile(lambda x: x * 2, **options),
        "module": torch.compile(torch.nn.Linear(2, 2), **options),
        "in place": torch.nn.Sequential(in_place),
    }
    folder = pickling.save(given, {})
    for place in range(len(given)):
        torch.compiler.reset()
        (counters := torch._dynamo.utils.counters).clear()
        loaded = pickle.loads((folder / f"{place}.pickle").read_bytes())["function"]
        for rows in (2, 3, 4):
            loaded(torch.ones(rows, 2))
        assert counters["stats"]["unique_graphs"] == 3


def test_an_answer_that_cannot_be_compared_on_a_later_case_is_bad_input():
    with pytest.raises(benchseal.InputError, match=r"n=2.*type object"):
        benchseal.compare(lambda n: n, lambda n: n if n == 1 else object(), cases={"n": [1, 2]})
