"""`benchseal suite` at its defaults, with the real Google Benchmark, criterion, vitest and pytest."""

import json
import os
from pathlib import Path

import pytest
from repositories import commit, put
from support import ROOT, cli, cli_json, linux_only, tool, unavailable

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]
TOOLS = ROOT / ".tools"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    return tmp_path / "a repo"


def installed(path):
    return path if path.exists() else unavailable(path.name)


def refuted(repo):
    """Run the gate, which must fail, and return the result and each benchmark's comparison of time."""
    result = cli_json("suite", cwd=repo, expect=1)
    assert "refuted" in [claim["status"] for claim in result["claims"]], result["summary"]
    assert [each["status"] for each in result["fairness"] if each["check"] == "code"] == ["passed"]
    return result, {
        each["case"]["benchmark"]: each for each in result["comparisons"] if each["metric"] == "time"
    }


def is_much_slower(comparison):
    return comparison["verdict"] == "slower" and comparison["speedup"] < 1 / 1.5


CMAKE = """cmake_minimum_required(VERSION 3.16)
project(sums CXX)
option(SUMS_BUILD_BENCHMARKS "" OFF)
add_executable(unrelated does_not_compile.cc)
if(SUMS_BUILD_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_library(sums SHARED sums.cc)
  add_executable(changed changed.cc)
  target_link_libraries(changed sums benchmark::benchmark_main)
  add_executable(same same.cc)
  target_link_libraries(same benchmark::benchmark_main)
endif()
"""
CHANGED_CC = """#include <benchmark/benchmark.h>
void work(); void prepare();
void Work(benchmark::State& state) { for (auto _ : state) work(); }
BENCHMARK(Work)->Name("Work<int*>(a+b)[{1}, 2]")->Arg(8)->Unit(benchmark::kMicrosecond);
void SetUp(benchmark::State& state) {
  prepare();
  for (auto _ : state) for (volatile int i = 0; i < 1000; i++);
}
BENCHMARK(SetUp);
"""
SAME_CC = """#include <benchmark/benchmark.h>
void Name(benchmark::State& state) {
  for (auto _ : state) { auto name = __FILE__; benchmark::DoNotOptimize(name); }
}
BENCHMARK(Name);
"""


def sums_cc(factor):
    spin = "for (volatile int i = 0; i < %d; i++);"
    return f"void work() {{ {spin % (1000 * factor)} }} void prepare() {{ {spin % (1000 * factor**6)} }}"


@pytest.mark.parametrize("version", ["1.7", "1.9"])
def test_google_benchmark(repo, monkeypatch, version):
    tool("cmake")
    if version == "1.9":
        monkeypatch.setenv("CMAKE_PREFIX_PATH", str(installed(TOOLS / "suites")))
    else:
        installed(Path("/usr/include/benchmark"))
    files = {
        "CMakeLists.txt": CMAKE,
        "changed.cc": CHANGED_CC,
        "same.cc": SAME_CC,
        "does_not_compile.cc": "?",
    }
    commit(repo, files | {"sums.cc": sums_cc(1)})
    put(repo, {"sums.cc": sums_cc(4)})
    result, times = refuted(repo)
    assert is_much_slower(times["changed:Work<int*>(a+b)[{1}, 2]/8"])
    assert not is_much_slower(times["changed:SetUp"])
    assert times["same:Name"]["verdict"] == "unchanged"
    cli("verify", result["path"])


CARGO = """[package]
name = "sums"
version = "0.1.0"
edition = "2021"
[features]
timed = []
[dev-dependencies]
criterion = { version = "0.3", default-features = false }
[profile.bench]
opt-level = 0
[[bench]]
name = "changed"
harness = false
required-features = ["timed"]
[[bench]]
name = "same"
harness = false
"""
DEBIAN = (
    '[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "/usr/share/cargo/registry"\n'
)
SPIN_RS = "use criterion::*; fn spin(n: u64) -> u64 { (0..n).map(black_box).sum() }\n"
MAIN_RS = "\ncriterion_group!(benches, all); criterion_main!(benches);"
CHANGED_RS = """fn all(c: &mut Criterion) {
    let mut group = c.benchmark_group("long");
    group.measurement_time(std::time::Duration::from_secs(3600));
    group.bench_function("work (1)", |b| b.iter(|| spin(1000 * FACTOR)));
    group.bench_function("set-up", |b| {
        b.iter_batched(|| spin(1000 * FACTOR), |_| spin(1000), BatchSize::SmallInput)
    });
}"""


def test_criterion(repo):
    tool("cargo")
    installed(Path("/usr/share/cargo/registry/criterion-0.3.6"))

    def changed(factor):
        return {"benches/changed.rs": f"{SPIN_RS}const FACTOR: u64 = {factor};\n{CHANGED_RS}{MAIN_RS}"}

    same = 'fn all(c: &mut Criterion) { c.bench_function("spin", |b| b.iter(|| spin(9))); }'
    files = {"Cargo.toml": CARGO, ".cargo/config.toml": DEBIAN, "src/lib.rs": ""}
    commit(repo, files | {"benches/same.rs": SPIN_RS + same + MAIN_RS} | changed(1))
    put(repo, changed(4))
    _, times = refuted(repo)
    assert is_much_slower(times["sums/changed:long/work (1)"])
    assert not is_much_slower(times["sums/changed:long/set-up"])
    # One of criterion's dependencies, unicode-linebreak, generates its tables in an order left to chance.
    programs = list(repo.parent.glob("work/checkouts/*/tree/target/release/deps/same-" + "[0-9a-f]" * 16))
    first, second = (each.read_bytes() for each in programs)
    assert (times["sums/same:spin"]["verdict"] == "unchanged") == (first == second)


# `hot` runs the same code in both, but the second's objects have too many shapes for the JIT to specialise.
# `churn` allocates as much in both, but the second keeps it for longer, and pays only at a collection.
LIBRARY_JS = """
const points = Array.from({ length: 1000 }, (_, i) => ({ [`tag${WORSE ? i % 10 : 0}`]: 0, x: 1, y: 2, z: 3 }))
export function hot() {
  let sum = 0
  for (const { x, y, z } of points) sum += x + y + z
  return sum
}
class Item { constructor(next) { this.next = next } }
const kept = new Array(WORSE ? 20000 : 1).fill(null)
let place = 0
export function churn() {
  let list = null
  for (let i = 0; i < 100; i++) list = new Item(list)
  kept[place = (place + 1) % kept.length] = list
}
"""
BENCH_JS = {
    4: """import { bench, describe } from 'vitest'
import { churn, hot } from './dist/library.js'
describe('library', () => {
  bench('jit', () => { hot() })
  bench('gc', churn)
  bench.skip('later', () => {})
})
""",
    5: """import { test } from 'vitest'
import { churn, hot } from './dist/library.js'
test('library', async ({ bench }) => {
  await bench('jit', () => { hot() }).run()
  await bench('gc', churn).run()
})
test.skip('later', () => {})
""",
}
APART_JS = {
    4: "import { bench } from 'vitest'\nbench('root', () => { Math.sqrt(2) })",
    5: "import { test } from 'vitest'\ntest('root', ({ bench }) => bench('2', () => { Math.sqrt(2) }).run())",
}


@pytest.mark.parametrize("version", [4, 5])
def test_vitest_shows_a_regression_in_the_jit_and_one_in_garbage_collection(repo, monkeypatch, version):
    monkeypatch.setenv("PATH", f"{installed(TOOLS / 'suites' / 'bin')}{os.pathsep}{os.environ['PATH']}")
    vitest = installed(TOOLS / f"vitest-{version}") / "node_modules" / "vitest"
    manifest = {
        "type": "module",
        "scripts": {"build": "mkdir dist && cp library.js dist"},
        "devDependencies": {"vitest": f"file:{vitest}"},
    }
    files = {
        "package.json": json.dumps(manifest),
        ".npmrc": "ignore-scripts=true",
        "a.bench.js": BENCH_JS[version],
        "apart.bench.js": APART_JS[version],
    }
    commit(repo, files | {"library.js": f"const WORSE = false{LIBRARY_JS}"})
    put(repo, {"library.js": f"const WORSE = true{LIBRARY_JS}"})
    _, times = refuted(repo)
    assert [times.pop(name)["verdict"] for name in list(times) if "apart" in name] == ["unchanged"]
    assert set(times) == {"a.bench.js > library > jit", "a.bench.js > library > gc"}
    assert all(map(is_much_slower, times.values())), times


EXTENSION_C = """#include <Python.h>
static PyObject *work(PyObject *s, PyObject *a) { for (volatile long i = 0; i < COUNT; i++); Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"work", work, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", 0, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
SETUP_PY = """from setuptools import Extension, setup
fast = Extension("sums.fast", ["fast.c"])
setup(name="sums", package_dir={"": "src"}, packages=["sums"], ext_modules=[fast])
"""
# Cycles that are kept for a while need full collections, which come once in tens of thousands of calls.
CHURN_PY = """from collections import deque
keep = deque(maxlen=KEPT).append
def churn():
    cycle = []
    cycle.append(cycle)
    keep(cycle)
"""
TESTS_PY = """import pytest
from sums import churn, fast
def test_gc(benchmark): benchmark(churn.churn)
def test_fixture(benchmark): benchmark(fast.work)
@pytest.mark.benchmark
def test_codspeed_mark(): fast.work()
def test_skipped(benchmark): pytest.skip()
"""


def test_pytest_builds_each_checkouts_extension_and_shows_a_regression_in_garbage_collection(repo):
    def sources(count, kept):
        return {
            "fast.c": EXTENSION_C.replace("COUNT", count),
            "src/sums/churn.py": CHURN_PY.replace("KEPT", kept),
        }

    tool("cc")
    commit(
        repo,
        {"setup.py": SETUP_PY, "src/sums/__init__.py": "", "test_sums.py": TESTS_PY} | sources("2000", "1"),
    )
    put(repo, sources("8000", "100_000"))
    _, times = refuted(repo)
    assert set(times) == {f"test_sums.py::test_{name}" for name in ("fixture", "codspeed_mark", "gc")}
    assert all(map(is_much_slower, times.values())), times
