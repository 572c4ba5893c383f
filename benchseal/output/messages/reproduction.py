"""A reproduction beside its original, in the same words for the terminal and the report."""

import re
from collections.abc import Iterator, Sequence

from benchseal.core.reproduction_inputs import InputComparison
from benchseal.messages import Message
from benchseal.output.messages import wording
from benchseal.output.messages.changes import Scale
from benchseal.records import Caveat
from benchseal.schemas.result import Recurrence, Reproduces, Result, Side, better_word
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count, label, some

_REASONS = {
    "recurred": "{all}",
    "differs": "{first}",
    "open": "{first}",
    "nothing-decided": "it decided nothing that could recur",
    "incomplete": "this run did not complete",
    "evidence": "the evidence found errors here that it had not",
    "inputs-differ": "this run did not use the same {inputs}",
}


def rows(result: Result) -> list[tuple[str, str, str, str]]:
    """Return what was asked, what each run found, and the outcome where it counts."""
    found = result.reproduces
    assert found

    def said(side: Side | None, row: Recurrence) -> str:
        if side is None:
            return "not measured"
        change = Scale(row.unit, wording.better_of(result, row.metric)).change(
            side.speedup, side.low, side.high
        )
        word = (
            side.status
            if better_word(row.unit) == "faster"
            else wording.NOT_OF_SPEED.get(side.status, side.status)
        )
        return change if change and word in ("faster", "slower") else ", ".join(filter(None, [change, word]))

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
            said(row.original, row),
            said(row.reproduced, row),
            row.outcome if row.outcome and place < deciding else "",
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
        inputs=some([each.name for each in found.inputs]),
    )
    verb = "left undecided" if found.outcome == "undecided" else found.outcome
    return f"Run {found.run_id} is {verb}: {reason}"


def input_warnings(found: Reproduces, left_out: Sequence[str], files: InputComparison) -> Iterator[Caveat]:
    """Warn of inputs, programs and files that are not known to be the original's."""
    rebuilt = files.rebuilt()
    if not files.all_known:
        yield Caveat.of(Message("inputs-unknown"))
    if found.inputs:
        yield Caveat.of(Message("other-inputs", files=some([each.name for each in found.inputs])))
    if others := [each.name for each in (*found.programs, *found.packages) if each.name not in rebuilt]:
        yield Caveat.of(Message("other-programs", names=some(others)))
    if left_out:
        yield Caveat.of(Message("left-out", files=some(left_out)))


def rules_warnings(run: StoredRun) -> Iterator[Caveat]:
    """Say by which rules a reproduction was measured, if its original is of an earlier schema or rules."""
    theirs, ours = run.original.stored_study.rules, run.stored_study.rules
    schema = run.original.info.schema_version
    if theirs != ours:
        yield Caveat.of(Message("current-rules.differ", schema=schema, theirs=theirs, ours=ours))
    elif schema < run.info.schema_version:
        yield Caveat.of(Message("current-rules.same", schema=schema))
