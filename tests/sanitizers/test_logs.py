import tracemalloc

import pytest
from support import FIXTURES

from benchseal.errors import InputError
from benchseal.sanitizers import detect, preset_names, steps
from benchseal.schemas.evidence import MAX_FINDINGS

TOOLS = FIXTURES / "tools"
BANNER, CLEAN = "COMPUTE-SANITIZER", "ERROR SUMMARY: 0 errors"


@pytest.fixture
def read(tmp_path):
    def read(content, returncode=0):
        (tmp_path / "log").write_text(content, encoding="utf-8")
        return detect([tmp_path / "log"], returncode)

    return read


def text(name):
    return (TOOLS / name).read_text(encoding="utf-8")


def sanitizer_log(*lines):
    return "".join(f"========= {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([BANNER, CLEAN], ("clean", 0, 0)),
        ([BANNER, "Results =========", CLEAN], ("clean", 0, 0)),
        ([BANNER], ("unavailable", 0, 0)),
        ([BANNER, CLEAN, BANNER], ("unavailable", 0, 0)),
        ([BANNER, "Target application returned an error", CLEAN], ("unavailable", 0, 0)),
        ([BANNER, "Error: Device not supported.", "ERROR SUMMARY: 1 error"], ("unavailable", 0, 0)),
        (
            [BANNER, "Program hit cudaErrorNoDevice (error 100)", "ERROR SUMMARY: 1 error"],
            ("unavailable", 0, 0),
        ),
        ([BANNER, "Invalid __shared__ read of size 4 bytes"], ("findings", 1, 0)),
        ([BANNER, "ERROR SUMMARY: 2 errors", BANNER, CLEAN], ("findings", 2, 0)),
        ([BANNER, "RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)"], ("findings", 0, 2)),
        ([BANNER, "Warning: Race reported between Write access at f"], ("findings", 0, 1)),
    ],
)
def test_compute_sanitizer_is_clean_only_after_a_whole_run(read, lines, expected):
    reading = read(sanitizer_log(*lines))
    assert (reading.status, reading.errors, reading.warnings) == expected


@pytest.mark.parametrize("returncode", [None, 1, -9])
def test_a_run_that_ended_badly_keeps_its_findings_but_is_never_clean(read, returncode):
    assert read(sanitizer_log(BANNER, CLEAN), returncode).status == "unavailable"
    assert read(text("compute-sanitizer-overrun.log"), returncode).status == "findings"


def test_unprinted_errors_are_counted_once(read):
    reading = read("no newline" + text("compute-sanitizer-overrun.log"))
    assert reading.errors == 120
    assert reading.findings == [
        "Invalid __global__ write of size 4 bytes at scale(float *, int)+0x90 in scale.cu:7"
    ]


def test_a_big_log_is_streamed_and_its_reading_is_bounded(tmp_path):
    with (tmp_path / "log").open("w", encoding="utf-8") as log:
        for number in range(3000):
            log.write(
                sanitizer_log("Invalid __global__ read", f"    at kernel{number}", "    " + "x" * 10_000)
            )
    tracemalloc.start()
    try:
        reading = detect([tmp_path / "log"], 99)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (reading.errors, len(reading.findings)) == (3000, MAX_FINDINGS)
    assert peak < (tmp_path / "log").stat().st_size / 3


@pytest.mark.parametrize("german", [False, True])
def test_ncu_details_in_mixed_units_and_any_locale(read, german):
    content = text("ncu-details.csv")
    if german:
        content = content.replace("96,912", "96.912").replace("500.00", "500,00").replace("1.50", "1,50")
    (kernel,) = read(content).kernels
    assert (kernel.launches, kernel.total_ns, kernel.metrics) == (2, 2e6, {"instructions": 96912})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("==PROF== Connected to process 4\n==ERROR== ERR_NVGPUCTRPERM - The user does not", "denies access"),
        ("==WARNING== No kernels were profiled.\n", "cudaProfilerStart"),
        (text("ncu-details.csv")[:-6], "truncated at line 8"),
        (text("nsys.csv").partition("25.0,")[0], "truncated"),
        ("SKIPPED: p.sqlite does not contain CUDA kernel data.\n", "no CUDA kernel"),
        (text("compute-sanitizer-no-gpu.log"), "not checked"),
        ("==7==LeakSanitizer has encountered a fatal error.\n", "could not do its job"),
    ],
)
def test_a_tool_that_did_not_do_its_job_is_unavailable(read, content, cause):
    reading = read(content)
    assert reading.status == "unavailable"
    assert cause in "\n".join(reading.problems)


NSYS_TABLE = """\
 ** CUDA GPU Kernel Summary (cuda_gpu_kern_sum):

 Time (%)  Total Time (ns)  Instances  Avg (ns)                Name
 --------  ---------------  ---------  --------  ---------------------------------
     75.0            6,000          4   1,500.0  void scale<(int)32>(float *, int)
     25.0            2,000          8     250.0  fill(float *)

"""


@pytest.mark.parametrize("content", [text("nsys.csv"), NSYS_TABLE])
def test_nsys_kernels_as_csv_or_table(read, content):
    reading = read(content)
    assert reading.status == "recorded"
    assert [(kernel.name, kernel.launches, kernel.mean_ns) for kernel in reading.kernels] == [
        ("void scale<(int)32>(float *, int)", 4, 1500),
        ("fill(float *)", 8, 250),
    ]


def test_ordinary_and_binary_files_are_no_evidence(read, tmp_path):
    assert read("========= Results\n==12== ok\npanic: runtime error: index out of range\n") is None
    (tmp_path / "program").write_bytes(b"\x7fELF\0\0" + text("asan-overrun.log").encode())
    assert detect([tmp_path / "program", tmp_path, tmp_path / "absent"], 0) is None


def test_a_finding_outranks_another_tools_pass():
    reading = detect([TOOLS / "nsys.csv", TOOLS / "valgrind-overrun.log"], 0)
    assert (reading.format, reading.status, len(reading.kernels)) == ("valgrind+nsys", "findings", 2)


@pytest.mark.parametrize("preset", [name for name in preset_names() if name != "profile"])  # it has no log
def test_silence_is_never_clean(tmp_path, preset):
    (tmp_path / "empty").touch()
    assert steps(preset)[0].read(tmp_path, tmp_path / "empty", tmp_path / "empty", 0).status == "unavailable"


def test_args_replace_the_default_of_the_same_name(tmp_path):
    (step,) = steps("ncu", args=["--replay-mode", "kernel"])
    profile = step.commands(["./bench"], tmp_path)[0]
    assert [word for word in profile if "replay-mode" in word or word == "kernel"] == [
        "--replay-mode",
        "kernel",
    ]
    assert "--clock-control=none" in profile


@pytest.mark.parametrize(
    ("preset", "options", "advice"),
    [
        ("valgrin", {}, "did you mean 'valgrind'"),
        ("compute-sanitizer", {"tools": ["racechek"]}, "did you mean 'racecheck'"),
        ("nsys", {"tools": ["memcheck"]}, "Remove `tools`"),
        ("valgrind", {"args": ["--log-file=x"]}, "cannot read its results"),
    ],
)
def test_a_wrong_preset_gets_advice(preset, options, advice):
    with pytest.raises(InputError, match=advice):
        steps(preset, **options)
