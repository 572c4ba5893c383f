import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.errors import OperationError
from benchseal.readers import harness
from benchseal.readers.harness import HarnessRow, read_harness_rows

EXPECTED = [
    HarnessRow({"rows": 64, "scale": 0.5}, "reference", "0", 1234.5),
    HarnessRow({"rows": 64, "scale": 0.5}, "tuned", "0", 1.234),
]
JSON_LINES = """\
{"note": "device 0"}
{"rows": 64, "scale": 0.5, "variant": "reference", "round": 0, "us": 1234.5}

{"rows": "64", "scale": 0.50, "variant": "tuned", "round": 0.0, "us": "1.234"}
"""
CSV = "rows,scale,variant,round,us\n64,,,,\n64,0.5,reference,0,1234.5\n64,0.5,tuned,0,1.234\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *, encoding="utf-8", case=(), where=None):
        path = tmp_path / "timings"
        path.write_bytes(content.encode(encoding))
        return read_harness_rows(
            [path], variant="variant", block="round", value="us", case=case, where=where or {}
        )

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES,
        json.dumps([json.loads(line) for line in JSON_LINES.splitlines() if line], indent=1),
        CSV,
        CSV.replace("\n", "\r\n").rstrip(),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        "Timings\n\n" + CSV.replace("variant", "Variant").replace("1234.5", '"1,234.5"') + ",,,,\n",
        "[run 1]\n" + CSV + CSV.splitlines()[0],
    ],
)
def test_the_same_data_reads_the_same_however_it_was_saved(read, content, encoding):
    result = read(content, encoding=encoding, case=["rows", "scale"])
    assert (list(result.rows), result.skipped) == (EXPECTED, 1)
    assert type(list(result.rows)[1].case["rows"]) is int


@pytest.mark.parametrize(
    ("in_json", "in_csv"), [("0", "0"), ("-1", "-1"), ("nan", "nan"), ("null", ""), ('"oom"', "oom")]
)
def test_a_row_without_a_usable_number_is_kept_without_a_value(read, in_json, in_csv):
    expected = [HarnessRow({}, "a", "1", None)]
    assert list(read(f'{{"variant": "a", "round": 1, "us": {in_json}}}\n').rows) == expected
    assert list(read(f"variant,round,us\na,1,{in_csv}\n").rows) == expected


def test_where_skips_other_kinds_even_with_their_own_columns(read):
    result = read("warm,variant,round,us\nTRUE,a,1,5\nfalse,a,2,9\nfalse,short\n", where={"warm": True})
    assert ([row.value for row in result.rows], result.skipped) == ([5], 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (JSON_LINES[:-9], "line 4 is truncated"),
        (JSON_LINES + "Segmentation fault\n", "line 5 is not JSON"),
        ("variant,round,us\na,1,2\nb,1", "line 3 has 2 cells .* truncated"),
        ("variant,round,us\na,1,2,5\n", "line 2 has 4 cells .* decimal comma"),
        ('variant,round,us\na,1,"2', "line 2 is truncated"),
        ('variant,round,us\na,1,"1,234"\n', "line 2: '1,234' could be 1.234 or 1234"),
        ("variant;round;us\na;1;987\nb;1;1.234\n", "line 3: '1.234' could be"),
        ("variant,round,us\na,1,2 ms\n", "line 2: us is '2 ms'"),
        ("variant,round,us,us\na,1,2,3\n", "two columns are called 'us'"),
        ("variant,round,us\na,1.1,2\na,1.10,2\n", "both '1.1' and '1.10'"),
    ],
)
def test_a_torn_or_ambiguous_file_names_the_line_and_the_cause(read, content, cause):
    with pytest.raises(OperationError, match=f"timings: .*{cause}"):
        read(content)


@pytest.mark.parametrize("content", [JSON_LINES, CSV])
def test_a_misspelt_field_is_explained(read, content):
    result = read(content, case=["row"])
    assert not result.rows
    assert result.why_empty == "no row has the field 'row': did you mean 'rows'?"


CELLS = st.sampled_from(
    [1, 1.0, True, "1", "007", "r-1", "e1", 0, -2, 0.5, 1.234, "1,5", "0.50", "", None, [1], 1e308]
)
ROWS = st.lists(
    st.tuples(st.sampled_from([1, True, 1.0, "", [1]]), st.sampled_from("ab"), CELLS, CELLS), max_size=30
)


@given(ROWS, st.sampled_from(["lines", "array", ",", ";"]), st.sampled_from([{}, {"variant": "a"}]))
def test_remembered_answers_are_those_of_the_rule(tmp_path_factory, rows, form, where):
    header = ("n", "variant", "round", "us")
    records = [dict(zip(header, row, strict=True)) for row in rows]
    content = {"lines": "\n".join(map(json.dumps, records)), "array": json.dumps(records)}.get(form)
    path = tmp_path_factory.getbasetemp() / "timings"
    table = "\n".join(form.join(f'"{cell}"' for cell in row) for row in [header, *rows])
    path.write_text(table if content is None else content, encoding="utf-8")

    def outcome():
        try:
            found = read_harness_rows(
                [path], variant="variant", block="round", value="us", case=["n"], where=where
            )
        except OperationError as error:
            return str(error)
        return repr([list(found.rows), found.skipped, found.why_empty])

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "_MAX_REMEMBERED", 0)
        patch.setattr(harness, "_one_array", lambda path: None)
        assert outcome() == quick


@pytest.mark.parametrize(
    "odd",
    [
        {"us": 0},
        {"us": float("nan")},
        {"us": True},
        {"us": "7"},
        {"round": "r 1"},
        {"round": 2.0},
        {"n": True},
        {"n": [1]},
    ],
)
def test_an_odd_row_among_many_plain_ones_reads_as_it_would_alone(tmp_path, odd):
    def outcome(before):
        rows = [{"variant": "a", "n": 5, "round": block, "us": 1.5} for block in range(before + 2)]
        rows[before] |= odd
        (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        try:
            found = read_harness_rows(
                [path], variant="variant", block="round", value="us", case=["n"], where={}
            )
        except OperationError as error:
            return str(error)
        return [
            (row.case, row.value, row.block == str(before)) for row in list(found.rows)[before:]
        ], found.skipped

    assert outcome(1203) == outcome(3)
