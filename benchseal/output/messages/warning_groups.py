"""Sorting a result's warnings, so that those about the machine do not bury the one that matters.

A code that is listed nowhere here is shown by default. `-v`, `show` and the report have every warning.
"""

from collections.abc import Iterator
from typing import Any

from benchseal.output.messages import fairness
from benchseal.schemas.result import Result

# Each of these becomes a few words in the one line on noise.
NOISE = {
    "outside-load": "other programs were busy",
    "gpu-neighbour": "the GPU was shared",
    "gpu-throttled": "the GPU was throttled",
    "gpu-unknown-reason": "the GPU's clocks were limited",
    "replicates-disagree": "the two halves of the run disagree",
    "cut-short": "time ran out early",
    "monitor-cost": "watching the machine took much CPU time",
}
# Each of these becomes a few words in the one line on what was not checked.
NOT_CHECKED = {
    "few-blocks": "rare stalls (too few runs)",
    "code-layout": "the effect of code layout",
    "no-layouts": "the effect of code layout",
    "suite-without-layouts": "the effect of code layout",
    "not-observed": "which files were used",
    "not-monitored": "other load on the machine",
    "gpu-unchecked": "the GPU's state",
    "gpu-unwatched": "the GPU's state",
    "server-not-frozen": "the server's version and flags",
}
# These tell of the method, or repeat what the answer or the table says.
DETAILS = {
    "answers-differ", "benchmark-added", "carry-over-removed", "commit-unknown", "current-rules",
    "layouts-unaligned", "lockstep-abandoned", "measured-solo", "tied-values", "tight-budget",
    "trials-failed",
}  # fmt: skip
# What `doctor` finds before a run, and the run's own monitor then measures.
MEASURED_LATER = {"busy-machine", "swap", "swapping"}


def is_shown_by_default(code: str) -> bool:
    """Whether a warning gets a line of its own without `-v`."""
    return code not in NOISE and code not in NOT_CHECKED and code not in DETAILS


def noise_line(result: Result) -> str | None:
    """Sum up what disturbed the measurements, if anything did."""
    phrases = {each.code: NOISE[each.code] for each in result.warnings if each.code in NOISE}
    loads = [
        found for each in result.warnings if each.code == "outside-load" for found in _loads(each.source)
    ]
    if loads:
        most = max(loads, key=lambda each: float(str(each["busy"]).replace(",", "")))
        has_threads = any(count > 1 for count in result.cores.values())
        effect = "can slow threaded code many times over" if has_threads else "widens the interval"
        phrases["outside-load"] = f"other work took {most['busy']} of {most['cores']} cores, which {effect}"
    return "; ".join(phrases.values()) or None


def _loads(node: Any) -> Iterator[dict[str, Any]]:
    """Yield the parameters of each message within a warning that says how many cores were busy."""
    if isinstance(node, dict) and {"busy", "cores"} <= node.keys():
        yield node
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _loads(each)


def not_checked_line(result: Result) -> str | None:
    """List what the verdict takes on trust, if anything."""
    phrases = [NOT_CHECKED[each.code] for each in result.warnings if each.code in NOT_CHECKED]
    return "; ".join(dict.fromkeys([*fairness.unchecked(result.fairness), *phrases])) or None
