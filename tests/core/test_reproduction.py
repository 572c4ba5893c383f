"""Which conclusions of a reproduction confirm or contradict its original's."""

import pytest

from benchseal.core.relocation import Moves
from benchseal.core.reproduction import Conclusions, Original, compare_with_original
from benchseal.core.reproduction_inputs import InputComparison, UsedFiles

SUBJECT = {"variant": "new", "metric": "wall", "unit": "s"}
SAME_FILES = InputComparison(
    original=UsedFiles(),
    own=UsedFiles(),
    required=[],
    installed={},
    moves=Moves({}),
    campaign_file=None,
    tuned=False,
)


@pytest.mark.parametrize(
    ("claims", "verdicts", "outcome"),
    [
        ("holds>holds refuted>refuted undecided>holds", "faster>slower", "confirmed"),
        ("holds>holds holds>undecided", "", "undecided"),
        ("holds>undecided refuted>holds", "", "contradicted"),
        ("undecided>undecided", "faster>faster", "undecided"),
        ("holds>refuted!", "", "undecided"),
        ("", "faster>faster inconclusive>slower", "confirmed"),
        ("", "faster>faster equivalent>slower", "contradicted"),
        ("", "faster>inconclusive", "undecided"),
        ("", "faster>faster faster>", "undecided"),
        ("", "inconclusive>inconclusive", "undecided"),
        ("", "", "undecided"),
    ],
)
def test_the_outcome(claims, verdicts, outcome):
    """Each pair is the original's and the reproduction's. A `!` is blocked, as by a crash."""

    def side(which):
        statuses, words = ([pair.split(">")[which] for pair in each.split()] for each in (claims, verdicts))
        rows = [SUBJECT | {"status": each.rstrip("!"), "blocked": "!" in each} for each in statuses]
        compared = [
            SUBJECT | {"verdict": word, "case": {"n": place}} for place, word in enumerate(words) if word
        ]
        return Conclusions(True, rows, compared, [], [])

    original = Original("run", "seal", side(0), Moves({}), SAME_FILES)
    assert compare_with_original(original, side(1))["outcome"] == outcome
