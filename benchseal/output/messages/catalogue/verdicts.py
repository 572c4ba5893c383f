"""Warnings that follow from a run's samples, its retries, and the runs that it follows or reproduces."""

MESSAGES = {
    "answers-differ": "{reason}.",
    "few-blocks": "With only {trials} trials of a variant, a stall that hits up to {share:.0%} of trials "
    "could have been missed. If rare stalls matter, {advice}.",
    "trials-failed": "{variant} failed in the measurements ({failures}). It cannot win, and its figures "
    "leave those trials out. samples.jsonl has each error.",
    "replicates-disagree": "{subject}: the two halves of the run disagree ({a}, and then {b}). "
    "Conditions changed between them, and another run may differ as much. Look at the samples in run order.",
    "means-disagree": "{subject} is {typical} in a typical run, but {mean} on average, because of rare "
    "stalls. If total time matters to you, see the samples in the report.",
    "replicates-disagree.void": "{subject}: the two halves of the run disagree.",
    "means-disagree.void": "{subject} has rare stalls.",
    "tied-values": "{subject}: the values are mostly tied, so the interval is widened by {widening:.1%} for "
    "their rounding. Print more digits, or set exact = true if they are exact counts.",
    "carry-over-removed": "{subject}: a trial's figure depended on which variant ran before it, so the "
    "measurement began again with a warm-up before every trial. The figures are those of each variant run "
    "on its own.",
    "lockstep-abandoned": "{subject}: in lockstep the ratio depended on the length of the turns, or "
    "differed from the solo blocks', as when the commands crowd each other out of a cache. So a replicate "
    "began again solo.",
    "matter-of-layout": "{subject}: as built it is {as_built}, but {speedup} across layouts. That "
    "difference is a matter of layout: of where the linker happened to put the code, which almost any "
    "change moves.",
    "cut-short.blocks": "{subject}: time ran out after {taken:,} of {planned:,} blocks, so the interval is "
    "wider than it would have been. Raise {@budget}.",
    "imprecise": "{subject}: the interval is ±{half_width:percent}, which is wider than {@precision} asks "
    "for. Raise {@budget}, or quieten the machine.",
    "lockstep-would-help": "These commands seem to compute on one core, so {@lockstep.on} would cancel most "
    "of the noise. It runs them at once, so they must not share a file that they write.",
    "retried.failures": " {variant} failed in it ({failures}).",
    "retried.error": " It ended with: {error}.",
    "retried": "Attempt {attempt} at {phase} did not complete and was retried ({reviews}). Its samples are "
    "in no estimate.{seen} Its files are in {path}.",
    "earlier-runs.same": "with the same inputs",
    "earlier-runs.unknown": "whose inputs may not have differed",
    "earlier-runs": "Of {runs:count earlier run} {inputs}, {lost} did not complete or did not show every "
    "claim. Each further try makes a lucky result likelier, so report them too.",
    "machine-changed": "The {aspect} differed during the measurements ({values}). Each replicate's ratios "
    "stand, but raw figures mix both. Compare the replicates before quoting them.",
    "more-of-a-kind": "The same goes for {more} more.",
    "benchmark-added": "{subject}: {reason}.",
    "variant-missing": "{subject}: {reason}.",
    # A reproduction that may differ from its original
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
