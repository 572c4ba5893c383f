"""Warnings of the resource monitor, the page cache, the proxy and the Spark drills."""

MESSAGES = {
    "damaged-rows": "{rows:count cut-off or damaged row} and {values:count unreadable value} were left out "
    "of the figures. One row is normal after a crash; otherwise check the CSV.",
    "sampling-gap": "Nothing was sampled for {seconds:duration}, from {start:duration} in. The charts "
    "bridge that gap with a straight line. Check whether the machine stalled.",
    "clock-changed": "The rows go back in time, so the charts and the trend are unreliable. Check the clock.",
    "memory-unsupported": "Memory is not reported for {devices}, so a leak there would go unseen. If the "
    "device shares the machine's memory, use the host backend.",
    "residency-unknown": "The residency of {files:count file} is unknown: {cause}",
    "cache-behind-filesystem": "The files are on {filesystem}, whose server keeps a cache of its own, so a "
    "cold read may never reach a disk. To time a disk, put the task root on a local one.",
    "proxy-respawned.captures": "The proxy was replaced between two captures ({before}, then {after}), so "
    "what it counted in between is unknown. Look in the engine's log for the cause, and measure again.",
    "proxy-counter-unusable": "These values fell or are not numbers, so they have no difference or rate: "
    "{names}. Read them in the captures themselves.",
    "routes-left-out": "Not audited: {routes}. This report says nothing about that part of the profile. "
    "{@routes-left-out.advice} once every route has its evidence.",
    "routes-left-out.advice": {
        "terminal": "Run `benchseal spark audit`",
        "form": "Run the audit",
    },
    "identical-logs": "{first} and {second} are identical, so they show one server and not two. Look for "
    "the log that was copied over.",
    "other-device.audit": "{file} used {used} and not {expected}, so the report may name the wrong "
    "hardware. Check the order of devices in `llama-server --list-devices`.",
    "other-device.draft": "The model was loaded on {used}, not {asked}, so drills of this route will fail. "
    "Take the device's name from `llama-server --list-devices`.",
    "wrong-answer.dropped": "it is left out of `checks`",
    "wrong-answer": "The model answered {case} with {answer} and not {expected}, so {consequence}. Put a "
    "question that this model can answer in its place.",
    "wrong-answer.kept": "drills will fail",
}
