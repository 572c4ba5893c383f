"""Answers of real libraries: JAX, pandas, polars, numpy's small floats, and PyTorch's 16-bit attention."""

import datetime
import math
import sys
import types

import numpy as np
import pytest
from support import optional_module

from benchseal.kinds.functions import answers
from benchseal.kinds.functions.worker.custom_compare import compare
from benchseal.kinds.functions.worker.faults import UnreadableError
from benchseal.kinds.functions.worker.snapshots import snapshot

NOISE = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
DAY = datetime.datetime(2020, 1, 2)
TABLE = {
    "name": ["a", None, "c"],
    "count": [1, 2, 3],
    "sparse": [1, None, 3],
    "mean": [0.3, None, 2.5],
    "flag": [True, False, True],
    "when": [DAY, None, DAY],
    "zoned": [DAY.replace(tzinfo=datetime.UTC), None, DAY.replace(tzinfo=datetime.UTC)],
}


def seen(value):
    return answers.read(snapshot(value))


def worst(got, wanted, **settings):
    found = answers.Comparer(**settings).worst(seen(got), seen(wanted))
    return found and found.text


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_small_float_may_be_one_step_off(name):
    dtype = getattr(optional_module("ml_dtypes"), name)
    wanted = NOISE.astype(dtype)
    bits = wanted.view(f"u{wanted.itemsize}")
    assert worst((bits + 1).view(dtype), wanted) is None
    assert worst(wanted[0], wanted[0]) is None
    assert "elements differ" in worst((NOISE * 2).astype(dtype), wanted)
    assert f"the dtype {name}" in worst(wanted, NOISE)


@pytest.mark.slow
def test_a_jax_array_is_like_numpys():
    jax = optional_module("jax")
    array = jax.numpy.asarray(NOISE)
    assert worst({"y": array * (1 + 1e-6)}, {"y": NOISE}) is None
    assert "answer[7] is 9.0" in worst(array.at[7].set(9), array)
    assert "the dtype bfloat16" in worst(array.astype("bfloat16"), array)
    assert worst(jax.random.key(1), jax.random.key(1)) is None
    assert worst(jax.random.key(1), jax.random.key(2))
    before = snapshot(array, lenient=True)
    array.delete()
    assert snapshot(array, lenient=True) != before


@pytest.fixture(params=["pandas", "polars"])
def library(request):
    return optional_module(request.param)


def test_frames_of_either_library_are_alike(library):
    pandas = optional_module("pandas")
    got = library.DataFrame(TABLE | {"mean": [0.1 + 0.2, None, 2.5]})
    for wanted in (pandas.DataFrame(TABLE), pandas.DataFrame(TABLE).convert_dtypes()):
        assert worst(got, wanted) is None
        assert worst(wanted, got) is None
    assert worst(library.Series(np.arange(3, dtype="u4")), pandas.Series([0, 1, 2], name="n")) is None


@pytest.mark.parametrize("column", TABLE)
def test_a_changed_cell_is_found(library, column):
    first, second, third = TABLE[column]
    got = library.DataFrame(TABLE | {column: [second, first, third]})
    assert f"answer['{column}'][0]" in worst(got, library.DataFrame(TABLE))


def test_frames_need_the_same_columns_rows_and_precision(library):
    wanted = library.DataFrame({"a": NOISE, "b": NOISE})
    assert "the columns ['b', 'a']" in worst(wanted[["b", "a"]], wanted)
    assert "the shape (2,)" in worst(wanted.head(2), wanted)
    assert "is a series" in worst(wanted["a"], wanted)
    assert "the dtype float32" in worst(wanted["a"], library.Series(NOISE.astype(float)))


def test_the_index_of_pandas_counts():
    frame = optional_module("pandas").DataFrame(TABLE)
    grouped = frame.groupby(["flag", "count"])["mean"].sum()
    assert worst(grouped, grouped.copy()) is None
    assert "answer.index[0]" in worst(frame.set_axis(list("xyz")), frame)
    assert "answer.index[0]" in worst(grouped.set_axis(grouped.index[::-1]), grouped)


def test_a_lazy_frame_is_refused():
    with pytest.raises(UnreadableError, match=r"LazyFrame.*collect"):
        snapshot(optional_module("polars").LazyFrame(TABLE))


def same_frames(got, wanted):
    return got["table"].equals(wanted["table"]) and got["table"].shape == (3, len(TABLE))


def test_a_users_function_is_given_frames(library, monkeypatch):
    monkeypatch.setattr("benchseal.kinds.functions.worker.custom_compare.load", lambda _: same_frames)
    first, other = (seen({"table": library.DataFrame(TABLE | more)}) for more in ({}, {"count": [3, 2, 1]}))
    request = {"pairs": answers.for_worker([(first, first), (other, first)]), "wants_score": False}
    assert compare("same_frames", request) == {"outcomes": [True, False]}


def attention(q, k, v, *, hidden=1, scale=1.0):
    scores = q @ k.transpose(-1, -2) * (scale / math.sqrt(q.shape[-1]))
    return (
        scores.masked_fill(scores.new_ones(scores.shape[-2:]).triu(hidden).bool(), -math.inf).softmax(-1) @ v
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_pytorchs_attention_passes_and_mistakes_in_it_do_not(dtype):
    torch = optional_module("torch")
    strayed = 0
    for seed in range(6):
        torch.manual_seed(seed)
        q, k, v = torch.randn(3, 2, 4, 128, 64).to(getattr(torch, dtype))
        q *= 1 + seed % 2
        fused = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        wanted = attention(q, k, v)
        assert worst(fused, wanted) is None
        assert worst(wanted, fused) is None
        strayed += bool(worst(fused, wanted, rtol=answers.RTOL[dtype]))
        skips_a_row, skips_an_element = fused.clone(), fused.clone()
        skips_a_row[-1, -1, -1] = 0
        skips_an_element.view(-1)[wanted.abs().argmax()] = 0
        through_float8 = attention(*(each.to(torch.float8_e4m3fn).to(q.dtype) for each in (q, k, v)))
        mistakes = [attention(q, k, v, hidden=2), attention(q, k, v, scale=1.05), through_float8]
        for wrong in (*mistakes, skips_a_row, skips_an_element):
            assert "elements differ" in worst(wrong, wanted)
    assert strayed, "no element was beyond the plain tolerance, so this tests nothing"


def test_cupys_arrays_are_compared_as_arrays_on_cuda(monkeypatch):
    class OnDevice:  # CuPy needs a GPU
        def __init__(self, values):
            self.get = values.copy

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=OnDevice))
    assert worst(OnDevice(NOISE * (1 + 1e-6)), OnDevice(NOISE)) is None
    assert "elements differ" in worst(OnDevice(NOISE * 1.01), OnDevice(NOISE))
    assert "cuda" in worst(NOISE, OnDevice(NOISE))


@pytest.mark.parametrize("line", [np.s_[-1, :], np.s_[:, -1]])
def test_the_few_elements_that_may_stray_in_float16_may_not_be_a_whole_row_or_column(line):
    wanted = np.random.default_rng(0).standard_normal((256, 256)).astype(np.float16)
    scattered, together = wanted.copy(), wanted.copy()
    scattered[np.diag_indices(256)] *= 1.022
    together[line] *= 1.022
    assert worst(scattered, wanted) is None
    assert "elements differ" in worst(together, wanted)
