"""Whether a reproduction confirms its original. Only conclusions are compared: no samples were paired."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from benchseal.core.relocation import Moves
from benchseal.core.reproduction_inputs import InputComparison
from benchseal.core.study import case_id

Outcome = Literal["confirmed", "contradicted", "undecided"]
Row = Mapping[str, Any]  # under the keys of result.json

_OPEN = ("undecided", "inconclusive")


class Conclusions(NamedTuple):
    """What one run concluded."""

    complete: bool
    claims: Sequence[Row]
    comparisons: Sequence[Row]
    overall: Sequence[Row]
    evidence_errors: Sequence[str]


class Original(NamedTuple):
    """The run that a reproduction repeats."""

    run_id: str
    seal_sha256: str
    conclusions: Conclusions
    moves: Moves
    files: InputComparison


def compare_with_original(original: Original, own: Conclusions) -> dict[str, Any]:
    """Return a reproduction's outcome and what differed, under the keys of the result's `reproduces`."""
    first, files = original.conclusions, original.files
    claims, verdicts = list(_claims(first, own)), list(_verdicts(first, own, original.moves))
    inputs = list(files.inputs())
    outcome, code = _outcome(claims or verdicts, first, own, inputs_differ=bool(inputs))
    return {
        "run_id": original.run_id,
        "seal_sha256": original.seal_sha256,
        "outcome": outcome,
        "reason_code": code,
        "claims": claims,
        "verdicts": verdicts,
        "inputs": [each._asdict() for each in inputs],
        "programs": [each._asdict() for each in files.others() if each not in inputs],
        "packages": [each._asdict() for each in files.packages()],
    }


def _recurs(original: str, reproduced: str | None) -> Outcome | None:
    """Compare two statuses or verdicts. Return None if the original had left the question open."""
    if original in _OPEN:
        return None
    if reproduced is None or reproduced in _OPEN:
        return "undecided"
    return "confirmed" if reproduced == original else "contradicted"


def _subject(row: Row) -> dict[str, Any]:
    return {"variant": row["variant"], "metric": row["metric"], "unit": row["unit"], "case": row.get("case")}


def _side(status: str, row: Row) -> dict[str, Any]:
    return {"status": status} | {name: row.get(name) for name in ("speedup", "low", "high")}


def _claims(first: Conclusions, second: Conclusions) -> Iterator[dict[str, Any]]:
    """Pair the claims. One that is blocked in one run alone has shown nothing about the other."""
    for one, other in zip(first.claims, second.claims, strict=True):
        status = other["status"] if one["blocked"] == other["blocked"] else "undecided"
        yield _subject(one) | {
            "original": _side(one["status"], one),
            "reproduced": _side(other["status"], other),
            "outcome": _recurs(one["status"], status),
        }


def _verdicts(first: Conclusions, second: Conclusions, moves: Moves) -> Iterator[dict[str, Any]]:
    """Pair each of the original's overall means and comparisons with the reproduction's."""

    def key(row: Row) -> tuple[str | None, ...]:
        case = ", ".join(map("=".join, sorted(case_id(row["case"])))) if "case" in row else None
        return moves.text(row["variant"]), row["metric"], case and moves.text(case)

    here = {key(row): row for row in (*second.overall, *second.comparisons)}
    for row in (*first.overall, *first.comparisons):
        other = here.get(key(row))
        yield _subject(row) | {
            "original": _side(row["verdict"], row),
            "reproduced": _side(other["verdict"], other) if other else None,
            "outcome": _recurs(row["verdict"], other["verdict"] if other else None),
        }


def _outcome(
    rows: Sequence[Row], first: Conclusions, second: Conclusions, *, inputs_differ: bool
) -> tuple[Outcome, str]:
    """Return the outcome and its reason code, given the rows that decide."""
    outcomes = {row["outcome"] for row in rows} - {None}
    if not second.complete:
        return "undecided", "incomplete"
    if inputs_differ:
        return "undecided", "inputs-differ"
    if not outcomes:
        return "undecided", "nothing-decided"
    if "contradicted" in outcomes:
        return "contradicted", "differs"
    if set(second.evidence_errors) - set(first.evidence_errors):
        return "undecided", "evidence"
    return ("undecided", "open") if "undecided" in outcomes else ("confirmed", "recurred")
