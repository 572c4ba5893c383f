"""Warnings about a reproduction that may differ from its original."""

MESSAGES = {
    "plan-changed.lockstep": "The original measured in lockstep what is not fit for it here, so that is "
    "measured solo. {file} has the cause.",
    "plan-changed.layouts": "The original had {theirs} layouts, and this machine could make {ours}, so the "
    "blocks were planned afresh. Check that its linker is one that layouts work with.",
    "inputs-unknown": "The original does not name all the files that its commands used, so any other, such "
    "as an imported module, is not known to be the same here. Give --repo the commit that it ran at.",
    "other-inputs": "The runs did not use the same {files}, so they did not measure the same thing. A "
    "script may name a path of its author's: reproduce at that path, with --folder. Python may have found "
    "an installed copy first: set PYTHONPATH. Or --repo has more files than the project then had.",
    "other-programs": "Not the same as in the original: {names}. Another machine has other builds and "
    "versions, but if the claim is about one of these, check that you measured the right one.",
    "left-out": "The checkouts lack {files}, which the bundle does not hold. A build may have quietly done "
    "without. Give a clone of the project with --repo.",
    "current-rules.differ": "The original has schema {schema} and was judged by rules {theirs}. This run "
    "was measured under the current rules, {ours}. Their intervals and guards differ, so a close verdict "
    "may too.",
    "current-rules.same": "The original has schema {schema}. This run was measured under the current rules, "
    "whose statistics are the original's.",
}
