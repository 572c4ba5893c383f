"""Same answers, on replies that the test writes."""

import dataclasses

import pytest

from benchseal.core.reply_agreement import ReplyAgreement
from benchseal.core.study import Study
from benchseal.core.trials import ReplicateAttempt, Replies
from benchseal.kinds.load.messages import answers_differ
from benchseal.output.messages.load import percent

STUDY = Study(baseline="a", variants=["a", "b"], cases=[{"n": 1}, {"n": 2}], scales={}, margin=0.02, warmup=0)


def replies(variant, unlike, *, n=1, repeated=False):
    return Replies({"n": n}, variant, n, ["other"] * unlike + ["same"] * (100 - unlike), repeated)


def judged(*takes, bar=None):
    study = dataclasses.replace(STUDY, agree_at_least=bar)
    answers = ReplyAgreement(
        study, [ReplicateAttempt("measurement-a", 1, True, [], replies=each) for each in takes]
    )
    return answers.found, answers.shortfall("b"), list(answers.warnings())


def test_the_order_of_the_variants_changes_nothing():
    ran = [replies("a", 0), replies("b", 10), replies("a", 4, repeated=True)]
    (found,), *_ = judged(ran)
    assert (found.with_baseline, found.baseline_itself) == ((90, 100), (96, 100))
    assert judged(ran[::-1], bar=0.95) == judged(ran, bar=0.95)


@pytest.mark.parametrize(("bar", "blocked"), [(None, False), (0.9, False), (0.91, True)])
def test_the_bar_holds_for_every_case(bar, blocked):
    ran = [replies("a", 0), replies("b", 0), replies("a", 0, n=2), replies("b", 10, n=2)]
    why = judged(ran, bar=bar)[1]
    assert (why and why.what) == ("n=2" if blocked else None)


def test_a_baseline_that_is_not_repeatable_excuses_nothing_and_blames_nobody():
    why = judged([replies("a", 0), replies("b", 40), replies("a", 40, repeated=True)], bar=0.95)[1]
    assert "so no variant could reach that" in answers_differ(why, 0.95)


@pytest.mark.parametrize(("own", "warned"), [(0, True), (35, False)])
def test_without_a_bar_only_less_agreement_than_the_baselines_own_warns(own, warned):
    assert bool(judged([replies("a", 0), replies("b", 40), replies("a", own, repeated=True)])[2]) == warned


def test_an_earlier_attempt_counts_and_a_failed_request_does_not():
    failed = replies("b", 0)._replace(digests=["same", None])
    (found,), *_ = judged([replies("a", 0), replies("b", 100)], [replies("a", 0), failed])
    assert found.with_baseline == (1, 101)


def test_a_share_is_never_rounded_up():
    assert [percent(each) for each in (0.9999, 0.9499, 0.57, 1)] == ["99.9%", "94.9%", "57%", "100%"]
