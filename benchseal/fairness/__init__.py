"""The checks that a comparison is fair: `code`, `input`, `answer` and `timing`.

A check reports a `core.fairness.Finding` to its attempt's notes, from any phase. `core.fairness` gives the
findings their effect on the verdicts, and `output.messages.fairness` words them.
"""
