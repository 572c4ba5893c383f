"""Numbers in free text: their units, their digits, and which benchmark each belongs to."""

import pytest

from benchseal.readers.pattern import read_pattern
from benchseal.readers.units import convert


@pytest.fixture
def read(tmp_path):
    def read(text, pattern, unit=None):
        (tmp_path / "stdout").write_text(text, encoding="utf-8")
        return read_pattern([tmp_path / "stdout"], pattern, unit)

    return read


def only(reading):
    assert reading.ok, reading.problems
    (sample,) = reading.samples
    assert sample.name == ""
    return sample.value, sample.unit


def test_the_first_file_with_a_match_wins(tmp_path):
    for name, text in {"a": "nothing", "b": "\x1b[1mms=\x1b[0m2", "c": "ms=3"}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert only(read_pattern([tmp_path / name for name in ("absent", "a", "b", "c")], r"ms=(\S+)")) == (2, "")


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("950 µs", (0.00095, "s")),
        ("1.9ms", (0.0019, "s")),
        ("12 ns/iter (+/- 3)", (12e-9, "s")),
        ("1.5 Seconds.", (1.5, "s")),
        ("2 msecs", (0.002, "s")),
        ("1.2 ± 0.1 ms", (0.0012, "s")),
        ("3 [ms]", (0.003, "s")),
        ("2.5 min", (150, "s")),
        ("1m30.5s", (90.5, "s")),
        ("1h 2min", (3720, "s")),
        ("2 KiB", (2048, "B")),
        ("1.5 GB/s", (1.5e9, "B/s")),
        ("940 Mbits/sec", (9.4e8, "bit/s")),
        ("8 Mb/s", (8e6, "bit/s")),
        ("8 mb", (8e6, "B")),
        ("2 gflops", (2e9, "FLOP/s")),
        ("1.2 megabytes", (1.2e6, "B")),
        ("1 mebibyte", (2**20, "B")),
        ("2 MS", (0.002, "s")),
        ("1.2 Gbps", (1.2e9, "bit/s")),
        ("3 Melem/s", (3e6, "elem/s")),
        ("1.2k req/s", (1200, "req/s")),
        ("1200 req/s", (1200, "req/s")),
        ("5 ops/ms", (5000, "ops/s")),
        ("7 tokens per second", (7, "tokens/s")),
        ("2 TFLOPS", (2e12, "FLOP/s")),
        ("1.2M", (1.2e6, "")),
        ("2 million rows", (2e6, "")),
        ("3 mJ", (0.003, "J")),
        ("2 s/it", (2, "s")),
        ("2 it/s", (2, "it/s")),
        ("1.5m", (1.5, "m")),
        ("12 done", (12, "")),
        ("12 items", (12, "")),
        ("12 min=3 max=20", (12, "")),
        ("12 min 3 max 20", (12, "")),
        ("12 s: 3", (12, "")),
        ("12 M=64 K=32", (12, "")),
        ("12\nms", (12, "")),
    ],
)
def test_a_unit_is_read_and_never_rescales(read, printed, expected):
    assert only(read(f"got {printed}\n", r"got ([\d.]+)")) == expected


@pytest.mark.parametrize(
    ("printed", "unit", "expected"),
    [
        ("950 µs", "ms", (0.95, "ms")),
        ("1.9 ms", "ms", (1.9, "ms")),
        ("1.9", "ms", (1.9, "ms")),
        ("512M", "MB", (512, "MB")),
        ("1.2k tok/s", "tokens/s", (1200, "tokens/s")),
        ("2 s/it", "it/s", (2, "s")),
        ("2 MB/s", "rows/s", (2e6, "B/s")),
    ],
)
def test_a_declared_unit_is_used_only_for_its_own_kind(read, printed, unit, expected):
    assert only(read(f"got {printed}", r"got ([\d.]+)", unit)) == expected


def test_units_convert_only_within_a_kind():
    assert [convert(2, "GiB", "MiB"), convert(2, "ops/ms", "ops/s"), convert(2, "s", "B")] == [
        2048,
        2000,
        None,
    ]


def test_repetitions_in_several_units_are_ranked_by_their_size(read):
    assert only(read("t 950 µs\nt 1.9 ms\nt 1.1 ms\n", r"t ([\d.]+)", "ms")) == (1.1, "ms")
    (problem,) = read("t 2 it/s\nt 1.5 s/it\n", r"t ([\d.]+)").problems
    assert "'t 2 it/s' on line 1 and 't 1.5 s/it' on line 2" in problem


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("n 1,234,567", r"n (\S+)", 1234567),
        ("n 1,234.5", r"n (\S+)", 1234.5),
        ("n 1'234", r"n (\d+)", 1234),
        ("n 1\u202f234 x", r"(\d+) x", 1234),
        ("n 1_000_000", r"n (\d+)", 1e6),
        ("n 1 234 567", r"n ([\d ]+)", 1234567),
        ("n 12.5 x", r"(\d+) x", 12.5),
        ("n 0.5", r"n (\d+)", 0.5),
        ("n 1.5e-05", r"n ([\d.]+)", 1.5e-5),
        ("n 123 x", r".*(\d+) x", 123),
        ("real\t1m2.500s", r"m([\d.]+)s", 62.5),
        ("real\t0m2.500s", r"m([\d.]+)s", 2.5),
        ("0.00system 1:02.50elapsed", r"([\d.]+)elapsed", 62.5),
        ("Elapsed (h:mm:ss or m:ss): 1:00:02", r":(\d+)$", 3602),
        ("run 3:12.5", r":([\d.]+)", 12.5),
        ("a,12,345", r"^a,(\d+),", 12),
        ("3,125.5", r"^\d+,([\d.]+)", 125.5),
        ("3,12.5,100", r"(\d+\.\d+)", 12.5),
        ("run 3 125 x", r"(\d+) x", 125),
        ("10 100 200", r"^\d+ (\d+)", 100),
        ("wait...5 x", r"(\d+) x", 5),
    ],
)
def test_a_number_is_read_whole(read, text, pattern, expected):
    assert only(read(text, pattern))[0] == expected


@pytest.mark.parametrize(
    ("text", "pattern", "cause"),
    [
        ("bench: 18,149 ns", r"bench: ([\d.]+)", "only a part of '18,149'"),
        ("bench: 18,149 ns", r"(\d+) ns", "only a part of '18,149'"),
        ("bench: 1,018,149 ns", r"bench:.*?(\d{1,9}) ns", "only a part of '1,018,149'"),
        ("12,5 ms", r"([\d.]+) ms", "only a part of '12,5'"),
        ("t 1.234,5", r"t ([\d.]+)", "only a part of '1.234,5'"),
        ("took 1 234 ms", r"took (\d+)", "only a part of '1 234'"),
        ("time: 1 234 ms", r"(\d+) ms", "only a part of '1 234'"),
        ("took 1 234 567 ns", r" (\d+) ns", "only a part of '1 234 567'"),
        ("n 1.234.567", r"n (\d+)", "'1.234.567', which is not a number"),
        ("n 1,234", r"n (\S+)", "set LC_ALL=C"),
        ("n 12ms", r"n (\S+)", "narrow the pattern's group"),
        ("n", r"n(\d)?", "found '', which is not a number"),
        ("n 5\nn 0", r"n (\S+)", "it is 0, and a ratio needs"),
        ("n nan", r"n (\S+)", "it is nan"),
        ("n -1", r"n (\S+)", "it is -1"),
        ("n 1e308 GB", r"n (\S+)", "it is inf"),
        ("n 5", r"m (\S+)", "nothing in the output matches 'm (\\\\S+)'"),
    ],
)
def test_what_may_not_be_the_number_is_refused(read, text, pattern, cause):
    reading = read(text, pattern)
    assert (reading.ok, reading.samples) == (False, [])
    assert cause in reading.problems[0]


@pytest.mark.parametrize(
    "line",
    [
        "v={v}\n",
        "v={v} ",
        "parse: v={v} checksum={v}{i}\n",
        "run {i}/3: v={v} (took {i}.5 ms, {v} KiB)\n",
        "iter_{i} v={v}\n",
        "[rep{i}] n={i} v={v}\n",
        "2026-01-0{i}T10:00:0{i}.{v}Z INFO v={v}\n",
        "[10:00:0{i}] request 8f3a{i}c9e in /tmp/tmpq{i}x_k{v}zz v={v}\n",
        "=== Round {i} ===\n  v={v}\n",
        "rows:{v}{i} v={v}\n",
    ],
)
def test_lines_that_differ_only_in_numbers_are_repetitions(read, line):
    text = "".join(line.format(i=i, v=v) for i, v in enumerate([90, 1, 2], 1))
    assert only(read(text, r"v=(\d+)")) == (2, "")


@pytest.mark.parametrize(
    ("line", "kinds", "names"),
    [
        ("test {k} ... v={v} (+/- 1)\n", "a b", ["test a v", "test b v"]),
        ("{k} v={v}\n", "fib_10 fib_20", ["fib_10 v", "fib_20 v"]),
        ("{k} v={v}\n", "Sort/8 Sort/64", ["Sort/8 v", "Sort/64 v"]),
        ("Sort/by={k} v={v}\n", "0 1", ["Sort/by=0 v", "Sort/by=1 v"]),
        ("{k}: v={v}\n", "8x8 64x64", ["8x8 v", "64x64 v"]),
        ("pkg: {k}\nv={v}\n", "a b", ["v under=pkg a", "v under=pkg b"]),
        ("size={k} v={v}\n", "10 1000", ["size v size=10", "size v size=1000"]),
        ("v={v} for {k}\n", "a b", ["v then=for a", "v then=for b"]),
        ("{k}\n   v={v}\n", "a b", ["v under=a", "v under=b"]),
        ("== {k} ==\nv={v}\n", "a b", ["v under=a", "v under=b"]),
        ("{k}_v={v} ", "a b", ["a_v", "b_v"]),
    ],
)
def test_different_benchmarks_are_never_pooled(read, line, kinds, names):
    first, second = kinds.split()
    rows = [(first, 1), (second, 500), (first, 3), (second, 700)]
    samples = read("".join(line.format(k=k, v=v) for k, v in rows), r"v=(\d+)").samples
    assert [(sample.name, sample.value) for sample in samples] == list(zip(names, [2, 600], strict=True))
    assert read(line.format(k=first, v=1), r"v=(\d+)").samples[0].key == samples[0].key
