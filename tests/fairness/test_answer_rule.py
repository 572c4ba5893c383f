"""The rule by which revisions' answers are compared, on output that the test writes."""

import io
import itertools
import random
from pathlib import Path

import pytest

from benchseal.fairness.answer import compare_answers, quoted_lines
from benchseal.fairness.answer_lines import Answer, CheckoutNames, Difference, Printed, answer_lines


def judged(old, new):
    """`old` and `new` give the text of a run, or its whole answer, from the number of runs before it."""
    numbers, order = itertools.count(), []

    def run(names):
        order.extend(names)
        given = [{"old": old, "new": new}[name](next(numbers)) for name in names]
        return [Answer(0, each.splitlines(), {}) if isinstance(each, str) else each for each in given]

    ((finding, difference),) = compare_answers(run, "old", ["new"])
    return finding, difference, order


@pytest.mark.parametrize(
    ("old", "new", "line", "expected", "found"),
    [
        ("a\nb\nc", "a\nx\nc", 2, "b", "x"),
        ("a\nb\nc", "a\nc", 2, "b", None),
        ("a\nb", "a\nb\nc", 3, None, "c"),
        ("a\nb", "", 1, "a", None),
        ("a\nb", "b\na", 1, "a", "b"),
        ("pid {}\nsum 5", "pid {}\nsum 6", 2, "sum 5", "sum 6"),
        ("pid {}\nsum 5", "pid {}\nerror\nsum 5", 2, None, "error"),
        ("5 rows in 20 ms", "6 rows in 10 ms", 1, "5 rows in 20 ms", "6 rows in 10 ms"),
        ("took 2 s\nsum 5", "took 1 s\nsum 6", 2, "sum 5", "sum 6"),
        ("5 samples", "6 samples", 1, "5 samples", "6 samples"),
    ],
)
def test_a_stable_line_that_differs_fails(old, new, line, expected, found):
    finding, difference, order = judged(old.format, new.format)
    assert (finding.status, finding.reason_code) == ("failed", "line-differs")
    assert order[:5] == ["old", "new", "old", "new", "old"]
    if "error" not in new:  # beside a line that varies, either of two may be the new one
        assert (finding.details, difference[2:]) == ({"line": line}, (expected, found))


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("at {}\nsum 5".format, "at {}\nsum 5".format, "same-answer"),
        (lambda n: "tick\n" * (n + 1) + "sum 5", lambda n: "tick\n" * (n + 1) + "sum 5", "same-answer"),
        (lambda n: f"12:00:0{min(n, 1)}\nok", lambda n: f"12:00:0{min(n, 1)}\nok", "same-answer"),
        ("{}".format, "other".format, "no-stable-line"),
        ("".format, "other".format, "no-stable-line"),
        ("ok".format, lambda n: "ok" if n > 1 else "retrying", "unconfirmed"),
    ],
)
def test_lines_that_vary_are_skipped(old, new, code):
    assert judged(old, new)[0].reason_code == code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("done in 20 ms", "done in 9 ms"),
        ("done in 1.2s", "done in 900ms"),
        ("real 0m1.20s", "real 0m0.90s"),
        ("3 passed in 0.02 seconds", "3 passed in 0.01 seconds"),
        ("total 0:01:05", "total 0:00:59"),
        ('{"sum": 5, "elapsed": 0.2}', '{"sum": 5, "elapsed": 0.1}'),
        ("wall_ms=20 sum=5", "wall_ms=9 sum=5"),
    ],
)
def test_a_difference_only_in_a_duration_is_unchecked(old, new):
    finding = judged(lambda _: old, lambda _: new)[0]
    assert (finding.status, finding.reason_code) == ("unchecked", "only-durations")


@pytest.mark.parametrize("keys", [2, 3, 8])
def test_lines_in_a_random_order_do_not_fail_by_chance(keys):
    rng = random.Random(keys)

    def shuffled(_):
        return "\n".join(map(str, rng.sample(range(keys), keys)))

    assert sum(judged(shuffled, shuffled)[0].status == "failed" for _ in range(1000)) <= 1


def test_exit_codes_and_files_count_too():
    def writing(code=0, **files):
        return lambda n: Answer(code, [], {"log": str(n), **files})

    assert judged(writing(), writing(1))[0].details == {"expected": 0, "found": 1}
    assert judged(writing(out="a"), writing(out="b"))[0].details == {"file": "out"}
    assert judged(writing(out="a"), writing())[0].details == {"file": "out"}
    assert judged(writing(out="a"), writing(out="a", cache="b"))[0].status == "passed"


def test_checkouts_and_commits_are_replaced_however_long_the_output():
    names = CheckoutNames([Path("/cache/one"), Path("/cache/two")], ["1234567" * 5, "abcdef0" * 5])

    def read(folder, commit, last):
        return names.read(io.BytesIO(f"{Path(folder)}/x {commit}\n".encode() * 400_000 + last))

    first = read("/cache/one", "1234567", b"a")
    assert first.rest
    assert first == read("/cache/two", "abcdef0abc", b"a") != read("/cache/two", "abcdef0", b"b")


def test_a_line_from_which_a_metric_is_read_is_no_answer():
    printed = Printed(b"sum 5\n\x1b[1mcost\x1b[0m 7\nkept\nspent:\n 9\nlast\n")
    assert answer_lines(printed, [r"^\s*cost (\d+)\s*", r"spent:\s+(\d+)"]) == ["sum 5", "kept", "last"]


def test_a_long_line_is_quoted_round_its_difference():
    ours, theirs = quoted_lines(Difference("line", 1, "x" * 900 + "old", "x" * 900 + "new\x1b[2J"), str)
    assert (ours, theirs) == ("…" + "x" * 40 + "old", "…" + "x" * 40 + "new")
