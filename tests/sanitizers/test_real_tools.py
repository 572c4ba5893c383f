"""The presets, run with the real tools. The NVIDIA ones need no GPU to fail or to read a report."""

import os
import re
import shutil
import subprocess

import pytest
from namespaces import alone
from nsight import beside_ncu, put_nsys_on_path
from support import FIXTURES, linux_only, tool

from benchseal.sanitizers import detect, steps

pytestmark = linux_only


def build(folder, *flags):
    program = folder / "defects"
    subprocess.run(
        [tool("gcc"), "-g", "-pthread", *flags, FIXTURES / "tools" / "defects.c", "-o", program], check=True
    )
    return str(program)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def instrumented(tmp_path_factory):
    return build(tmp_path_factory.mktemp("instrumented"), "-fsanitize=address,undefined")


def run(step, program, folder, prefix=()):
    if step.executable:
        tool(step.executable)
    out, stdout, stderr = folder / "100% out", folder / "stdout", folder / "stderr"
    out.mkdir()
    with stdout.open("wb") as to_stdout, stderr.open("wb") as to_stderr:
        for command in step.commands(program, out):
            done = subprocess.run(
                [*prefix, *command],
                stdout=to_stdout,
                stderr=to_stderr,
                env=os.environ | step.env(out),
                cwd=out,
            )
            if done.returncode:
                break
    return step.read(out, stdout, stderr, done.returncode)


def outcome(reading):
    return reading.status, "\n".join([*reading.findings, *reading.problems])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "defect", "status", "text"),
    [
        ("memcheck", "none", "clean", ""),
        ("memcheck", "overrun", "findings", "Invalid write of size 4 at main (defects.c:17)"),
        ("memcheck", "leak", "findings", "definitely lost"),
        ("memcheck", "abort", "unavailable", "SIGABRT"),
        ("memcheck", "fail", "unavailable", "exited with 1"),
        ("helgrind", "race", "findings", "Possible data race"),
    ],
)
def test_valgrind(plain, tmp_path, name, defect, status, text):
    found, said = outcome(run(steps("valgrind", tools=[name])[0], [plain, defect], tmp_path))
    assert (found, text in said) == (status, True), said


def test_valgrind_sees_through_a_shell_that_hides_the_output_and_the_exit_code(plain, tmp_path):
    script = ["sh", "-c", '"$0" overrun 2>/dev/null; exit 0', plain]
    assert run(steps("valgrind")[0], script, tmp_path).status == "findings"


@pytest.mark.parametrize("flags", [[], ["-q"], ["-v"], ["--time-stamp=yes"]])
def test_valgrind_run_by_hand_is_detected(plain, tmp_path, flags):
    done = subprocess.run([tool("valgrind"), *flags, f"--log-file={tmp_path}/log", plain, "overrun"])
    reading = detect([tmp_path / "log"], done.returncode)
    assert (reading.status, reading.errors) == ("findings", 1)


@pytest.mark.parametrize(
    ("defect", "status", "text"),
    [
        ("none", "clean", ""),
        ("overrun", "findings", "heap-buffer-overflow"),
        ("overflow", "findings", "signed integer overflow"),
        ("fail", "unavailable", "exited with 1"),
    ],
)
def test_the_compilers_sanitizers(instrumented, tmp_path, defect, status, text):
    found, said = outcome(run(steps("sanitizer")[0], [instrumented, defect], tmp_path))
    assert (found, text in said) == (status, True), said


def test_a_program_built_without_a_sanitizer_is_not_clean(plain, tmp_path):
    status, said = outcome(run(steps("sanitizer")[0], [plain, "overrun"], tmp_path))
    assert (status, "-fsanitize" in said) == ("unavailable", True)


@pytest.mark.slow
@pytest.mark.parametrize("step", steps("compute-sanitizer"), ids=lambda step: step.suffix)
def test_compute_sanitizer_takes_the_flags_and_says_whether_the_program_ran(tmp_path, step):
    """Without a driver it never starts the program, so this shows nothing of a checked run."""
    status, said = outcome(run(step, ["touch", str(tmp_path / "started")], tmp_path))
    assert (status, "before first instrumented API call" in said) == ("unavailable", True), said
    assert "only part of it was checked" not in said
    assert ("may never have started" in said) is not (tmp_path / "started").exists(), said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "program", "text"), [(["--bogus"], "true", "usage"), ([], "./absent", "doesn't exist")]
)
def test_compute_sanitizer_that_cannot_start(tmp_path, args, program, text):
    status, said = outcome(run(steps("compute-sanitizer", args=args)[0], [program], tmp_path))
    assert (status, text in said) == ("unavailable", True), said


REPORT = "extras/samples/sharedBankConflicts/transposeCoalesced.ncu-rep"


@pytest.mark.slow
def test_ncu_takes_the_flags_and_profiles_nothing(plain, tmp_path):
    status, said = outcome(run(steps("ncu")[0], [plain], tmp_path))
    assert status == "unavailable"
    assert "CUDA driver" in said or "no kernel" in said


@pytest.mark.slow
def test_the_ncu_preset_exports_a_real_report(tmp_path):
    (step,) = steps("ncu")
    shutil.copy(beside_ncu(REPORT), tmp_path / "profile.ncu-rep")
    (tmp_path / "stdout").write_bytes(subprocess.check_output(step.commands(["unused"], tmp_path)[1]))
    (kernel,) = step.read(tmp_path, tmp_path / "stdout", tmp_path / "stderr", 0).kernels
    assert (kernel.launches, kernel.mean_ns) == (1, 1420832)
    assert (kernel.metrics["registers_per_thread"], kernel.metrics["dram_read_bytes"]) == (24, 268457472)
    assert {"barrier_stalls", "long_scoreboard_stalls", "shared_bytes_per_block"} <= set(kernel.metrics)


def requested_metrics(folder):
    return next(
        word for word in steps("ncu")[0].commands(["unused"], folder)[0] if word.startswith("--metrics")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chip", "dram"),
    [
        ("tu102", ["dram__bytes_read.sum", "dram__bytes_write.sum"]),
        ("gh100", ["dram__bytes_read.sum", "dram__bytes_write.sum"]),
        ("gb202", ["dram__bytes_op_read.sum", "dram__bytes_op_write.sum"]),
        ("ga10b", []),
        ("gb10b", []),
        ("gb20b", []),
    ],
)
def test_ncu_is_asked_only_for_what_the_chip_has(tmp_path, chip, dram):
    listing = subprocess.check_output([tool("ncu"), "--query-metrics", "--chips", chip], text=True)
    has = set(re.findall(r"(?m)^\w+__\w+", listing))
    *names, pattern = requested_metrics(tmp_path).partition("=")[2].split(",")
    assert {name.partition(".")[0] for name in names if not name.startswith("launch__")} <= has
    matched = sorted(
        f"{name}.sum" for name in has if re.search(pattern.removeprefix("regex:"), f"{name}.sum")
    )
    assert matched == [*dram, "lts__t_bytes.sum"]


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["dram__bytes_", "dram__bytes_op_"])
def test_ncu_understands_the_pattern_and_either_name_is_read(tmp_path, prefix):
    export = ["ncu", "--import", beside_ncu(REPORT), "--csv", "--page=raw", "--print-units=base"]
    page = subprocess.check_output([*export, requested_metrics(tmp_path)], text=True)
    (tmp_path / "page").write_text(page.replace("dram__bytes_", prefix), encoding="utf-8")
    (kernel,) = detect([tmp_path / "page"], 0).kernels
    assert (kernel.metrics["dram_read_bytes"], kernel.metrics["dram_write_bytes"]) == (268457472, 265940992)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--csv", "--page raw", "--csv --page raw", "--csv --print-units base"])
def test_every_ncu_page_gives_the_same_kernel(tmp_path, flags):
    (tmp_path / "page").write_bytes(
        subprocess.check_output(["ncu", "--import", beside_ncu(REPORT), *flags.split()])
    )
    reading = detect([tmp_path / "page"], 0)
    (kernel,) = reading.kernels
    assert (reading.status, kernel.name) == ("recorded", "transposeCoalesced(float *, float *, int, int)")
    assert (kernel.mean_ns, kernel.metrics["registers_per_thread"]) == (pytest.approx(1420832, rel=1e-3), 24)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "text"), [([], "captured nothing"), (["--capture-range=none"], "no CUDA kernel")]
)
def test_nsys_takes_the_flags_and_an_empty_profile_is_unavailable(plain, tmp_path, monkeypatch, args, text):
    put_nsys_on_path(monkeypatch, tmp_path)
    status, said = outcome(run(steps("nsys", args=args)[0], [plain], tmp_path, alone()))
    assert (status, text in said) == ("unavailable", True), said
