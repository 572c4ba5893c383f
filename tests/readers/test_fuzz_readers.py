"""Every reader, on damaged copies of good output: no crash, no zero time, no unearned pass."""

import contextlib
import json
import math

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import FIXTURES

from benchseal.errors import OperationError
from benchseal.files import strict_json
from benchseal.readers import format_names, read_samples
from benchseal.readers.harness import read_harness_rows
from benchseal.readers.names import pair
from benchseal.readers.pattern import read_pattern
from benchseal.sanitizers import detect, preset_names, steps

OUTPUTS = {
    path.name: path.read_bytes()
    for path in sorted((FIXTURES / "tools").iterdir())
    if path.suffix in (".json", ".csv", ".txt", ".log", ".xml")
}
TOKENS = [
    b"",
    b"\n",
    b'"',
    b",",
    b";",
    b"\0",
    b"\xff",
    b"\x1b[1m",
    b"0",
    b"-",
    b"nan",
    b"1e999",
    b"9" * 5000,
    b"[",
    b"}",
]
JSON_VALUES = st.sampled_from(
    [None, True, 0, -1, 1e308, 10**400, math.nan, "", "x", "\ud800", [], [[]], {}, [{}]]
)


def fuzz(test):
    return seed(1)(settings(deadline=None, database=None)(test))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "output.log"


@st.composite
def damaged(draw, originals):
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        removed = draw(st.sampled_from([0, 1, 5, 80, len(content)]))
        content = (
            content[:start]
            + draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
            + content[start + removed :]
        )
    return content


@st.composite
def reshaped(draw):
    """Valid JSON with one part replaced, which reaches further into a reader than broken syntax does."""
    root = [json.loads(OUTPUTS[draw(st.sampled_from([name for name in OUTPUTS if name.endswith(".json")]))])]
    places, pending = [], [root]
    while pending:
        node = pending.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            pending += [node[key]] if isinstance(node[key], dict | list) else []
    node, key = places[draw(st.integers(0, len(places) - 1))]
    node[key] = draw(JSON_VALUES)
    return json.dumps(root[0]).encode()


@fuzz
@given(
    damaged(list(OUTPUTS.values())) | reshaped(),
    st.sampled_from(format_names()),
    st.text("a0.[]*:", max_size=6),
)
def test_metric_readers(path, content, format, select):
    path.write_bytes(content)
    for reading in (read_samples(path), read_samples(path, format=format), read_samples(path, select=select)):
        strict_json(reading.document())
        assert reading.ok == (bool(reading.samples) and not reading.problems)
        assert all(sample.value > 0 for sample in reading.samples if sample.unit in ("s", "ms", "us", "ns"))
        keys = {sample.key: sample.name for sample in reading.samples}
        assert len(set(pair([keys]).values())) == len(keys)


@fuzz
@given(
    st.lists(
        st.sampled_from(
            [*"0159.,' \n-e/=:([±", "ms", "m", "k", "h", "B", "v", "n", "\u202f", "٣", "9" * 400]
        ),
        max_size=24,
    ),
    st.sampled_from([r"([\d.]+)", r"(\d)", r"v(\S+)", r"(.*)", r"v(\d)?", r"(?=(\d+))", r"(\d+\s*)"]),
    st.sampled_from([None, "ms", "B/s", "?"]),
)
def test_patterns(path, pieces, pattern, unit):
    path.write_text("".join(pieces), encoding="utf-8")
    reading = read_pattern([path], pattern, unit)
    strict_json(reading.document())
    assert reading.ok == bool(reading.samples) != bool(reading.problems)
    assert all(sample.value > 0 for sample in reading.samples)


@pytest.mark.parametrize("name", ["cargo-bench.txt", "criterion.txt", "go.txt", "jmh.json", "sglang.json"])
def test_a_file_cut_anywhere_gives_no_other_value(path, name):
    path.write_bytes(OUTPUTS[name])
    whole = {(sample.key, sample.value) for sample in read_samples(path).samples}
    for length in range(0, len(OUTPUTS[name]), 3):
        path.write_bytes(OUTPUTS[name][:length])
        reading = read_samples(path)
        assert not reading.ok or {(sample.key, sample.value) for sample in reading.samples} <= whole


LOG_PRESETS = [name for name in preset_names() if name != "profile"]  # which reads stacks, and no log


@pytest.mark.slow
@fuzz
@given(damaged([content for name, content in OUTPUTS.items() if name.endswith(".log") or name[0] == "n"]))
def test_evidence_readers(path, content):
    path.write_bytes(content)
    for reading in filter(None, [detect([path], 0)]):
        strict_json(reading.document())
        assert reading.ok == (reading.errors + reading.warnings + len(reading.problems) == 0)
    for preset in LOG_PRESETS:
        assert not steps(preset)[0].read(path.parent, path, path.parent / "absent", 1).ok


@pytest.mark.slow
@fuzz
@given(st.sampled_from([name for name in OUTPUTS if "overrun" in name]), st.floats(0, 1))
def test_no_part_of_a_log_with_findings_is_clean(path, name, share):
    path.write_bytes(OUTPUTS[name][: round(len(OUTPUTS[name]) * share)])
    for preset in LOG_PRESETS:
        assert not steps(preset)[0].read(path.parent, path, path.parent / "absent", 0).ok


HARNESS_FILES = [
    b'{"n": 64, "variant": "a", "round": 0, "us": 1.5}\n{"n": 0.5, "variant": "b", "round": 0, "us": 2}\n',
    b"n,variant,round,us\n64,a,0,1.5\n0.5,b,0,2\n",
    b'n;variant;round;us\r\n64;"a";0;1.234,5\r\n0,5;b;0;2\r\n',
]


@fuzz
@given(damaged(HARNESS_FILES))
def test_harness_reader(path, content):
    path.write_bytes(content)
    with contextlib.suppress(OperationError):
        result = read_harness_rows([path], variant="variant", block="round", value="us", case=["n"], where={})
        strict_json([[row.case, row.value] for row in result.rows])
        assert all(row.value is None or row.value > 0 for row in result.rows)
        assert result.rows or result.why_empty
