"""Instruction counts, by the real cachegrind."""

import subprocess

import pytest
from campaigns import write
from support import cli, cli_json, linux_only, tool

import benchseal
from benchseal.kinds.commands import instruction_count
from benchseal.process import Outcome

pytestmark = linux_only
LOOP = b"#include <stdlib.h>\nint main(int c, char **v) { for (volatile long n = atol(v[1]); n; n--); }"


@pytest.fixture
def loop(tmp_path):
    tool("valgrind")
    subprocess.run(
        [tool("gcc"), "-static", "-O1", "-x", "c", "-", "-o", tmp_path / "loop"], input=LOOP, check=True
    )
    return tmp_path


def test_a_small_change_is_refuted_in_three_blocks_and_never_called_slower(loop):
    flags = ["--metric", "instructions", "--margin", "0.001", "--no-worse-than", "0.005"]
    result = cli_json("compare", *flags, "./loop 2000000", "./loop 2020000", cwd=loop, expect=1)
    (row,) = result["comparisons"]
    assert (round(1 / row["speedup"], 3), row["replicates"]["a"]["blocks"]) == (1.01, 3)
    assert (row["unit"], result["claims"][0]["status"]) == (instruction_count.find_counter().unit, "refuted")
    assert "in instructions" in result["summary"]
    assert "slower" not in cli("show", cwd=loop).stdout
    assert benchseal.verify(result["path"]).ok


@pytest.mark.slow
def test_children_are_counted_and_one_that_is_killed_fails_the_trial(loop):
    flags = ["compare", "--metric", "instructions", "-w", "0"]
    result = cli_json(*flags, "./loop 9000000; true", "./loop 9000000; ./loop 9000000; true", cwd=loop)
    assert result["comparisons"][0]["speedup"] == pytest.approx(0.5, abs=0.01)
    assert "have it wait for them" in cli(*flags, "./loop 99999999999 &", cwd=loop, expect=3).stderr


@pytest.mark.parametrize(
    ("written", "count"),
    [
        ("# started\n\n1234567,,instructions:u,501200,100.00,,\n", 1234567),
        ("1234567,,instructions:u,250600,49.98,,\n", None),
        ("<not supported>,,instructions:u,0,100.00,,\n", None),
    ],
)
def test_a_hardware_count_must_cover_the_whole_run(tmp_path, written, count):
    (tmp_path / "counts").write_text(written)
    if count:
        assert instruction_count.HARDWARE.total(tmp_path, Outcome("exited")) == count
    else:
        with pytest.raises(instruction_count.UncountedError, match="only part"):
            instruction_count.HARDWARE.total(tmp_path, Outcome("exited"))


def test_a_time_cannot_be_taken_under_a_counter(tmp_path):
    with pytest.raises(benchseal.InputError, match=r"metrics\.latency: counting instructions slows"):
        benchseal.start(write(tmp_path, tables="[metrics.work]\ncount = 'instructions'"))
