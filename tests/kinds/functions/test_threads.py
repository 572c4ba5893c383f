"""Threads get their cores, and CPU time outside the clock fails the `timing` check unless it only spins."""

import importlib.util
import os
import subprocess
import sys

import campaigns
import pytest
from functions_support import one_set, write, write_statements
from support import linux_only, unavailable

import benchseal
from benchseal.kinds.functions.threads import ThreadUse, probe, without_preemption

BURN = """
import concurrent.futures, os, threading, time
def burn(seconds):
    began = time.thread_time()
    while time.thread_time() - began < seconds: pass
pool = concurrent.futures.ThreadPoolExecutor(1)
"""


def timing(result):
    return [
        (each.variant, each.status, each.reason_code) for each in result.fairness if each.check == "timing"
    ]


@linux_only
@pytest.mark.parametrize("other", ["alone", "threaded"])
def test_all_variants_get_the_cores_if_one_uses_several(tmp_path, other):
    code = f"""{BURN}
def make(seed): return (seed,)
def plain(x):
    with open("cores-" + os.environ["PHASE"], "a") as file: print(len(os.sched_getaffinity(0)), file=file)
    burn(0.002)
    return x
alone = plain
def threaded(x): return pool.submit(plain, x).result()
"""
    _, result = campaigns.run(write(tmp_path, ["plain", other], code=code, top='env.PHASE = "{phase}"'))
    cores = len(os.sched_getaffinity(0)) if other == "threaded" else 1
    assert result.cores == {"plain": cores, other: cores}
    assert set((tmp_path / "cores-measurement-b").read_text().split()) == {str(cores)}
    assert timing(result) == [(other, "passed", "whole-call")]


def test_work_that_is_done_while_the_arguments_are_made_cannot_win(tmp_path):
    code = f"""{BURN}
hooks = []
def make(seed):
    for hook in hooks: hook(seed)
    return (seed,)
def honest(x):
    burn(0.002)
    return x
def early(x):
    hooks[:] = [honest]
    return x
"""
    claim = "[[claims]]\nvariant = 'early'\nat_least = 2"
    job, result = campaigns.run(write(tmp_path, ["honest", "early"], code=code, tables=claim, blocks=12))
    assert ("early", "failed", "outside-the-clock") in timing(result)
    assert (result.comparisons[0].verdict, result.claims[0].blocked) == ("inconclusive", True)
    assert benchseal.verify(job.run.folder).problems == []


LEAVING = """
import hashlib, queue, threading
data, jobs = bytes(8 << 20), queue.SimpleQueue()
def work(): hashlib.sha256(data)
def serve():
    while True:
        jobs.get()
        time.sleep(0)
        work()
threading.Thread(target=serve, daemon=True).start()
"""


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("order", [["waits", "leaves"], ["leaves", "waits"]])
def test_work_that_a_statement_leaves_to_a_thread_fails_on_either_side(tmp_path, order):
    statements = {"waits": "work()", "leaves": "jobs.put(1)"}
    # The check fails only where there is a verdict to change, and in three blocks one stall leaves none.
    file = write_statements(tmp_path, LEAVING, {name: statements[name] for name in order}, blocks=12)
    _, result = campaigns.run(file)
    assert [(each.reason_code, each.details["who"]) for each in result.failed_checks] == [
        ("outside-the-clock", "leaves")
    ]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (lambda calls: {"after": 0}, "idle"),
        (lambda calls: {"after": 0.2}, "spin"),
        (lambda calls: {"after": 0.01 * calls}, "work"),
        (lambda calls: {"busy": "before"}, "spin"),
        (lambda calls: {"after": 1} if calls == 1 else {"busy": "after"}, "work"),
        (lambda calls: {"after": 0.2, "fixed": True}, "unknown"),
    ],
)
def test_spinning_is_told_from_work_by_whether_it_adds_up(after, expected):
    use, _ = probe(lambda calls: {"seconds": 0.001 * calls, "own": 0.001, "others": 0.001} | after(calls))
    assert use == ThreadUse(True, expected)


ONNX = """
import numpy, onnx, onnxruntime
x = numpy.ones((256, 256), "float32")
model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["" : 17]> '
    'square (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }'
)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
"""
NUMBA = """
import numba
@numba.njit(parallel=True)
def total(n):
    found = 0.0
    for i in numba.prange(n):
        found += i ** 0.5
    return found
"""


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "setup", "statement"),
    [("onnxruntime", ONNX, "session.run(None, dict(x=x))"), ("numba", NUMBA, "total(1_000_000)")],
    ids=["onnxruntime", "numba"],
)
def test_a_real_thread_pool_gets_the_cores_and_its_spinning_passes(tmp_path, library, setup, statement):
    if not importlib.util.find_spec(library):
        unavailable(library)
    (tmp_path / "pooled.py").write_text(f"{setup}\ndef f(): return {statement}")
    statements = {"pooled": "import pooled; pooled.f()", "asks": "open('cores', 'w').write(str(cores(0)))"}
    trials, _ = one_set(write_statements(tmp_path, "from os import sched_getaffinity as cores", statements))
    assert (tmp_path / "cores").read_text() == str(os.sched_getaffinity(0))
    assert [(trial.status, trial.outside) for trial in trials["pooled"]] == [("ok", None)] * 4


def test_preemption_is_taken_off_only_where_it_is_other_programs_time_in_every_batch():
    preempted = {"seconds": 5.0, "calls": 1000, "on_core": 1.0, "preemptions": 1}
    undisturbed = {"seconds": 2.0, "calls": 1, "on_core": 2.1, "preemptions": 0}
    slept, served = {"seconds": 3.0, "calls": 1000}, preempted | {"preemptions": 900}
    assert without_preemption([preempted, undisturbed]) == [1.0, 2.0]
    assert [without_preemption([preempted, each]) for each in (slept, served)] == [None, None]


@linux_only
def test_a_short_sleep_stays_in_the_time_of_a_long_batch(tmp_path):
    statements = {"naps": "if next(turns) % 200 == 0: time.sleep(0.002)"}
    trials, _ = one_set(write_statements(tmp_path, "turns = itertools.count()", statements), 20)
    calls, seconds = (sum(getattr(each, key) for each in trials["naps"]) for key in ("calls", "wall"))
    assert seconds >= (calls // 200 - 1) * 0.002 > 0


@linux_only
def test_preemption_stays_in_the_time_of_a_worker_that_has_a_child():
    code = """
import ast, subprocess
from benchseal.kinds.functions.worker import loops, stopwatch
def is_corrected():
    loop, reply = loops.Loop(ast.parse("pass").body, []), {}
    for _ in range(20):
        stopwatch.Stopwatch().time(loop, (), (), reply)
    return "on_core" in reply
assert is_corrected()
with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
    assert not is_corrected()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
