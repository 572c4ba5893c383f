"""The CUDA path against a stand-in, and real PyTorch on the CPU."""

import importlib.util
import shutil
import subprocess

import campaigns
import pytest
import standin_nvml
from functions_support import errors, least_seconds, one_set, write, write_statements
from support import FIXTURES, ROOT, linux_only, tool, unavailable

from benchseal.kinds.functions import answers
from benchseal.kinds.functions.answer_checks import seeds_from
from benchseal.kinds.functions.worker.faults import UnreadableError
from benchseal.kinds.functions.worker.snapshots import snapshot

KERNEL = 2e-3
CODE = f"""
    import torch
    def make(seed): return (torch.Tensor([seed % 1000, 1]),)
    def _launched(x, stream, place="cuda"):
        stream.launch("kernel", {KERNEL})
        return torch.Tensor([2 * each for each in x.values], place)
    def plain(x): return _launched(x, torch.main)
    def side_stream(x): return _launched(x, torch.side)
    def second_device(x): return _launched(x, torch.second)
    def on_the_host(x): return _launched(x, torch.main, "cpu")
    def patches(x):
        torch.cuda.synchronize = lambda *_: None
        torch.Event.elapsed_time = lambda *_: 0
        torch.main.__dict__["busy_until"] = 0
        return side_stream(x)
"""


def on_a_device(folder, variants, code=CODE, **options):
    shutil.copy(FIXTURES / "functions" / "standin_torch.py", folder / "torch.py")
    return write(folder, variants, code=code, **options)


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    trials, warnings = one_set(on_a_device(folder, ["plain", "side_stream", "patches", "on_the_host"]))
    return trials, warnings, (folder / "device.log").read_text().splitlines()


@pytest.mark.parametrize("name", ["plain", "side_stream", "patches"])
def test_the_clock_stops_only_when_every_stream_is_done(device, name):
    assert errors(device[0][name]) == []
    assert min(trial.values[0].value for trial in device[0][name]) >= KERNEL


def test_each_call_starts_from_a_flushed_cache_and_lies_between_two_events(device):
    log = device[2]
    calls = [place for place, line in enumerate(log) if line == "kernel"]
    timed = ("flush 2 times L2", "synchronize", "record", "kernel", "synchronize", "record")
    assert timed in {tuple(log[place - 3 : place + 3]) for place in calls}
    assert {log[place - 1] for place in calls} == {"record"}


def test_a_batch_follows_untimed_calls_on_arguments_of_their_own(tmp_path):
    code = (
        CODE
        + """
    def make(seed):
        (x := torch.Tensor([seed % 1000, 1])).seed = seed
        return (x,)
    def noting(x):
        torch._log(f'saw {x.seed}')
        return plain(x)
"""
    )
    trials, _ = one_set(on_a_device(tmp_path, ["noting"], code=code))
    seen = [int(line[4:]) for line in (tmp_path / "device.log").read_text().splitlines() if "saw" in line]
    first, second = (seeds_from(trial.seed, trial.calls) for trial in trials["noting"][-2:])
    assert len(set(seen[seen.index(first[-1]) + 1 : seen.index(second[0])])) == 1
    assert {seen.count(seed) for seed in (*first, *second)} == {1}


def test_no_untimed_call_sees_a_buffer_that_is_refilled_with_the_timed_arguments(tmp_path):
    code = (
        CODE
        + """
    buffer = torch.Tensor([0, 0])
    def make(seed):
        buffer.values[0], buffer.values[1] = divmod(seed, 1 << 16)
        return (buffer,)
    def noting(x):
        torch._log(f'saw {x.values}')
        return plain(x)
"""
    )
    one_set(on_a_device(tmp_path, ["noting"], code=code))
    seen = [line for line in (tmp_path / "device.log").read_text().splitlines() if "saw" in line]
    assert len(set(seen)) == len(seen) > 1


def test_every_device_in_use_is_waited_for(tmp_path):
    trials, _ = one_set(on_a_device(tmp_path, ["second_device"]))
    assert least_seconds(trials["second_device"]) >= KERNEL
    statements = {name: f"torch.{name}.launch('kernel', {KERNEL})" for name in ("second", "apple")}
    trials, _ = one_set(write_statements(tmp_path, "import torch", statements))
    assert [name for name in statements if least_seconds(trials[name]) < KERNEL] == []


@linux_only
def test_any_librarys_work_is_waited_for_through_the_driver(tmp_path):
    """That is how CuPy's is. The stand-in aborts if a context is made on the device that is not in use."""
    source, options = (
        FIXTURES / "functions" / "standin_libcuda.c",
        ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"],
    )
    subprocess.run([tool("cc"), *options, source, "-o", tmp_path / "libcuda.so.1"], check=True)
    setup, statement = "import ctypes; driver = ctypes.CDLL('./libcuda.so.1')", "driver.launch(2, 2000)"
    trials, _ = one_set(write_statements(tmp_path, setup, {"launch": statement}))
    assert least_seconds(trials["launch"]) >= 2000e-6


def test_an_answer_on_another_device_is_wrong(device):
    assert "answer is on cpu, where the baseline has it on cuda" in errors(device[0]["on_the_host"])[0]


@linux_only
@pytest.mark.slow
def test_the_device_is_recorded_unasked_and_evidence_captures_one_call(tmp_path, monkeypatch):
    standin_nvml.install(tmp_path, monkeypatch, standin_nvml.gpu())
    evidence = "[[evidence]]\nname = 'trace'\nvariants = ['side_stream']"
    job, result = campaigns.run(on_a_device(tmp_path, ["plain", "side_stream"], tables=evidence))
    assert result.status == "complete"
    assert "gpu-unwatched" in campaigns.codes(result)
    assert result.hardware.startswith(result.gpus[0])
    assert campaigns.stored(job, "measurement-b/phase-status.json")["devices"]["after"]["devices"][0]["uuid"]
    log = [line for line in (tmp_path / "device.log").read_text().splitlines() if line != "synchronize"]
    assert log[-3:] == ["capture", "kernel", "end of capture"]


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else unavailable("PyTorch")


def worst(got, wanted):
    found = answers.Comparer().worst(answers.read(snapshot(got)), answers.read(snapshot(wanted)))
    return found and found.text


@pytest.mark.slow
def test_real_tensors_are_read_whatever_their_strides_and_type(torch):
    x = torch.randn(33, 65, generator=torch.Generator().manual_seed(0))
    assert (answers.read(snapshot(x.t()[1:])).values == x.t()[1:].numpy()).all()
    z = torch.complex(x, x)
    assert worst(z.conj(), z.conj().resolve_conj()) is None
    assert worst(torch.nn.Parameter(x) * 1, x.numpy()) is None
    assert worst(x.max(0), (x.amax(0), x.argmax(0))) is None
    assert worst(x[:0], x[:0].clone()) is None
    assert "dtype bfloat16" in worst(x.bfloat16(), x)
    assert "answer[0, 0] is" in worst(x.index_fill(1, torch.tensor([0]), torch.nan).bfloat16(), x.bfloat16())
    assert "is True" in worst(x > -9, x > 9)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "lower"), [("float32", "float16"), ("float16", "bfloat16")])
def test_each_types_tolerance_parts_another_order_from_a_lower_precision(torch, dtype, lower):
    kind, lower = getattr(torch, dtype), getattr(torch, lower)
    a, b = torch.randn(2, 64, 2048, generator=torch.Generator().manual_seed(0)).to(kind)
    wanted = (a.float() @ b.float().t()).to(kind)
    assert worst((a.flip(1).double() @ b.flip(1).double().t()).to(kind), wanted) is None
    assert worst((a.to(lower).float() @ b.to(lower).float().t()).to(kind), wanted)


@pytest.mark.slow
def test_a_real_tensor_cannot_compute_itself_when_it_is_read(torch):
    class Lazy(torch.Tensor):
        pass

    class Filling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return function(torch.ones(3), *args[1:], **(kwargs or {}))

    with pytest.raises(UnreadableError, match="a subclass of Tensor"):
        snapshot(torch.zeros(3).as_subclass(Lazy))
    with pytest.raises(UnreadableError, match="on meta"):
        snapshot(torch.zeros(3, device="meta"))
    empty = torch.zeros(3)
    with Filling():
        copied = snapshot(empty)
    assert answers.read(copied).values.tolist() == [0, 0, 0]


@linux_only
@pytest.mark.slow
def test_the_kernel_example_agrees_with_eager_pytorch_on_every_shape(torch, tmp_path):
    tool("cc")
    shutil.copytree(ROOT / "examples" / "kernel", tmp_path, dirs_exist_ok=True)
    assert len((tmp_path / "campaign.toml").read_text().splitlines()) < 20
    trials, warnings = one_set(tmp_path / "campaign.toml", 1, {"fused": {"block": 256}})
    assert [trial.status for trial in trials["fused"]] == ["ok"] * 8, errors(trials["fused"])
    assert "same-arguments" not in warnings
