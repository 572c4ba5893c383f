"""A reproduction beside its original. Only conclusions are compared, since the samples were never paired."""

from collections.abc import Iterator, Mapping, Sequence

from benchseal.core.relocation import Moves
from benchseal.output.diff import machine_facts
from benchseal.output.messages.reproduction import caveats, sentence
from benchseal.output.reproduction_files import Files, differing
from benchseal.output.result import Comparison, Outcome, Overall, Recurrence, Reproduces, Result, Side
from benchseal.records import read_document, read_record
from benchseal.schemas import documents
from benchseal.store.reader import RunReader
from benchseal.text import label

_OPEN = ("undecided", "inconclusive")


def original_of(contents: RunReader) -> RunReader:
    """Its records, without its samples."""
    return RunReader(contents.data / documents.ORIGINAL)


def moves_of(contents: RunReader) -> Moves:
    origin = contents.info.reproduces
    return Moves(origin.moves if origin else {}, contents.campaign.variants)


def beside_original(contents: RunReader, result: Result) -> Result:
    origin, original = contents.info.reproduces, original_of(contents)
    assert origin
    first = read_record(Result, original.data / documents.RESULT)
    claims, verdicts = list(_claims(first, result)), list(_verdicts(first, result, moves_of(contents)))
    files = Files(original, contents, moves_of(contents))
    inputs = list(files.inputs())
    outcome, code = _outcome(claims or verdicts, first, result, inputs_differ=bool(inputs))
    found = Reproduces(
        run_id=origin.run_id,
        seal_sha256=origin.seal_sha256,
        outcome=outcome,
        reason_code=code,
        claims=claims,
        verdicts=verdicts,
        inputs=inputs,
        programs=[each for each in files.others() if each not in inputs],
        packages=files.packages(),
        machine=differing(
            *(_machine(*each, origin.variables) for each in ((original, first), (contents, result)))
        )
        if result.machine
        else [],
        moved={old: new for old, new in origin.moves.items() if old != new},
    )
    judged = result.model_copy(update={"reproduces": found})
    summary = f"{sentence(judged)}; {result.summary}" if result.status == "complete" else result.summary
    return judged.model_copy(
        update={
            "summary": summary,
            "warnings": [*result.warnings, *caveats(found, origin.left_out, files)],
        }
    )


def _recurs(original: str, reproduced: str | None) -> Outcome | None:
    if original in _OPEN:
        return None
    if reproduced is None or reproduced in _OPEN:
        return "undecided"
    return "confirmed" if reproduced == original else "contradicted"


def _claims(first: Result, second: Result) -> Iterator[Recurrence]:
    """A variant that crashed, or did other work, in one run alone has shown nothing about the other."""
    for one, other in zip(first.claims, second.claims, strict=True):
        status = other.status if one.blocked == other.blocked else "undecided"
        yield Recurrence(
            variant=one.variant,
            metric=one.metric,
            unit=one.unit,
            case=None,
            original=Side(status=one.status),
            reproduced=Side(status=other.status),
            outcome=_recurs(one.status, status),
        )


def _verdicts(first: Result, second: Result, moves: Moves) -> Iterator[Recurrence]:
    def key(row: Comparison | Overall) -> tuple[str, ...]:
        case = label(dict(sorted(row.case.items()))) if isinstance(row, Comparison) else "overall"
        return moves.text(row.variant), row.metric, moves.text(case), type(row).__name__

    def side(row: Comparison | Overall) -> Side:
        return Side(status=row.verdict, speedup=row.speedup, low=row.low, high=row.high)

    theirs: list[Comparison | Overall] = [*first.overall, *first.comparisons]
    ours: list[Comparison | Overall] = [*second.overall, *second.comparisons]
    here = {key(row): row for row in ours}
    for row in theirs:
        other = here.get(key(row))
        yield Recurrence(
            variant=row.variant,
            metric=row.metric,
            unit=row.unit,
            case=row.case if isinstance(row, Comparison) else None,
            original=side(row),
            reproduced=side(other) if other else None,
            outcome=_recurs(row.verdict, other.verdict if other else None),
        )


def _outcome(
    rows: Sequence[Recurrence], first: Result, second: Result, *, inputs_differ: bool
) -> tuple[Outcome, str]:
    outcomes = {row.outcome for row in rows} - {None}
    findings = [{row.name for row in each.evidence if row.status == "findings"} for each in (first, second)]
    if second.status != "complete":
        return "undecided", "incomplete"
    if inputs_differ:
        return "undecided", "inputs-differ"
    if not outcomes:
        return "undecided", "nothing-decided"
    if "contradicted" in outcomes:
        return "contradicted", "differs"
    if findings[1] - findings[0]:
        return "undecided", "evidence"
    return ("undecided", "open") if "undecided" in outcomes else ("confirmed", "recurred")


def _machine(contents: RunReader, result: Result, restored: Mapping[str, str]) -> dict[str, str]:
    """With the frozen variables, but for those that the reproduction `restored`."""
    facts = machine_facts(contents, result.machine) if result.machine else {}
    frozen = read_document(path) if (path := contents.data / documents.VARIABLES).is_file() else {}
    for name, value in frozen.items() if isinstance(frozen, dict) else ():
        if name.startswith("$") and isinstance(value, str):
            facts[f"environment.{name[1:]}"] = value
    same = {"git_commit", "git_dirty", *(f"environment.{name}" for name in restored)}
    return {name: value for name, value in facts.items() if name not in same}
