"""`answers.compare`, and the error and the number of checked answers that a result gives."""

import json

import campaigns
import numpy as np
import pytest
from functions_support import errors, one_set, write

import benchseal
from benchseal.errors import InputError
from benchseal.kinds.functions import answers, similarity
from benchseal.kinds.functions.worker.snapshots import snapshot

CODE = """
    import numpy as np
    def make(seed): return (np.random.default_rng(seed).standard_normal((64, 100)),)
    def exact(x): return x + 0
    def nearly(x): return x * (1 + 1e-10)
    def rounded(x): return (np.round(x * 32) / 32).astype("f4")
    def shuffled(x): return x[:, ::-1].copy()
    def some_rows(x): return np.vstack([-x[:2], x[2:]])
    def close(got, wanted): return np.abs(got - wanted).max() < 0.1
    def likeness(got, wanted): return 1 - np.abs(got - wanted).max()
    def asserts(got, wanted): np.testing.assert_allclose(got, wanted, atol=0.1)
    def never(got, wanted): return False
"""


def judged(got, wanted, **settings):
    return answers.Comparer(**settings).compare(*(answers.read(snapshot(each)) for each in (got, wanted)))


@pytest.mark.parametrize(
    ("table", "measure", "low", "high"),
    [
        ('compare = "cosine"\nat_least = 0.999', "cosine", 0.9999, 0.99999),
        ('compare = "top-k"\nat_least = 0.9', "top-k", 0.9, 0.9999),
        ('compare = "code_:likeness"\nat_least = 0.9', "function", 1 - 1 / 64, 0.99),
        ('compare = "code_:close"', "function", None, None),
    ],
)
def test_a_quantised_answer_passes_and_a_wrong_one_does_not(tmp_path, table, measure, low, high):
    file = write(tmp_path, ["exact", "rounded", "shuffled"], code=CODE, tables=f"[answers]\n{table}")
    trials, _ = one_set(file)
    assert errors(trials["rounded"]) == []
    assert {each.status for each in trials["shuffled"]} == {"wrong-answer"}
    assert {each.answers.measure for each in trials["rounded"]} == {measure}
    lowest = low and min(each.answers.score for each in trials["rounded"])
    assert low is None or low <= lowest <= high


def test_the_result_has_the_error_and_verify_recomputes_it(tmp_path):
    job, result = campaigns.run(write(tmp_path, ["exact", "nearly"], code=CODE))
    (row,) = result.answers
    trials = [each for phase in "ab" for each in campaigns.trials(job, f"measurement-{phase}")]
    assert row.checked == sum(each.answers.checked for each in trials if each.answers) >= 6
    assert (row.variant, row.error) == ("nearly", pytest.approx(1e-10, rel=1e-3))
    assert benchseal.verify(job.run.folder).ok
    assert json.loads((job.run.data / "verdicts.json").read_text())["answers"] == [row.document()]


@pytest.mark.slow
def test_a_top_k_share_just_below_the_bar_fails_the_answer_check(tmp_path):
    table = '[answers]\ncompare = "top-k"\nk = 1\nat_least = 0.969'  # 62 of 64 rows are 0.96875
    _, result = campaigns.run(write(tmp_path, ["exact", "some_rows"], code=CODE, tables=table))
    (failure,) = result.failed_checks
    assert (failure.reason_code, failure.details["share"]) == ("top-k-short", 62 / 64)
    assert result.exit_code() == 1


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('compare = "cosin"', '"cosine"'),
        ('compare = "cosine"', "answers.at_least"),
        ('compare = "top-k"\nat_least = 95', "answers.at_least"),
        ("at_least = 0.9", "answers.compare"),
        ('compare = "cosine"\nat_least = 0.9\nk = 2', "answers.k"),
        ('compare = "code_:close"\nrtol = 0.1', "rtol"),
        ('compare = "top-k"\nat_least = 0.9\nk = 100', "lower k"),
        ('compare = "code_:absent"', "cannot load"),
        ('compare = "code_:asserts"', "NoneType"),
        ('compare = "code_:likeness"', "at_least"),
        ('compare = "code_:never"', "baseline's own"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused_before_the_run(tmp_path, table, said):
    with pytest.raises(InputError, match=said):
        campaigns.start(write(tmp_path, ["exact"], code=CODE, tables=f"[answers]\n{table}"))


def test_a_measure_excuses_only_arrays_of_floats():
    cosine, x = {"measure": "cosine", "at_least": 0.9}, np.array([1.0, 2.0, -np.inf])
    assert judged(("a", 1, x * 1.1), ("a", 1, x), **cosine)[0] is None
    for got, wanted in [
        (2.0, 1.0),
        (np.arange(9) + 1, np.arange(9)),
        (x[:2] * 0, x[:2]),
        (x * [1, 1, -1], x),
    ]:
        assert judged(got, wanted, **cosine)[0]


def test_a_tie_with_the_baselines_last_place_counts():
    wanted = np.array([[3.0, 2.0, 2.0, 0.0]] * 2)
    got = np.array([[3.0, 1.0, 2.0, 0.0], [3.0, 0.0, 0.0, 2.0]])
    assert similarity.top_k_shares(got, wanted, 2).tolist() == [1, 0.5]
