"""The time that benchseal reports for JAX, numba, ONNX Runtime and an async function, and a model's starts.

Each peer is the library's own advice: `timeit` after a first call, with `block_until_ready` for JAX, and a
loop of awaits inside one event loop for the async function, as pyperf's `bench_async_func` has it.

Usage: library_times.py [RUNS [jax|numba|onnxruntime|async|model ...]]
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from figures import figure
from peers import quietly
from python_work import repeats_of_timeit, runs_asked, sealed

from benchseal.text import duration

SOURCES = {
    "jax": """
import jax
x, compiled = jax.numpy.ones((512, 512)), jax.jit(lambda x: jax.numpy.tanh(x @ x) @ x)
def f(): return compiled(x)
""",
    "numba": """
import numba, numpy
@numba.njit(parallel=True, cache=True)
def total(xs):
    found = 0.0
    for i in numba.prange(len(xs)):
        found += numpy.sin(xs[i])
    return found
x = numpy.linspace(0, 1, 300_000)
def f(): return total(x)
""",
    "onnxruntime": """
import numpy, onnx, onnxruntime
GRAPH = "twice (float[384, 384] x) => (float[384, 384] z) { y = MatMul(x, x) z = MatMul(y, x) }"
model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> ' + GRAPH)
session, x = onnxruntime.InferenceSession(model.SerializeToString()), numpy.ones((384, 384), "float32")
def f(): return session.run(None, {"x": x})
""",
    "async": """
import asyncio
async def f():
    for _ in range(10):
        await asyncio.sleep(0)
""",
}
AWAITS = """
import asyncio, statistics, time, work
async def repeat():
    began = time.perf_counter()
    for _ in range(5000):
        await work.f()
    return (time.perf_counter() - began) / 5000
print(statistics.median(asyncio.run(repeat()) for _ in range(5)))
"""
MODEL = """
import os, torch
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).eval().requires_grad_(False)
with open(os.environ["STARTS"], "a") as file: print(os.getpid(), file=file)
def make(seed): return (torch.randn(4, 128, 256, generator=torch.Generator().manual_seed(seed)),)
def once(x): return model(x)
def twice(x): return (model(x), model(x))[1]
"""
CAMPAIGN = """
name = "model"
functions = {{ arguments = "model:make", python = {python} }}
variants.twice = {{ function = "model:twice", env.STARTS = "{folder}/twice.starts" }}
variants.once = {{ function = "model:once", env.STARTS = "{folder}/once.starts" }}
"""


def recommended(folder: Path, name: str) -> float:
    """Return the median seconds of a call, timed as the library advises."""
    if name == "async":
        return float(quietly([sys.executable, "-c", AWAITS], folder))
    statement = "f().block_until_ready()" if name == "jax" else "f()"
    return statistics.median(repeats_of_timeit(folder, f"from work import f; {statement}", statement))


def reported(folder: Path, name: str, runs: int) -> None:
    (folder / "work.py").write_text(SOURCES[name])
    ours, theirs = [], []
    for _ in range(runs):
        result = sealed(folder, "timeit", "--python", sys.executable, "-s", "from work import f", "f()")
        ours.append(result["measurements"][0]["median"])
        theirs.append(recommended(folder, name))
    own, peer = statistics.median(ours), statistics.median(theirs)
    figure(
        f"Time reported for {name}: distance from its own recommended timing",
        100 * abs(own / peer - 1),
        "%",
        at_most=10,
        detail=f"{duration(own)} against {duration(peer)}; cores: {max(result['cores'].values())}; "
        f"medians of {runs}",
    )


def starts(folder: Path, runs: int) -> None:
    (folder / "model.py").write_text(MODEL)
    (folder / "campaign.toml").write_text(CAMPAIGN.format(python=json.dumps(sys.executable), folder=folder))
    counts, taken, found = [], [], 0
    for _ in range(runs):
        began = time.perf_counter()
        found += sealed(folder, "run", "--direct")["comparisons"][0]["verdict"] == "faster"
        taken.append(time.perf_counter() - began)
        counts.append(max(len(each.read_text().split()) for each in folder.glob("*.starts")))
        for each in folder.glob("*.starts"):
            each.unlink()
    figure(
        "A 4-layer transformer with a 2× difference: most starts of a variant's process",
        max(counts),
        "",
        at_most=8,
        detail=f"{', '.join(map(str, counts))}; found in {found} of {runs}, "
        f"in a median of {statistics.median(taken):.0f} s",
    )


if __name__ == "__main__":
    for part in sys.argv[2:] or [*SOURCES, "model"]:
        with tempfile.TemporaryDirectory() as scratch:
            if part == "model":
                starts(Path(scratch), runs_asked(1))
            else:
                reported(Path(scratch), part, runs_asked(2))
