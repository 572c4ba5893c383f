"""What `cargo bench` prints, with Rust's own harness and with criterion."""

import pytest
from tool_output import problem, text, values

CARGO, CRITERION = text("cargo-bench.txt"), text("criterion.txt")
OWN = {"large": 4841.78, "small": 104.7}
ESTIMATES = {
    "sum": 165.96,
    "a sum whose name is too long for its column": 11798,
    "sized/bytes": 6499.7,
    "sized/elements": 868.15,
}


def running(program, build="0"):
    return f"     Running benches/{program}.rs (target/release/deps/{program}-{build * 16})\n"


def test_times_are_in_nanoseconds_and_changes_are_no_times(read):
    assert values(read(CARGO)) == OWN
    assert values(read(CRITERION)) == ESTIMATES
    assert {(s.unit, s.better) for s in read(CARGO + CRITERION).samples} == {("ns", "lower")}


def test_one_run_may_hold_both_kinds(read):
    assert values(read(CARGO + CRITERION)) == OWN | ESTIMATES


def test_criterion_reads_the_same_without_progress_lines_and_in_colour(read):
    quiet = "\n".join(line for line in CRITERION.splitlines() if not line.startswith("Benchmarking"))
    assert values(read(quiet.replace("165.96 ns", "\x1b[1m165.96 ns\x1b[0m"))) == ESTIMATES


def test_throughput(read):
    samples = read(CRITERION, select="sized/*:throughput").samples
    assert [(s.value, s.unit, s.better) for s in samples] == [
        (pytest.approx(600.99 * 2**20), "B/s", "higher"),
        (73.72e6, "elem/s", "higher"),
    ]
    assert values(read(CARGO, select="large:throughput")) == {"": 846e6}


def test_a_benchmark_may_print_between_its_name_and_its_result(read):
    assert values(read('test a b ... noise\n{"torn\nbench:  20125757 ns/iter (+/- 36270)\n')) == {
        "a b": 20125757
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CARGO.replace("... ignored, no data", "... FAILED"), "slow failed"),
        (CARGO.replace("result: ok", "result: FAILED"), "its test result is FAILED"),
        (CARGO.replace("2 measured", "3 measured"), "says 3 measured, but 2"),
        (CARGO.replace("104.70", "0.00"), "not a measurement"),
        (CARGO.replace("104.70", "104,70"), "not a measurement"),
        (CARGO[: CARGO.index("test result")], "truncated"),
        (CARGO[: CARGO.index("test small")] + CARGO.replace("large", "other"), "stopped before"),
        (CARGO + "error: could not compile `other`\n", "cargo bench failed"),
        ("running 0 tests\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured;\n", "no result"),
        (CRITERION[: CRITERION.index("sized/bytes   ")], "it ends in sized/bytes"),
        (CRITERION.replace("sum                     time:", "lost"), "sum failed: it has no result"),
        (CRITERION.replace("165.96", "NaN"), "not a measurement"),
        (CARGO + CARGO, "Add 2>&1"),
    ],
)
def test_failures_and_gaps_are_refused(read, content, cause):
    assert cause in problem(read(content))


def test_namesakes_are_told_apart_by_their_program(read):
    def names(*programs):
        return list(values(read("".join(line + CARGO for line in programs), select="small*")))

    assert names(running("a"), running("a")) == ["small"]
    assert names(running("a"), running("b")) == ["small target=a", "small target=b"]
    assert names(running("a"), running("a", "1")) == ["small target=a", "small target=a#2"]
