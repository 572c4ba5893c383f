"""A ranking's statuses, from the judgement of its finalists."""

from collections import Counter

from benchseal.core.fairness import Finding
from benchseal.core.judgement import JudgedRow, Judgement, Reason
from benchseal.core.ranking import choose_finalists, ranking_rows
from benchseal.core.study import Entrant, Scale, Study


def ranking(verdicts, *, leads=(), dropped=(), codes=None, crashed=(), findings=()):
    """The statuses, in order, for finalists with these verdicts against the baseline `old`."""
    entrants = [Entrant(name, "finalist", 2) for name in verdicts]
    entrants += [*(Entrant(name, "slower", 1.5, 1.4, 1.6) for name in dropped), Entrant("old", "finalist", 1)]
    study = Study(
        baseline="old",
        variants=["old", *verdicts],
        cases=[{}],
        scales={"wall": Scale()},
        margin=0.02,
        warmup=1,
        entrants=entrants,
    )
    comparisons = [
        JudgedRow(
            {"variant": name, "metric": "wall", "verdict": verdict, "speedup": 2 + place / 100}
            | {"reason_code": (codes or {}).get(name, "beyond-margin")},
            Reason(""),
        )
        for place, (name, verdict) in enumerate(verdicts.items())
    ]
    warnings = [Reason("trials-failed", who=name, failures=Counter(crash=1)) for name in crashed]
    rows = ranking_rows(study, Judgement([], comparisons, [], warnings, leads=leads), findings)
    return [(row["name"], row["status"]) for row in rows]


BOTH = {"a": "faster", "b": "faster"}


def test_ties_keep_the_pilots_order_whatever_the_replicates_figures():
    assert ranking(BOTH) == [("a", "tied"), ("b", "tied"), ("old", "behind")]


def test_the_replicates_overrule_the_pilot():
    assert ranking(BOTH, leads=[("b", "a")]) == [("b", "best"), ("a", "behind"), ("old", "behind")]


def test_a_win_that_a_guard_withheld_beats_nobody():
    found = ranking({"a": "inconclusive", "b": "faster"}, leads=[("a", "b")], codes={"a": "mean-disagrees"})
    assert found == [("a", "tied"), ("b", "tied"), ("old", "behind")]


def test_a_finalist_that_fails_a_check_gives_way():
    findings = [Finding("timing", "a", "failed", "background-work")]
    assert ranking(BOTH, findings=findings) == [("b", "best"), ("old", "behind"), ("a", "unfair")]


def test_the_baseline_is_not_best_just_because_every_finalist_failed():
    found = ranking({"a": "inconclusive"}, dropped=["c"], crashed=["a"])
    assert found == [("old", "tied"), ("c", "behind"), ("a", "crashed")]


def test_the_runner_up_is_best_if_no_dropped_candidate_could_be():
    assert ranking(BOTH, dropped=["c"], crashed=["a"])[0] == ("b", "best")


def test_there_is_no_ranking_without_a_sound_baseline():
    assert ranking(BOTH, crashed=["old"]) == []


def test_the_finalists_are_the_first_three_and_the_ties_that_fit():
    standings = list(zip("abcdef", ["leading", "slower", "slower", "slower", "tied", "tied"], strict=True))
    assert choose_finalists(standings, 4) == ["a", "b", "c", "e"]
