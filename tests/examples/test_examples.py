"""Each example as a whole campaign, in a copy.

A shared machine cannot promise a close timing result, so only effects of several times are asserted.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from models import gguf_model
from support import BENCHSEAL, ROOT, cli, cli_json, linux_only, tool

pytestmark = [pytest.mark.slow, linux_only]


def copy(example, tmp_path):
    ignored = shutil.ignore_patterns(".benchseal", "build", "*.gguf", "softmax-c*")
    return shutil.copytree(ROOT / "examples" / example, tmp_path / example, ignore=ignored)


def run(folder, file, **variables):
    """A finished run's result, once its seal has verified and its exit code agrees with its claims."""
    settings = [f"--set={name}={value}" for name, value in variables.items()]
    command = [*BENCHSEAL, "run", file, "--direct", "--json", *settings]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode in (0, 1), done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == any(claim["status"] != "holds" for claim in result["claims"])
    cli("verify", result["path"])
    return result


def statuses(result):
    return [claim["status"] for claim in result["claims"]]


def test_softmax_on_the_cpu_holds_its_claim(tmp_path):
    tool("valgrind")
    result = run(copy("softmax", tmp_path), "cpu.toml")
    assert statuses(result) == ["holds"]
    assert sorted(each["case"]["cols"] for each in result["comparisons"]) == [64, 1024, 4096]


def test_softmax_with_a_planted_overrun_is_blocked(tmp_path):
    tool("valgrind")
    result = cli_json(
        "run", "cpu.toml", "--direct", "--set=overrun=1", cwd=copy("softmax", tmp_path), expect=3
    )
    assert [(claim["status"], claim["blocked"]) for claim in result["claims"]] == [("undecided", True)]
    assert "Invalid write of size 4" in json.dumps(result["evidence"])
    assert "Invalid write of size 4" in (Path(result["path"]) / "data" / "report.html").read_text(
        encoding="utf-8"
    )


def test_softmax_for_cuda_compiles(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    folder = copy("softmax", tmp_path)
    flags = ["-std=c++17", "-arch=sm_80", "--Werror=all-warnings", "-DPLANT_OVERRUN=1"]
    subprocess.run(["nvcc", *flags, "harness.cpp", "cuda.cu", "-o", "softmax-cuda"], cwd=folder, check=True)
    assert "usage" in subprocess.run([folder / "softmax-cuda"], capture_output=True, text=True).stderr


def shortened_llama(tmp_path, blocks):
    """The example with no warm-up and the fewest blocks that still give an interval."""
    folder = copy("llama", tmp_path)
    for path in folder.glob("*.toml"):
        measure = f"[measure]\nblocks = {blocks}\nwarmup = 0\n\n"
        text = re.sub(r"\[measure\][^\[]*", measure, path.read_text(encoding="utf-8"))
        path.write_text(text, encoding="utf-8")
    return folder


def test_llama_bench_is_tuned_and_compared(tmp_path):
    tool("llama-bench")
    folder = shortened_llama(tmp_path, 6)
    # With so short a prompt, the example's own sizes would tie, and tuning would take all its time.
    text = (folder / "bench.toml").read_text(encoding="utf-8").replace("[8, 64]", "[1, 8]")
    (folder / "bench.toml").write_text(text, encoding="utf-8")
    result = run(folder, "bench.toml", model=gguf_model(), prompt=8)
    (comparison,) = result["comparisons"]
    assert comparison["low"] <= comparison["speedup"] <= comparison["high"]
    tuned = next(each for each in result["measurements"] if each["variant"] == "batched")
    assert (tuned["unit"], tuned["config"]["ubatch"] in (1, 8)) == ("tokens/s", True)


def test_two_llama_servers_are_compared(tmp_path):
    tool("llama-server")
    folder = shortened_llama(tmp_path, 3)
    text = (folder / "servers.toml").read_text(encoding="utf-8")
    text = text.replace("[load]", "[load]\nmax_lag = 60").replace("[1, 4]", "[2]").replace("[4]", "[2]")
    (folder / "servers.toml").write_text(text, encoding="utf-8")
    result = run(folder, "servers.toml", model=gguf_model(), requests=2, prompt=8, tokens=3)
    metrics = ["throughput", "ttft", "latency", "service_ready", "service_peak_rss"]
    assert [each["metric"] for each in result["comparisons"]] == metrics
    assert all(each["replicates"][name]["blocks"] == 3 for each in result["comparisons"] for name in "ab")
    assert [(each["requests"], each["output_tokens"]) for each in result["loads"]] == [(12, 3)] * 2
    assert all(8 <= each["input_tokens"] <= 9 for each in result["loads"])
    assert result["measurements"][-1]["median"] > gguf_model().stat().st_size
    assert [(each["compared"], each["baseline_compared"] > 0) for each in result["agreement"]] == [(12, True)]
    assert len(statuses(result)) == 2
