import json

import pytest
from support import FIXTURES, cli, cli_json, sample

from benchseal.cli.inspect import inspect
from benchseal.errors import InputError

TOOLS = FIXTURES / "tools"


@pytest.mark.parametrize(
    ("name", "code", "format", "shown"),
    [
        ("nvbench.json", 0, "nvbench", "skipped: copy N=0"),
        ("aiperf.json", 0, "aiperf", "output tokens"),
        ("criterion.txt", 0, "criterion", "11.8 µs"),
        ("ncu-details.csv", 0, "ncu", "96,912"),
        ("valgrind-overrun.log", 1, "valgrind", "Invalid write of size 4"),
        (
            "compute-sanitizer-no-gpu.log",
            1,
            "compute-sanitizer",
            "compute-sanitizer-no-gpu.log: the GPU code was not",
        ),
        ("defects.c", 1, "unknown", "defects.c: is in no format"),
    ],
)
def test_text_and_json_tell_the_same_story(capsys, name, code, format, shown):
    assert inspect(TOOLS / name) == code
    assert shown in capsys.readouterr().out
    assert inspect(TOOLS / name, json=True) == code
    document = json.loads(capsys.readouterr().out)
    assert (document["format"], document["ok"]) == (format, code == 0)


def test_a_pattern_can_be_tried_on_a_file(capsys):
    assert inspect(TOOLS / "cargo-bench.txt", pattern=r"bench: +([\d,.]+)", json=True) == 0
    samples = json.loads(capsys.readouterr().out)["samples"]
    assert [(s["name"], s["value"]) for s in samples] == [
        ("test large bench", 4.84178e-6),
        ("test small bench", 1.047e-7),
    ]
    for options in ({"pattern": "("}, {"pattern": "x"}, {"pattern": "(x)", "select": "x"}):
        with pytest.raises(InputError, match="--pattern"):
            inspect(TOOLS / "cargo-bench.txt", **options)


def test_devices(capsys):
    assert inspect(sample("nvidia-smi/h100-load.txt")) == 0
    assert "1980 MHz" in capsys.readouterr().out


def test_the_command_line(tmp_path):
    samples = cli_json("inspect", TOOLS / "vllm.json", "--select", "p99_ttft_ms")["samples"]
    key = ["backend=vllm model_id=small num_prompts=50 request_rate=inf", ""]
    figure = {"name": "", "value": 71.25, "unit": "ms", "better": "lower"}
    assert samples == [figure | {"key": key, "work": {"requests": 50}}]
    assert "does not exist" in cli("inspect", tmp_path / "absent", expect=2).stderr
