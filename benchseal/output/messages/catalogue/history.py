"""Warnings about a campaign's history, its backfills and bisections."""

MESSAGES = {
    "runs-left-out": "{runs:count run} did not complete and gave no figures; the newest is {newest}. "
    "`benchseal list` says why.",
    "figures-left-out": "{runs:count run} had figures that cannot win, and those are in no series. The "
    "newest is {newest} ({cause}).",
    "alerts-withdrawn": "{alerts:count alert} rested on figures that cannot win. Disregard what was "
    "reported; the newest was the {direction} of {subject} around {date}.",
    "several-machines": "The runs come from {machines} machines, whose series are kept apart. To join "
    'runners that are alike, give the campaign `machine = "LABEL"`.',
    "short-history": "The longest series has {runs:count run}. A step needs {least} on each side, and only "
    "large ones show before about {enough}, so finding none says little yet.",
    "not-an-ancestor": "{good} is not an ancestor of {bad}, so the search began where they part, at {fork}. "
    "What only {good} has was not measured. To search that: {@not-an-ancestor.advice}",
    "not-an-ancestor.advice": {
        "terminal": "benchseal bisect {fork} {good} …",
        "form": "set good to {fork} and bad to {good}.",
    },
    "cut-short.bisection": "There may be other steps. {obstacle}",
    "partly-explained": "The last is {speedup}, and what is named makes it {explained}. The rest "
    "came by degrees, or in steps that are small or go the other way.",
    "bisection-goes-on": "Going on after {runs:count run} and {seconds:duration}. {@fresh}",
    "backfill-goes-on": "Going on from {commits:count commit} tried earlier. {@fresh}",
    "backfill-elsewhere": "The stored backfill covers {first}..{last}, and this range does not lie on one "
    "line of commits with that. Give this one another name, or replace the stored one. {@fresh}",
    "backfill-inconclusive": "The ends of {ranges} could not be told apart, nor shown to be alike, so a step "
    "may lie there. The same backfill looks again; a quieter machine helps.",
    "backfill-layout": "The speed goes up and down as code layout makes it do, and no step in {ranges} "
    "stands clear of that. Count instructions, or build so that benchseal can vary the layout.",
    "backfill-partial": "Some commits have no point for {series}, so a step may have gone unseen there. They "
    "lack the benchmark, fail it or have another version of it, or only one side's count is zero.",
    "backfill-not-continued": "The backfill of {variant} was not continued to this commit, so a step since "
    "{last} may go unseen: {cause}",
    "figures-cannot-win": "Run {run_id} has figures that cannot win ({cause}). They are left out of the "
    "history, so no step can show in them. See: benchseal show {run_id}",
}
