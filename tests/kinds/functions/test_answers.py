"""What counts as the same answer."""

import collections
import dataclasses
import datetime
import decimal
import enum
import math
import pickle
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.kinds.functions import answers, batches
from benchseal.kinds.functions.worker.faults import UnreadableError
from benchseal.kinds.functions.worker.snapshots import snapshot

Pair = collections.namedtuple("Pair", "a b")
Colour = enum.Enum("Colour", "RED GREEN")
NOISE = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
SOFTMAX = np.exp(NOISE) / np.exp(NOISE).sum()
MASKED = np.where(np.arange(4096) % 4, np.float32(-1e9), NOISE)


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: float
    note: str = dataclasses.field(default="", compare=False)


def seen(value):
    return answers.read(snapshot(value))


def worst(got, wanted, **settings):
    found = answers.Comparer(**settings).worst(seen(got), seen(wanted))
    return found and found.text


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        (0.1 + 0.2, 0.3),
        (0, 0.0),
        (np.int64(3), 3),
        (np.float64(0.5), 0.5),
        (math.nan, math.nan),
        ([math.inf, math.nan, 1.0], [math.inf, math.nan, 1 + 1e-12]),
        (1j + 1e-13, 1j),
        ((1, 2), [1, 2]),
        (Pair(1, 0.1 + 0.2), (1, 0.3)),
        (collections.Counter("aab"), {"b": 1, "a": 2}),
        (collections.OrderedDict(a=1), collections.defaultdict(int, a=1)),
        ({np.int64(1): "a"}, {1: "a"}),
        ({Point(1, "x")}, frozenset([Point(1)])),
        (decimal.Decimal("1.0"), decimal.Decimal("1.00")),
        (b"ab", bytearray(b"ab")),
        (NOISE * np.float32(1 + 1e-6), NOISE),
        (np.asfortranarray(NOISE.reshape(64, 64)), NOISE.reshape(64, 64)),
        (changed(NOISE, 7, np.nan), changed(NOISE, 7, np.nan)),
        (changed(NOISE, 7, 1e-7), changed(NOISE, 7, -1e-7)),
        (np.array(["a"], "U9"), np.array(["a"])),
        (np.array(["NaT"], "M8[s]"), np.array(["NaT"], "M8[s]")),
        (np.zeros((0, 3)), np.zeros((0, 3))),
    ],
)
def test_alike(got, wanted):
    assert worst(got, wanted) is None


@pytest.mark.parametrize(
    ("got", "wanted", "said"),
    [
        (10**18 + 1, 10**18, "answer is 1000000000000000001, where the baseline has 1000000000000000000"),
        (float(10**18), 10**18 + 1, "answer is 1e+18"),
        (10**5000, 1.0, "an integer of 16610 bits"),
        (float(np.float32(0.1)), 0.1, "rtol 1e-09"),
        (0.0, 1e-30, "answer is 0.0"),
        (math.nan, 1.0, "is nan"),
        (1.0, math.inf, "baseline has inf"),
        (-math.inf, math.inf, "is -inf"),
        (None, 0, "is None"),
        ([1], [1, 2], "a list of 1, where the baseline has a list of 2"),
        ({"a": [1, (2, 3)]}, {"a": [1, (2, 4)]}, "answer['a'][1][1] is 3"),
        ({"a": 1}, {"a": 1, "b": 2}, "lacks the key 'b'"),
        ({1, 2}, {1}, "has the member 2"),
        ("x" * 500 + "a", "x" * 500 + "b", "answer[485:] is 'xxxxxxxxxxxxxxxa'"),
        ((1e9, 1e-9), (1e9, 2e-9), "answer[1] is 1e-09"),
        (Point(1), Point(2), "answer['x'] is 1"),
        (Colour.RED, Colour.GREEN, "Colour(RED)"),
        (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), "date(2020-01-01)"),
        (("date", "2020-01-01"), datetime.date(2020, 1, 1), "a tuple of 2"),
        (NOISE.tolist(), NOISE, "a list of 4096, where the baseline has an array of shape (4096,)"),
        (NOISE[None], NOISE, "the shape (1, 4096)"),
        (NOISE.astype(float), NOISE, "the dtype float64"),
        (changed(NOISE, 7, np.nan), NOISE, "answer[7] is nan"),
        (NOISE, changed(NOISE, 7, np.inf), "answer[7] is"),
        (changed(changed(NOISE, 7, NOISE[7] * 1.01), 9, 50), NOISE, "answer[9] is 50.0"),
        (SOFTMAX.astype(np.float16).astype(np.float32), SOFTMAX, "elements differ (rtol 5e-05"),
        (changed(MASKED, 0, 0), MASKED, "answer[0] is 0.0"),
        (changed(np.arange(6), 4, 5).reshape(2, 3), np.arange(6).reshape(2, 3), "answer[1, 1] is 5"),
        (changed(np.ones(70_000), -1, 2), np.ones(70_000), "answer[69999] is 2.0"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unlike(got, wanted, said):
    assert said in worst(got, wanted)


def test_tolerances_that_are_given_replace_the_types():
    assert worst(1.001, 1.0, rtol=1e-2) is None
    assert worst(NOISE + np.float32(0.01), NOISE, atol=0.02) is None
    assert worst(0.1 + 0.2, 0.3, rtol=0, atol=0)
    assert worst(1001, 1000, rtol=0.1)


def test_a_sum_that_cancels_is_judged_by_its_usual_size():
    got, wanted = {"sum": np.float32(1.1e-4)}, {"sum": np.float32(1e-4)}
    usual = answers.typical_sizes([seen({"sum": np.float32(each)}) for each in (-9, 12, 30)])
    assert worst(got, wanted)
    assert worst(got, wanted, usual=usual) is None
    assert worst({"sum": np.float32(0.01)}, wanted, usual=usual)


def test_what_cannot_be_read_is_refused():
    loop = []
    loop.append(loop)
    for value in (object(), iter([]), map(abs, []), len, np.ma.array([1]), loop):
        with pytest.raises(UnreadableError):
            snapshot([value])
        assert snapshot([value], lenient=True)


@pytest.mark.parametrize("kind", [complex, lambda each: np.array([each], complex)])
def test_a_complex_number_whose_size_overflows_is_like_itself_and_no_other(kind):
    huge = complex(1.5e308, 1.5e308)
    assert worst(kind(huge), kind(huge)) is None
    for other in (0, -huge, huge * 0.5, math.inf, math.nan):
        assert worst(kind(other), kind(huge))
        assert worst(kind(huge), kind(other))


def test_a_worker_cannot_have_benchseal_call_anything():
    with pytest.raises(ValueError, match=r"subprocess\.run"):
        answers.read(pickle.dumps(subprocess.run))


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("ab")
    | st.binary()
    | st.complex_numbers(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text("ab"), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_a_value_is_like_itself_and_any_two_can_be_compared(first, second):
    assert worst(first, first) is None
    assert worst(first, second) is None or first != second


@pytest.mark.parametrize(
    ("cost", "calls"),
    [
        (batches.Cost(2.0), 1),
        (batches.Cost(2**-20), 1049),
        (batches.Cost(2**-20, untimed=2**-15), 328),
        (batches.Cost(2**-20, untimed=2**-8), 26),
        (batches.Cost(2**-20, size=64 << 20), 4),
    ],
)
def test_a_batch_is_as_long_as_its_arguments_allow(cost, calls):
    costs = iter([batches.Cost(60.0, cost.untimed, cost.size)])  # one batch is disturbed
    assert batches.calibrate(lambda _: next(costs, cost), cost.seconds, is_parallel=False) == calls


def test_variants_of_like_speed_get_the_same_batch():
    assert batches.equalize_counts({"a": 500, "b": 480, "c": 9000, "d": 1}) == {
        "a": 480,
        "b": 480,
        "c": 9000,
        "d": 1,
    }
