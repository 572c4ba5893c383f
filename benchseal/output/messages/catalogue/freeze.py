"""Warnings about inputs that changed, or could not be frozen."""

MESSAGES = {
    "not-observed": "What the commands use could not all be observed ({causes}). So a module, library or "
    "file of theirs could change unnoticed, and no other run counts as having the same inputs. List what "
    "matters in `inputs`.",
    "input-rewritten.pilot": "{files} changed during the pilot, and is frozen as it was at the end. The "
    "pilot may have tuned something else: run again without touching it.",
}
