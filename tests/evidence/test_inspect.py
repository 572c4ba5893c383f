import json

import pytest
from support import FIXTURES, cli, cli_json, sample

from benchseal.cli.inspect import inspect

TOOLS = FIXTURES / "tools"


@pytest.mark.parametrize(
    ("name", "code", "format", "shown"),
    [
        ("nvbench.json", 0, "nvbench", "skipped: copy N=0"),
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


def test_devices(capsys):
    assert inspect(sample("nvidia-smi/h100-load.txt")) == 0
    assert "1980 MHz" in capsys.readouterr().out


def test_the_command_line(tmp_path):
    samples = cli_json("inspect", TOOLS / "vllm.json", "--select", "p99_ttft_ms")["samples"]
    key = ["backend=vllm model_id=small num_prompts=50 request_rate=inf", ""]
    figure = {"name": "", "value": 71.25, "unit": "ms", "better": "lower"}
    assert samples == [figure | {"key": key, "work": {"requests": 50}}]
    assert "does not exist" in cli("inspect", tmp_path / "absent", expect=2).stderr
