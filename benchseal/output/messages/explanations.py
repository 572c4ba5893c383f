"""The wording of `explanations`: which functions' time changed."""

from collections.abc import Iterator

from benchseal.schemas.result import Explanation, FunctionChange, Result, TimeChange
from benchseal.text import count, duration, label, some

_MOSTLY_UNNAMED = 0.2
_MOST_NAMES, _LONGEST_NAME = 1, 40


def signed(seconds: float) -> str:
    """Format a change in time with its sign."""
    return ("−" if seconds < 0 else "+") + duration(abs(seconds))


def interval(row: TimeChange) -> str:
    """Format the bounds of a change in time."""
    return f"{signed(row.low)} to {signed(row.high)}"


def title(each: Explanation) -> str:
    """Name the variants and the case of an explanation."""
    return f"{each.variant} against {each.baseline}" + (f" ({label(each.case)})" if each.case else "")


def overview(each: Explanation) -> str:
    """Sum up an explanation's profiles in one sentence, with the figures in the order of its title."""
    return (
        f"{count(each.blocks, 'profile')} of each by {each.tool}: {duration(each.variant_seconds)} against "
        f"{duration(each.baseline_seconds)} of CPU time in all, a change of {interval(each)}."
    )


def largest_changes(each: Explanation, most: int) -> list[FunctionChange]:
    """Pick the largest changes. Time that only moved between functions gives way to time won or lost."""
    chosen = sorted(each.functions, key=lambda row: bool(row.offset_by))[:most]
    return [row for row in each.functions if row in chosen]


def _names(names: list[str]) -> str:
    """List the first few functions, with long names cut short."""
    return some(
        [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…" for name in names], _MOST_NAMES
    )


def function_name(each: Explanation, row: FunctionChange) -> str:
    """Name a function, and for a library's function also the program's own that calls it."""
    name, caller = (
        text if len(text) <= 2 * _LONGEST_NAME else f"{text[: 2 * _LONGEST_NAME]}…"
        for text in (row.name, each.callers.get(row.name, ""))
    )
    return f"{name} (called from {caller})" if caller else name


def remark(row: FunctionChange) -> str:
    """Say whether a function appeared or vanished, is offset by others, or may have changed by layout."""
    words: list[str] = [] if row.presence == "both" else [row.presence]
    words += [f"offset by {_names(row.offset_by)}"] if row.offset_by else []
    return ", ".join([*words, *["may be layout"] * row.layout])


def notes(each: Explanation, result: Result) -> Iterator[str]:
    """Yield what a reader of the figures alone would get wrong."""
    reach = duration(each.unresolved_seconds)
    if each.functions:
        yield f"No other function changed by more than {reach}."
    else:
        yield f"No function's change stands out from noise. One of up to {reach} could have been missed."
    if any(row.presence != "both" for row in each.functions):
        yield (
            "A function also appears or vanishes when it is inlined or renamed. Where another offsets it, "
            "the time may only have moved."
        )
    if any(row.layout for row in each.functions):
        yield (
            "The binaries differ, and where the linker puts the same instructions can change a function's "
            "time by half. If its code is the same, count instructions to tell."
        )
    if each.unnamed_share >= _MOSTLY_UNNAMED:
        yield (
            f"Up to {each.unnamed_share:.0%} of a profile is in code without symbols, which goes by its "
            "file's name in brackets. Build it without stripping to see its functions."
        )
    if each.tool == "callgrind":
        yield (
            "callgrind counts instructions, which are given as seconds at the baseline's average speed. It "
            "sees neither cache misses nor the kernel."
        )
    if missing := _unaccounted(each, result):
        yield (
            f"The measured time changed by {signed(missing)}, which these profiles do not account for. "
            "They leave out waiting, and add up the time of all threads."
        )
    for reason in each.passed_over:
        yield f"Not used: {reason.splitlines()[0].removesuffix('. Its stderr ends:')}."


def _unaccounted(each: Explanation, result: Result) -> float | None:
    """Return a decisive change in measured time, if the profiles' interval falls short of half of it."""
    for row in result.comparisons:
        timed = row.metric in ("wall", "time") and row.unit == "s" and row.verdict in ("faster", "slower")
        if (
            timed
            and (row.case, row.variant) == (each.case, each.variant)
            and row.speedup
            and row.low
            and row.high
        ):
            key = (row.case, row.metric, row.baseline)
            level = next((m.median for m in result.measurements if (m.case, m.metric, m.variant) == key), 0)
            least = level / min(row.low, row.high, key=lambda bound: abs(bound - 1)) - level
            if each.high < least / 2 if least > 0 else each.low > least / 2:
                return level / row.speedup - level
    return None


def main_change(result: Result) -> str | None:
    """Name the function whose time changed most, if the profiles show one."""
    for each in largest_explanations(result, 1):
        for row in largest_changes(each, 1):
            name = function_name(each, row)
            scope = f" ({title(each)})" if len(result.explanations) > 1 else ""
            said = f"; {remark(row)}" if remark(row) else ""
            return (
                f"The largest change is in {name}, from {duration(row.baseline_seconds)} to "
                f"{duration(row.variant_seconds)}{scope}{said}."
            )
    return None


def largest_explanations(result: Result, most: int) -> list[Explanation]:
    """Pick, in their own order, those whose largest change is the largest part of their profile."""

    def weight(each: Explanation) -> float:
        changes = (abs(row.change_seconds) for row in each.functions if not row.offset_by)
        return max(changes, default=0) / (max(each.baseline_seconds, each.variant_seconds) or 1)

    chosen = sorted(result.explanations, key=weight, reverse=True)[:most]
    return [each for each in result.explanations if each in chosen]
