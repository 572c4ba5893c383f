"""A CMake project of 50 benchmarks in ten programs of Google Benchmark, for suites.py."""

import json
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from peers import quietly

PARTS = [f"part{number}" for number in range(10)]
KINDS = ("Hash", "Sort", "Lookup", "Format", "Grow")  # the last two allocate
NAMES = [f"{part}:{kind}" for part in PARTS for kind in KINDS]
BASELINE = "compare.py on --benchmark_repetitions=10"

CMAKE = f"""cmake_minimum_required(VERSION 3.16)
project(parts CXX)
find_package(benchmark REQUIRED)
foreach(part {" ".join(PARTS)})
  add_executable(${{part}} ${{part}}.cc)
  target_link_libraries(${{part}} benchmark::benchmark_main)
endforeach()
"""
CODE = """#include <algorithm>
#include <benchmark/benchmark.h>
#include <list>
#include <string>
#include <unordered_map>

volatile unsigned long sink;
unsigned long unused(unsigned long x) {{
{padding}  return x;
}}

const std::vector<int> numbers = [] {{
  std::vector<int> made;
  for (int i = 0; i < {size}; i++) made.push_back(i * 7919 % 1009);
  return made;
}}();
const std::unordered_map<int, int> table = [] {{
  std::unordered_map<int, int> made;
  for (int i = 0; i < {size}; i++) made[i * 7] = i;
  return made;
}}();
std::vector<int> scratch;

#define WORK __attribute__((noinline)) void
WORK Hash() {{ auto h = sink; for (int n : numbers) h = (h ^ n) * 1099511628211; sink = h; }}
WORK Sort() {{ scratch = numbers; std::sort(scratch.begin(), scratch.end()); }}
WORK Lookup() {{ unsigned long found = 0; for (int n : numbers) found += table.count(n); sink = found; }}
WORK Format() {{ std::string text; for (int n : numbers) text += std::to_string(n); sink = text.size(); }}
WORK Grow() {{ std::list<int> all(numbers.begin(), numbers.end()); benchmark::DoNotOptimize(all); }}

template <void (*work)(), int rounds> void Repeat(benchmark::State& state) {{
  for (auto _ : state) for (int round = 0; round < rounds; round++) work();
}}
"""


def write(folder: Path, padding: Mapping[int, int], slower: str | None = None) -> None:
    """Write the project. `padding` moves the code of those programs, and `slower` does a tenth more work."""
    (folder / "CMakeLists.txt").write_text(CMAKE)
    (folder / ".gitignore").write_text("/build\n/*.json\n")
    for number, part in enumerate(PARTS):
        steps = range(padding.get(number, 0))
        filler = "".join(f"  x = x * {2 * step + 3} ^ x >> {step + 1};\n" for step in steps)
        code = CODE.format(size=100 + 40 * number, padding=filler)
        for kind in KINDS:
            rounds = 11 if slower == f"{part}:{kind}" else 10
            code += f'BENCHMARK(Repeat<{kind}, {rounds}>)->Name("{kind}");\n'
        (folder / f"{part}.cc").write_text(code)


def _run(folder: Path, count: int, label: str, parts: Sequence[str] = PARTS) -> dict[str, Path]:
    """Build and run the programs as their users do, and return each one's JSON file."""
    quietly(["cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"], folder)
    quietly(["cmake", "--build", "build", "--target", *parts], folder)
    files = {part: folder / f"{part}-{label}.json" for part in parts}
    for part, file in files.items():
        quietly([f"build/{part}", f"--benchmark_repetitions={count}", f"--benchmark_out={file}"], folder)
    return files


def own_figures(folder: Path, count: int, parts: Sequence[str] = PARTS) -> dict[str, float]:
    """Return each benchmark's median seconds."""
    times: dict[str, list[float]] = {}
    for part, file in _run(folder, count, "own", parts).items():
        for row in json.loads(file.read_text())["benchmarks"]:
            if row["run_type"] == "iteration":
                times.setdefault(f"{part}:{row['name']}", []).append(row["real_time"] * 1e-9)
    return {name: statistics.median(each) for name, each in times.items()}


def peer_names(folder: Path, slower: str, padding: Mapping[int, int], parts: Sequence[str]) -> list[str]:
    """Return the benchmarks that compare.py finds over 3% slower at p < 0.05, with ten runs of each side."""
    script = os.environ.get("COMPARE_PY", "/usr/share/benchmark/compare.py")  # Debian's libbenchmark-tools
    write(folder, {})
    old = _run(folder, 10, "old", parts)
    write(folder, padding, slower)
    new, report, names = _run(folder, 10, "new", parts), folder / "report.json", []
    for part in parts:
        files = [str(old[part]), str(new[part])]
        quietly([sys.executable, script, "--dump_to_json", str(report), "benchmarks", *files], folder)
        for row in json.loads(report.read_text()):
            change = statistics.median(each["time"] for each in row["measurements"])
            if row["name"] in KINDS and row["utest"]["time_pvalue"] < 0.05 and change > 0.03:
                names.append(f"{part}:{row['name']}")
    return names
