"""Which suites each driver finds, and how it would build them. None of the tools runs here."""

import json

import pytest
from repositories import put

from benchseal.kinds.suites.drivers import cmake_build, load_driver
from benchseal.kinds.suites.drivers.garbage import iterations_spanning_collections
from benchseal.kinds.suites.executor import typical_try

INCLUDE = "#include <benchmark/benchmark.h>\n"
VITEST = json.dumps({"devDependencies": {"vitest": "^4"}})


@pytest.mark.parametrize(
    ("tool", "files", "found"),
    [
        ("google-benchmark", {"CMakeLists.txt": "", "b/CMakeLists.txt": "", "b/b.cc": INCLUDE}, ["."]),
        ("google-benchmark", {"cpp/CMakeLists.txt": "", "cpp/b.cpp": INCLUDE, "b.cc": INCLUDE}, ["cpp"]),
        (
            "google-benchmark",
            {"CMakeLists.txt": "", "copy/include/benchmark/benchmark.h": "", "copy/test/b.cc": INCLUDE},
            [],
        ),
        ("criterion", {"Cargo.toml": "[workspace]", "a/Cargo.toml": "criterion.workspace = true"}, ["."]),
        (
            "criterion",
            {"a/Cargo.toml": "[dev-dependencies.criterion]", "b/Cargo.toml": "# criterion = 1"},
            ["a"],
        ),
        ("vitest", {"package.json": VITEST, "lib/package.json": "{}", "lib/a.bench.ts": ""}, ["."]),
        ("vitest", {"web/package.json": '{"scripts": {"bench": "vitest --run bench"}}'}, ["web"]),
        ("vitest", {"package.json": VITEST, "a.test.ts": ""}, []),
        ("vitest", {"package.json": "{}", "a.bench.ts": ""}, []),
        (
            "pytest",
            {"a/setup.py": "", "a/tests/test_a.py": "def test_a(\n  data,\n  benchmark,\n): ..."},
            ["a"],
        ),
        ("pytest", {"setup.py": "", "test_a.py": "pytestmark = pytest.mark.benchmark"}, ["."]),
        ("pytest", {"setup.py": "", "test_a.py": "def test_benchmark(data): benchmark(data)"}, []),
    ],
)
def test_detection(tmp_path, tool, files, found):
    put(tmp_path, files)
    folders = load_driver(tool).detect([tmp_path / name for name in files])
    assert [each.relative_to(tmp_path).as_posix() for each in folders] == found


def test_a_package_of_a_workspace_is_installed_from_the_top_with_its_own_package_manager(tmp_path):
    put(tmp_path, {"pnpm-lock.yaml": "", "packages/a b/package.json": '{"scripts": {"build": "tsc"}}'})
    script = load_driver("vitest").build(tmp_path / "packages" / "a b", [])[-1]
    assert script.startswith("cd ../.. && pnpm install --frozen-lockfile")
    assert script.endswith("cd 'packages/a b' && pnpm run build")


def test_only_the_options_that_turn_benchmarks_on_are_set(tmp_path, monkeypatch):
    wanted = ["BUILD_BENCHMARKS", "FOO_BENCH", "FOO_ENABLE_BENCHMARKING"]
    others = ["FOO_DISABLE_BENCHMARKS", "USE_SYSTEM_BENCHMARK", "BENCHMARK_ENABLE_LTO", "FOO_WORKBENCH"]
    put(tmp_path, {"CMakeLists.txt": "".join(f'option({name} "" OFF)\n' for name in wanted + others)})
    monkeypatch.chdir(tmp_path)
    assert cmake_build._switches() == wanted


@pytest.mark.parametrize(
    ("count", "seconds", "iterations"),
    [(0, 0, 1), (100, 0.005, 1), (100, 0.04, 20), (10, 0.1, 500), (1, 0.5, 1000)],
)
def test_a_slice_spans_more_collections_the_more_they_cost(count, seconds, iterations):
    survey = {"iterations": 1000, "seconds": 1.0, "collections": [{"count": count, "seconds": seconds}]}
    assert iterations_spanning_collections(survey) == iterations


@pytest.mark.parametrize(
    ("tries", "chosen", "left"),
    [
        ([(2, 2.2), (1, 1.1), (2.1, 2.3), (9, 9)], (1, 1.1), 1),
        ([(2, 2.2), (2, 1.1), (2.1, 2.3), (2, 5), (1.9, 2.1), (9, 9)], (1.9, 2.1), 1),
        ([(1, 1), (1, 2), (1, 3)], (1, 2), 0),
    ],
)
def test_a_layout_keeps_a_typical_pair_and_not_one_sides_lucky_slice(tries, chosen, left):
    tries = iter(tries)
    assert (typical_try(tries), len(list(tries))) == (chosen, left)
