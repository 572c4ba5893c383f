"""Turning two variants' stored profiles into one of the result's `explanations`."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from benchseal.core.profile_changes import Stacks, TimeShift, compare_profiles, mean_profile
from benchseal.core.study import Case

_LAYOUT_RATIO = 1.5  # a short loop has taken that much longer for lying at another address


class PairedProfiles(NamedTuple):
    """The profiles of one variant and of the baseline on one case, block by block, with aligned names."""

    case: Case
    tool: str
    baseline_name: str
    variant_name: str
    baseline: Sequence[Stacks]
    variant: Sequence[Stacks]
    tick: float  # the seconds that one sample stands for, or 0 for counted instructions
    among: int  # the explanations that were planned, which share one error rate
    relinked: Collection[str]  # functions in a binary that the baseline does not have byte for byte
    passed_over: Sequence[str] = ()  # why a better tool was not used. Only the output reads this
    libraries: Collection[str] = ()  # functions in the system's libraries. Likewise


def explanation(paired: PairedProfiles) -> dict[str, Any]:
    """Return which functions' time changed, under the result's keys."""
    found = compare_profiles(paired.baseline, paired.variant, paired.tick, paired.among)
    functions = [
        {
            "name": each.name,
            **_figures(each.shift),
            "presence": each.presence,
            "offset_by": each.offset_by,
            "layout": (paired.tool, each.presence) == ("perf", "both")
            and (each.name in paired.relinked or (is_unnamed(each.name) and " → " in each.name))
            and _within_layout(each.shift),
        }
        for each in found.functions
    ]
    return {
        "case": paired.case,
        "variant": paired.variant_name,
        "baseline": paired.baseline_name,
        "tool": paired.tool,
        "blocks": len(paired.baseline),
        **_figures(found.total),
        "functions": functions,
        "unresolved_seconds": found.unresolved,
        "unnamed_share": max(_unnamed_share(paired.baseline), _unnamed_share(paired.variant)),
    }


def _figures(shift: TimeShift) -> dict[str, float]:
    return {
        "baseline_seconds": shift.baseline,
        "variant_seconds": shift.variant,
        "change_seconds": shift.change,
        "low": shift.low,
        "high": shift.high,
    }


def _within_layout(shift: TimeShift) -> bool:
    """Whether the linker's placing of a function could explain a change of this size."""
    lowest, highest = shift.baseline + shift.low, shift.baseline + shift.high
    return lowest < shift.baseline * _LAYOUT_RATIO and highest > shift.baseline / _LAYOUT_RATIO


def is_unnamed(frame: str) -> bool:
    """Whether a frame is code without a symbol, which goes by its file's name in brackets."""
    return frame.startswith("[") and frame.endswith("]") and not frame.endswith(" [kernel]")


def _unnamed_share(profiles: Sequence[Stacks]) -> float:
    mean = mean_profile(profiles)
    unnamed = sum(seconds for stack, seconds in mean.items() if is_unnamed(stack[-1]))
    return unnamed / (sum(mean.values()) or 1)
