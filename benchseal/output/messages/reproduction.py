"""A reproduction beside its original, in the same words for the terminal and the report."""

import re
from collections.abc import Iterator, Sequence

from benchseal.core.reproduction_inputs import InputComparison
from benchseal.output.messages import wording
from benchseal.records import Caveat
from benchseal.schemas.result import Recurrence, Reproduces, Result, Side, better_word
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count, label

_MOST_NAMED = 3
_NOT_OF_SPEED = {"faster": "better", "slower": "worse"}
_REASONS = {
    "recurred": "{all} here",
    "differs": "{first}",
    "open": "{first}",
    "nothing-decided": "it decided nothing that could recur",
    "incomplete": "this run did not complete",
    "evidence": "the evidence found errors here that it had not",
    "inputs-differ": "this run did not use the same {inputs}",
}


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def rows(result: Result) -> list[tuple[str, str, str, str]]:
    """Return what was asked, what each run found, and the outcome where it counts."""
    found = result.reproduces
    assert found

    def said(side: Side | None, unit: str) -> str:
        if side is None:
            return "not measured"
        figure, span = wording.factor(side.speedup, side.low, side.high)
        word = side.status if better_word(unit) == "faster" else _NOT_OF_SPEED.get(side.status, side.status)
        return f"{figure} ({span}) {word}" if figure else word

    def asked(row: Recurrence) -> str:
        where = " overall" if row.case is None else f" at {label(row.case)}" if row.case else ""
        return f"{row.variant} ({row.metric}){where}"

    named = [
        (f"the claim that {claim.statement}", row)
        for claim, row in zip(result.claims, found.claims, strict=True)
    ]
    named += [(asked(row), row) for row in found.verdicts]
    deciding = len(found.claims or found.verdicts)
    return [
        (
            name,
            said(row.original, row.unit),
            said(row.reproduced, row.unit),
            (row.outcome or "") * (place < deciding),
        )
        for place, (name, row) in enumerate(named)
    ]


def differences(found: Reproduces) -> list[tuple[str, str, str, str]]:
    """Return what differs between the runs, each with its kind and with its hashes cut short."""

    def shown(value: str | None) -> str:
        return "–" if value is None else re.sub(r"(?<=[0-9a-f]{12})[0-9a-f]{52}$", "", value)

    kinds = {
        "input": found.inputs,
        "machine": found.machine,
        "program or file": found.programs,
        "package": found.packages,
    }
    return [
        (kind, each.name, shown(each.original), shown(each.reproduced))
        for kind, listed in kinds.items()
        for each in listed
    ]


def sentence(result: Result) -> str:
    """Sum up a reproduction's outcome in one sentence."""
    found = result.reproduces
    assert found
    counted = [row for row in rows(result) if row[3]]
    first = next((row for row in counted if row[3] == found.outcome), ("",) * 4)
    noun = "decided claim" if found.claims else "decisive verdict"
    reason = _REASONS[found.reason_code].format(
        all=f"its {noun} came out the same"
        if len(counted) == 1
        else f"its {count(len(counted), noun)} came out the same",
        first=f"for {first[0]} it has '{first[1]}', and this run '{first[2]}'",
        inputs=_some([each.name for each in found.inputs]),
    )
    verb = "left undecided" if found.outcome == "undecided" else found.outcome
    return f"run {found.run_id} is {verb}: {reason}"


def caveats(found: Reproduces, left_out: Sequence[str], files: InputComparison) -> Iterator[Caveat]:
    """Warn of inputs, programs and files that are not known to be the original's."""
    rebuilt = files.rebuilt()
    if not files.all_known:
        yield Caveat(
            code="inputs-unknown",
            message="The original does not name all the files that its commands used, so any other, such as "
            "an imported module, is not known to be the same here. Give --repo the commit that it ran at.",
        )
    if found.inputs:
        yield Caveat(
            code="other-inputs",
            message=f"The runs did not use the same {_some([each.name for each in found.inputs])}, so they "
            "did not measure the same thing. A script may name a path of its author's: reproduce at that "
            "path, with --folder. Python may have found an installed copy first: set PYTHONPATH. Or --repo "
            "has more files than the project then had.",
        )
    if others := [each.name for each in (*found.programs, *found.packages) if each.name not in rebuilt]:
        yield Caveat(
            code="other-programs",
            message=f"Not the same as in the original: {_some(others)}. Another machine has other builds and "
            "versions, but if the claim is about one of these, check that you measured the right one.",
        )
    if left_out:
        yield Caveat(
            code="left-out",
            message=f"The checkouts lack {_some(left_out)}, which the bundle does not hold. A build may have "
            "quietly done without. Give a clone of the project with --repo.",
        )


def schema_caveats(run: StoredRun) -> Iterator[Caveat]:
    """Say by which rules a reproduction was measured, if its original is of an earlier schema or rules."""
    theirs, ours = run.original.stored_study.rules, run.stored_study.rules
    schema = run.original.info.schema_version
    if theirs != ours:
        yield Caveat(
            code="current-rules",
            message=f"The original has schema {schema} and was judged by rules {theirs}. This run was "
            f"measured under the current rules, {ours}. Their intervals and guards differ, so a close "
            "verdict may too.",
        )
    elif schema < run.info.schema_version:
        yield Caveat(
            code="current-rules",
            message=f"The original has schema {schema}. This run was measured under the current rules, whose "
            "statistics are the original's.",
        )
