"""A harness's rows are kept lean, and must be stored, read and judged as whole trials are."""

import dataclasses
import tracemalloc
from contextlib import closing

import pytest
from pydantic import TypeAdapter, ValidationError

from benchseal.core.observations import DetailedObservations
from benchseal.core.study import Scale
from benchseal.core.trials import RowSeries, Trial, rows_of
from benchseal.records import DamagedError
from benchseal.schemas import samples
from benchseal.schemas.samples import SampleWriter, read_trials, write_trials

PLAIN = RowSeries({"rows": 64}, "tuned", "us", "us", "lower")
ODD = '","block":"\\ é,"value":1.0}\n'
SERIES = [
    PLAIN,
    RowSeries({"rows": 1}, "tuned", "us", "us", "lower"),
    RowSeries({"rows": True}, "tuned", "us", "us", "lower"),
    RowSeries({"a": 0.5, "block": "", "value": ODD}, ODD, "us", "us", "lower"),
    RowSeries({}, "other", ODD, ODD, "higher"),
]
BLOCKS = ["0", "007", "round 3", "", ODD, "\x7f", "größe"]
NUMBERS = [1.0, 99.0849, 1e-100, 1e100, 1e-5, 1e-7, 1e16, 0.1 + 0.2, 123456789012345680.0]


def fields(trials):
    return [repr([getattr(each, field.name) for field in dataclasses.fields(Trial)]) for each in trials]


def both(rows):
    return rows_of(*zip(*rows, strict=True)), [series.whole(*rest) for series, *rest in rows]


@pytest.mark.parametrize("order", [1, -1])
def test_rows_are_stored_and_read_as_whole_trials_are(tmp_path, order):
    rows = [(each, block, number) for number in NUMBERS for block in BLOCKS for each in SERIES[::order]]
    lean, whole = both(rows)
    lean[40] = whole[40] = dataclasses.replace(whole[40], status="no-metric", values=[], error="zero")
    lean[41] = whole[41] = dataclasses.replace(whole[41], wall=2.0)
    write_trials(tmp_path / "lean", lean)
    with closing(SampleWriter(tmp_path / "whole")) as writer:
        for trial in whole:
            writer.add(trial)
    assert (tmp_path / "lean").read_bytes() == (tmp_path / "whole").read_bytes()
    assert fields(read_trials(tmp_path / "lean")) == fields(lean) == fields(whole)


@pytest.mark.slow
def test_a_changed_line_reads_as_the_schema_says_however_like_the_others_it_is(tmp_path):
    path, schema = tmp_path / "samples.jsonl", TypeAdapter(Trial)
    write_trials(path, rows_of([PLAIN], ["12"], [2.5]))
    line = path.read_bytes()
    numbers = (b"0", b"0.0", b"02.5", b"2.", b"1e101", b"1e-101", b"1e999", b"nan", b"2_5", b"3", b"2E1")
    edits = [line.replace(b"2.5", number) for number in numbers]
    edits += [
        line[:place] + byte + line[place + 1 :]
        for place in range(len(line) - 1)
        for byte in (b"", b"7", b'"', b"\\", b"\xff", b"\t")
    ]
    for edited in edits:
        path.write_bytes(line * 2 + edited)
        try:
            expected = schema.validate_json(edited)
        except ValidationError:
            with pytest.raises(DamagedError, match="line 3"):
                read_trials(path)
        else:
            assert fields(read_trials(path)[2:]) == fields([expected])
    path.write_bytes(line * 2 + line[:-3])
    assert len(read_trials(path)) == 2


def test_rows_are_judged_as_whole_trials_are():
    series = [
        RowSeries({"rows": 64}, "reference", "time", "us", "lower"),
        RowSeries({"rows": 64}, "tuned", "time", "ms", "lower"),
        RowSeries({"rows": "64"}, "reference", "time", "us", "lower"),
        RowSeries({"rows": 1}, "reference", "time", "us", "lower"),
        RowSeries({"rows": 1}, "tuned", "time", "us", "higher"),
    ]
    rows = [(series[step * step % 7 % 5], str(step % 9), step + 1.0) for step in range(60)]
    rows += [(each, block, 3.0) for each in series for block in "210"]
    lean, whole = (DetailedObservations({}, baseline="reference").add(trials) for trials in both(rows))
    assert (repr(lean.values), lean.subjects) == (repr(whole.values), whole.subjects)
    assert {key: fields(each) for key, each in lean.trials.items()} == {
        key: fields(each) for key, each in whole.trials.items()
    }
    for key in whole.subjects:
        assert repr(lean.paired(key, "tuned", Scale())) == repr(whole.paired(key, "tuned", Scale()))


def test_a_row_that_is_read_back_takes_little_memory(tmp_path):
    path, count = tmp_path / "samples.jsonl", 20_000
    write_trials(
        path, rows_of(SERIES[:2] * (count // 2), [str(row // 100) for row in range(count)], NUMBERS * count)
    )
    tracemalloc.start()
    try:
        trials = read_trials(path)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(trials) == count
    assert held / count < 130


def test_a_large_replicate_is_handed_over_once_and_only_while_its_file_is_as_written(tmp_path):
    kind = RowSeries({"n": 1}, "old", "us", "us", "lower")
    numbers = [1.0, 0.1 + 0.2, 1e-7, 1e22] * 1000
    rows = rows_of([kind] * 4000, map(str, range(4000)), numbers)
    rows[2500] = kind.whole('a "block", é', 3.5)
    for name in ("kept", "edited"):
        samples.write_trials(tmp_path / name, rows)
    assert samples.read_trials(tmp_path / "kept") is rows
    parsed = samples.read_trials(tmp_path / "kept")
    assert parsed is not rows
    assert [(each.block, each.values) for each in parsed] == [(each.block, each.values) for each in rows]
    (tmp_path / "edited").write_bytes((tmp_path / "kept").read_bytes().split(b"\n", 1)[1])
    assert len(samples.read_trials(tmp_path / "edited")) == 3999
