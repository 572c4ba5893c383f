"""Warnings that a run's phases give as they work."""

MESSAGES = {
    "cold-at-launch": "The service of {variant} maps its files, so they are cold when it starts, and its "
    "trials find what it has read since. To compare the start itself, add [metrics.service_ready].",
    "teardown-failed": "At the end of {phase}, the {failure}",
    "leftover-processes.setup": "The {role} left processes running, and they were killed before any trial. "
    "If the commands need a server, start it yourself or declare it as a campaign's service.",
    "leftover-processes.trial": "The {role} of {variant} left processes running. They were killed, and "
    "their work is not timed. Wait for them in the command, or declare a server as the variant's service.",
    "nothing-kept": "A trial of {variant} left nothing in {{out}} that `keep` matches, so nothing was kept "
    "of it. Check the globs.",
    "no-shell": "{variant} runs without a shell, so {word!r} is a plain argument to it, and nothing is "
    "redirected or piped. To have a shell, leave out {@shell.off}.",
    "profile-withheld": "A profile of {name} may hold a secret, so it is not in the run. The *{suffix} "
    "among its files says why, and where it is.",
    "evidence-findings": "Optional evidence {name} {detail}. It blocks every claim; see its files.",
    "cost-of-blocks": "{blocks} blocks take about {seconds:duration} a replicate",
    "tight-budget": "{cost}, and the budget leaves {left:duration} for each. A later phase may be cut short "
    "or refused. Raise {@budget}.",
    "configurations-failed": "{first}{others} {file} has each error.",
    "configurations-failed.others": " So were some in {choices:count other choice}.",
    "tuning-cut-short": "The pilot had no time for {untried:count configuration} of {variants}, so the best "
    "may have been missed. Raise budget.pilot, or list fewer values.",
    "tuning-tie": "Tuning {name} ended in a tie: {selected} was chosen, and is within the margin of {tied}.",
    "tuning-undecided": "Tuning {name} ended in a tie: {selected} was chosen, but noise hid any difference "
    "from {tied}. A quieter machine or a larger budget.pilot may separate them.",
    "profiles-cut-short": "{name} has fewer profiles than it wanted: {problem}.",
    "proxy-respawned.phase": "The proxy restarted during {phase}, so its counters do not cover the phase. "
    "Look at its log.",
    "proxy-unavailable": "The proxy's stats could not be captured {moment} {phase}: {error}",
    "configurations-failed.first": "{failed} of {tried} configurations of {name} failed or timed out in the "
    "pilot, and were dropped ({dropped}).",
    "evidence-failed": "Optional evidence {name} {detail}. The run goes on without it; see its files.",
    "evidence-unavailable": "{@evidence-failed}",
    "commit-unknown": "The run records no commit. {error}",
}
