"""The settings and commands that messages advise, as each surface names them."""

MESSAGES = {
    # Going on with a run
    "resume": {
        "terminal": "benchseal resume {run_id}",
        "form": "run campaign/default with resume set to {run_id}",
        "retry-menu": "choose Retry in this flow run's menu",
        "resume-menu": "choose Resume in this flow run's menu",
        "review-form": "fill in this form",
    },
    "retry": {"terminal": 'benchseal retry {run_id} --reason "…"', "form": "{@resume}, and give a reason"},
    "retry.with-budget": {
        "terminal": "{@retry} --add-budget {seconds}",
        "form": "{@retry} and an add_budget of {seconds}",
    },
    "follows": {"terminal": "--follows {run_id}", "form": "follows set to {run_id}"},
    # A run's settings
    "accept": {
        "terminal": "pass --accept {check}",
        "file": 'set accept = ["{check}"]',
        "python": 'pass accept=["{check}"]',
    },
    "budget": {
        "terminal": "--budget",
        "file": "budget.measurement (or budget.total)",
        "python": "the budget argument",
        "form": "budget",
    },
    "budget.pilot": {
        "terminal": "--budget",
        "file": "budget.pilot (and budget.total)",
        "python": "the budget argument",
        "form": "budget",
    },
    "build": {"terminal": "--build", "file": "`build`", "form": "build"},
    "build.add": {"terminal": "give --build", "file": "set `build`"},
    "layouts.off": {"terminal": "pass --layouts 0", "file": "set measure.layouts = 0"},
    "layouts.on": {
        "terminal": "pass --layouts 48",
        "file": "set measure.layouts = 48, which is --layouts in compare",
    },
    "layouts.more": {"terminal": "use --layouts {layouts}", "file": "set measure.layouts = {layouts}"},
    "lockstep.off": {"terminal": "--no-lockstep", "file": "measure.lockstep = false"},
    "lockstep.on": {"terminal": "--lockstep", "file": "measure.lockstep = true"},
    "metric.wall": {"terminal": "pass --metric wall", "file": "add [metrics.wall]"},
    "precision": {"terminal": "--precision", "file": "measure.precision", "python": "the precision argument"},
    "prepare": {"terminal": "--prepare", "file": "a prepare hook"},
    "shell.off": {"terminal": "-N", "file": "shell = false"},
    "statistic.median": {
        "terminal": "",
        "file": '; if only the typical trial matters, give the claim statistic = "median"',
    },
    # How to get more blocks
    "more-blocks.reproduction": "the plan is the original's, so try a quieter machine",
    "more-blocks.harness": "have the harness run more",
    "more-blocks.harness-count": "raise measure.blocks",
    "more-blocks.budget": "allow more time with {@budget}",
    "more-blocks.quieter": "try a quieter machine",
    "more-blocks.raise-count": {
        "terminal": "raise -r, or leave it out",
        "file": "raise measure.blocks, or leave it out",
    },
    "more-blocks.set-count": {"terminal": "use -r {runs}", "file": "set measure.blocks = {blocks}"},
    "more-blocks.ranking": {
        "terminal": "measure the leaders again with compare -r {runs}",
        "file": "set measure.blocks = {blocks}",
    },
    "more-blocks.maximum": {"terminal": "raise --max-runs", "file": "raise measure.max_blocks"},
    "more-blocks.soft-limit": {
        "terminal": "allow more time with {@budget}",
        "file": "raise measure.soft_limit",
    },
    "campaign-file": {
        "terminal": "Pass --campaign FILE.",
        "form": "Give its path in file.",
    },
    "store": {
        "terminal": "Pick a store with --store",
        "form": "Name another in store",
    },
    "fresh": {
        "terminal": "To begin again, add --fresh.",
        "form": "To begin again, switch fresh on.",
    },
    "explain.off": {
        "terminal": "leave out the profile evidence, or --explain",
        "form": "leave out the profile evidence, or switch explain off",
    },
    "set": {
        "terminal": "--set",
        "form": "set",
    },
}
