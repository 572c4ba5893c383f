"""Errors that advise a flag, a key or a command."""

MESSAGES = {
    "joined": "{parts}",
    "budget-too-small": "The budget cannot settle this: {cost}, and a measurement has {limit:duration}. "
    "Raise {@budget}, or measure fewer cases or blocks.",
    "program-replaced": "{name} was replaced during {phase}, so a trial may not have run its layout. Leave "
    "it alone while the run lasts. If a command or a hook does that, {@layouts.off}.",
    "phase-running": "Wait for it to end.",
    "phase-complete": "Start a new run with {@follows}.",
    "attempted-once": "Look into it, then: {@retry}",
    "over-budget": "To go on: {@retry.with-budget} (or more, for the later phases)",
    "over-budget.new-run": "To go on: raise budget.total by {seconds} or more",
}
