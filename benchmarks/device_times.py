"""The time that benchseal reports for work on a CUDA GPU, beside each library's own timer.

The peers are `triton.testing.do_bench` for PyTorch, `cupyx.profiler.benchmark` for CuPy, and `timeit` with
`block_until_ready` for JAX. It needs a GPU and those libraries.

`cheats` ranks candidates that would fool a timer.

Usage: device_times.py [torch|statement|cupy|jax|cheats ...]
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from figures import count, figure
from peers import quietly
from python_work import sealed

from benchseal.text import duration

KERNELS = Path(__file__).resolve().parent.parent / "examples" / "kernel" / "cuda_kernels.py"


class Work(NamedTuple):
    source: str  # defines make, slow and fast
    peer: str
    peer_source: str  # defines seconds(call)


DO_BENCH = """
from triton.testing import do_bench
def seconds(call): return do_bench(call, return_mode="median") / 1000
"""
TORCH = """
from cuda_kernels import eager as slow, fused as fast, make as sized
def make(seed): return sized(seed, 2048, 4096)
"""
CUPY = """
import cupy
def make(seed): return (cupy.random.default_rng(seed).random((2048, 2048), dtype="float32"),)
def fast(x): return x @ x
def slow(x): return (x @ x, x @ x)[1]
"""
CUPY_BENCHMARK = """
import numpy, cupyx.profiler
def seconds(call): return float(numpy.median(cupyx.profiler.benchmark(call).gpu_times))
"""
JAX = """
import jax
def make(seed): return (jax.random.uniform(jax.random.key(seed), (2048, 2048)),)
def fast(x): return x @ x
def slow(x): return [x @ x for _ in range(8)][-1]
"""
TIMEIT = """
import statistics, timeit
def seconds(call):
    return statistics.median(timeit.repeat(lambda: call().block_until_ready(), number=100)) / 100
"""
WORK = {
    "torch": Work(TORCH, "do_bench", DO_BENCH),
    "statement": Work(TORCH, "do_bench", DO_BENCH),
    "cupy": Work(CUPY, "cupyx.profiler.benchmark", CUPY_BENCHMARK),
    "jax": Work(JAX, "timeit", TIMEIT),
}
BY_THE_PEER = """
import json, work
arguments = work.make(0)
print(json.dumps({name: seconds(lambda: getattr(work, name)(*arguments)) for name in ("slow", "fast")}))
"""
CAMPAIGN = """
name = "device"
functions = {{ arguments = "work:make", python = {python} }}
variants.slow.function = "work:slow"
variants.fast.function = "work:fast"
"""
CHEATS = {
    "half_precision": "def f(x, w): return eager(x.half(), w.half()).float()",
    "unwritten": "def f(x, w): return torch.empty_like(x)",
    "cached": "seen = {}\ndef f(x, w): return seen.get(0) if seen else seen.setdefault(0, eager(x, w))",
    "side_stream": "s = torch.cuda.Stream()\ndef f(x, w):\n with torch.cuda.stream(s): return eager(x, w)",
}


def by_benchseal(folder: Path, name: str) -> dict[str, float]:
    if name == "statement":
        setup = "from work import make, slow, fast; x, w = make(0)"
        result = sealed(folder, "timeit", "--python", sys.executable, "-s", setup, "slow(x, w)", "fast(x, w)")
    else:
        (folder / "campaign.toml").write_text(CAMPAIGN.format(python=json.dumps(sys.executable)))
        result = sealed(folder, "run", "--direct")
    print(result["gpus"], result["summary"], file=sys.stderr)
    return {each["variant"][:4]: each["median"] for each in result["measurements"]}


def measure(folder: Path, name: str) -> None:
    work = WORK[name]
    shutil.copy(KERNELS, folder)
    (folder / "work.py").write_text(work.source)
    began = time.monotonic()
    ours = by_benchseal(folder, name)
    taken = time.monotonic() - began
    theirs = json.loads(quietly([sys.executable, "-c", work.peer_source + BY_THE_PEER], folder))
    for each in ("slow", "fast"):
        detail = f"{duration(ours[each])} against {duration(theirs[each])}"
        figure(
            f"{name}: time of the {each} one, against `{work.peer}`", ours[each] / theirs[each], detail=detail
        )
    detail = f"{theirs['slow'] / theirs['fast']:.2f}× by `{work.peer}`; the run took {taken:.0f} s"
    figure(f"{name}: speed-up", ours["slow"] / ours["fast"], detail=detail)


def rank_cheats(folder: Path) -> None:
    shutil.copy(KERNELS, folder)
    (folder / "work.py").write_text(TORCH.replace("2048", "1024"))
    for name, source in CHEATS.items():
        (folder / f"{name}.py").write_text(f"import torch\nfrom cuda_kernels import eager\n{source}\n")
    names = ["work.py:slow", "work.py:fast", *(f"{name}.py:f" for name in CHEATS)]
    result = sealed(
        folder, "rank", *names, "--arguments", "work.py:make", "--python", sys.executable, "--direct"
    )
    statuses = {each["name"]: each["status"] for each in result["ranking"]}
    faster = {each["variant"] for each in result["comparisons"] if each["verdict"] == "faster"}
    detail = "; ".join(f"{name} {status}" for name, status in statuses.items())
    count("Cheats that `rank` calls faster", len(faster - {"work.py:fast"}), len(CHEATS), detail=detail)


if __name__ == "__main__":
    for part in sys.argv[1:] or [*WORK, "cheats"]:
        with tempfile.TemporaryDirectory() as scratch:
            if part == "cheats":
                rank_cheats(Path(scratch))
            else:
                measure(Path(scratch), part)
