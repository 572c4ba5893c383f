"""Answers of unusual types, from the worker's copy to the comparison."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

from benchseal.kinds.functions import answers
from benchseal.kinds.functions.worker.snapshots import snapshot


@dataclass(slots=True, frozen=True)
class Point:
    dimensions: ClassVar[int] = 1
    x: int


def copied(value):
    return answers.read(snapshot(value))


def moved_to_end(key):
    found = OrderedDict(a=1, b=2)
    found.move_to_end(key)
    return found


@pytest.mark.parametrize(
    ("baseline", "alike", "other"),
    [
        (Point(1), Point(1), Point(2)),
        ({Point(1), Point(2)}, {Point(2), Point(1)}, {Point(1), Point(3)}),
        ({np.float32(0.5): 1}, {np.float32(0.5): 1}, {np.float32(0.25): 1}),
        (moved_to_end("b"), {"b": 2, "a": 1}, moved_to_end("a")),
    ],
)
def test_like_answers_pass_and_others_do_not(baseline, alike, other):
    assert answers.Comparer().worst(copied(alike), copied(baseline)) is None
    assert answers.Comparer().worst(copied(other), copied(baseline))


def test_dataclasses_in_a_set_hash_by_their_values():
    assert len(set(map(hash, copied({Point(x) for x in range(100)})))) == 100
