import itertools

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from benchseal.core.trials import Trial
from benchseal.records import DamagedError
from benchseal.schemas import ledger
from benchseal.schemas.samples import SampleWriter, read_trials

TOTAL = 100


class Attempts(RuleBasedStateMachine):
    """Whatever is tried in whatever order, the ledger agrees with a plain tally kept beside it."""

    def __init__(self):
        super().__init__()
        self.entries, self.ids = [], map(str, itertools.count())
        self.cost, self.allowed, self.completed, self.failed, self.running, self.dead = (
            0,
            TOTAL,
            0,
            False,
            None,
            [],
        )

    @rule(
        offset=st.sampled_from([0, 0, 0, 1, -1]),
        limit=st.integers(1, 60),
        extra=st.none() | st.integers(0, 50),
    )
    def claim(self, offset, limit, extra):
        phase = ledger.PHASES[(self.completed + offset) % 5]
        entry = ledger.Entry(
            phase=phase, run_id="r", limit_seconds=limit, attempt_id=next(self.ids), started_at="", holder=""
        )
        review = (
            None
            if extra is None or not self.entries
            else ledger.Review(reason="why", added_seconds=extra, at="")
        )
        allowed = self.allowed + (review.added_seconds if review else 0)
        in_turn = not self.running and not offset and self.completed < 5
        if in_turn and (review or not self.failed) and self.cost + limit <= allowed:
            self.entries = ledger.claim(self.entries, entry, TOTAL, review)
            assert ledger.claim(self.entries, entry, TOTAL, review) == self.entries
            self.running, self.allowed = entry, allowed
        else:
            with pytest.raises(ledger.RefusedError):
                ledger.claim(self.entries, entry, TOTAL, review)

    @precondition(lambda self: self.running)
    @rule(status=st.sampled_from(["complete", "failed", "cancelled"]), elapsed=st.integers(0, 30))
    def end(self, status, elapsed):
        self.entries = ledger.settle(self.entries, self.running.attempt_id, status, elapsed, None, {})
        self.cost, self.running, self.failed = self.cost + elapsed, None, status != "complete"
        self.completed += status == "complete"

    @precondition(lambda self: self.running)
    @rule()
    def die(self):
        self.entries = ledger.give_up(self.entries, self.running.attempt_id)
        self.dead.append(self.running.attempt_id)
        self.cost, self.running, self.failed = self.cost + self.running.limit_seconds, None, True

    @precondition(lambda self: self.dead)
    @rule()
    def the_dead_cannot_write(self):
        with pytest.raises(ledger.SupersededError):
            ledger.settle(self.entries, self.dead[-1], "complete", 0, None, {})

    @invariant()
    def agrees(self):
        assert ledger.spent(self.entries) == self.cost + (self.running.limit_seconds if self.running else 0)
        assert ledger.pending(self.entries, "r") == list(ledger.PHASES[self.completed :])
        assert ledger.decode(ledger.encode(self.entries)) == self.entries
        assert len(list(ledger.violations(self.entries, "r", TOTAL))) == bool(self.running)


TestAttempts = Attempts.TestCase


def test_a_torn_last_line_loses_no_recorded_trial_but_damage_elsewhere_is_named(tmp_path):
    path, trial = (
        tmp_path / "samples.jsonl",
        Trial(kind="trial", case={"n": 1}, variant="é", config={}, block=0, status="ok", values=[]),
    )
    writer = SampleWriter(path)
    writer.add(trial)
    writer.close()
    line = path.read_bytes()
    path.write_bytes(line + line[:20])
    assert read_trials(path) == [trial]
    path.write_bytes(line[:20] + b"\n" + line)
    with pytest.raises(DamagedError, match="line 1"):
        read_trials(path)
