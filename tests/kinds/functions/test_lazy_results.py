"""Work that a call only promises is done inside the clock, for functions, statements and tests alike."""

import importlib.util

import campaigns
import pytest
from functions_support import errors, least_seconds, one_set, write, write_statements, write_suite
from support import unavailable

from benchseal.errors import InputError

NAP = 2e-3
LAZY = f"""
import asyncio, concurrent.futures, time
pool = concurrent.futures.ThreadPoolExecutor(1)
def make(seed): return (seed,)
def nap(x):
    time.sleep({NAP})
    return x
def eager(x): return [nap(x)]
def generator(x): yield nap(x)
def mapped(x): return map(nap, [x])
async def coroutine(x):
    await asyncio.sleep({NAP})
    return [x]
async def stream(x): yield (await coroutine(x))[0]
async def coroutine_of_generator(x): return generator(x)
def future(x): return pool.submit(eager, x)
def list_of_futures(x): return [pool.submit(nap, x)]
"""
KINDS = ["generator", "mapped", "coroutine", "stream", "coroutine_of_generator", "future", "list_of_futures"]


def test_a_lazy_function_is_finished_and_its_answer_compared(tmp_path):
    code = LAZY + "def wrong(x): yield x + 1\n"
    trials, _ = one_set(write(tmp_path, ["eager", *KINDS, "wrong"], code=code), 2)
    assert {name: least_seconds(trials[name]) >= NAP for name in KINDS} == dict.fromkeys(KINDS, True)
    assert "wrong answer" in errors(trials["wrong"])[0]


def test_a_statement_finishes_what_it_drops_or_only_assigns(tmp_path):
    statements = {
        "dropped": "generator(1)",
        "assigned": "result = mapped(1)",
        "in_a_loop": "for x in [1]:\n    coroutine(x)",
        "awaited": "await coroutine(1)",
        "own_event_loop": "asyncio.run(coroutine(1))",
        "read_later": "items = generator(1)\nassert next(items) == 1",
    }
    trials, _ = one_set(write_statements(tmp_path, LAZY, statements), 2)
    assert [name for name in statements if least_seconds(trials[name]) < NAP] == []


def test_a_setup_and_its_statement_share_one_event_loop(tmp_path):
    setup = "import asyncio\nawait asyncio.sleep(0)\nloop = asyncio.get_running_loop()"
    statements = {"same": "await asyncio.sleep(0)\nassert asyncio.get_running_loop() is loop"}
    assert errors(one_set(write_statements(tmp_path, setup, statements))[0]["same"]) == []


def test_a_benchmark_is_finished_and_its_test_gets_an_untouched_result(tmp_path):
    tests = {
        "test_generator": "assert next(benchmark(generator, 7)) == 7",
        "test_coroutine": "assert asyncio.run(benchmark(coroutine, 7)) == [7]",
        "test_pedantic": "assert list(benchmark.pedantic(generator, (7,), rounds=2)) == [7]",
    }
    code = LAZY + "".join(f"def {name}(benchmark): {body}\n" for name, body in tests.items())
    assert least_seconds(one_set(write_suite(tmp_path, code, tests), 2)[0]["only"]) >= NAP


def test_what_cannot_be_waited_for_is_bad_input_with_its_type(tmp_path):
    if not importlib.util.find_spec("polars"):
        unavailable("polars")
    statements = {"endless": "itertools.repeat(1)", "plan": "import polars; polars.LazyFrame([1]).sum()"}
    with pytest.raises(InputError) as caught:
        campaigns.start(write_statements(tmp_path, "", statements))
    endless, plan = caught.value.problems
    assert ("repeat" in endless, "islice" in endless) == (True, True)
    assert ("LazyFrame" in plan, "collect()" in plan) == (True, True)


JAX = """
import os, types, jax
assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
x, box = jax.numpy.ones((700, 700)), types.SimpleNamespace()
f = jax.jit(lambda x: dict(y=x @ x @ x))
"""


@pytest.mark.slow
def test_jax_is_timed_by_its_work_and_not_by_its_dispatch(tmp_path, monkeypatch):
    """The products are 1.4 billion operations, which no core does in a millisecond."""
    if not importlib.util.find_spec("jax"):
        unavailable("JAX")
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    statements = {"dropped": "f(x)", "stored": "box.y = f(x)"}
    trials, _ = one_set(write_statements(tmp_path, JAX, statements, top="cpus = [0]"), 2)
    assert [name for name in statements if least_seconds(trials[name]) < 1e-3] == []


def test_a_users_own_setting_of_jaxs_memory_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    statements = {"reads": "assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'true'"}
    assert errors(one_set(write_statements(tmp_path, "import os", statements))[0]["reads"]) == []
