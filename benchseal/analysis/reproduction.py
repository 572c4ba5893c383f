"""A reproduction beside its original. Only conclusions are compared, since the samples were never paired."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from benchseal.analysis import wording
from benchseal.analysis.contrast import machine_facts
from benchseal.analysis.result import (
    Comparison,
    Difference,
    Outcome,
    Overall,
    Recurrence,
    Reproduces,
    Result,
    Side,
    better_word,
)
from benchseal.campaign.model import combinations
from benchseal.campaign.places import EXECUTABLE, LIBRARY
from benchseal.campaign.relocation import Moves
from benchseal.records import Caveat
from benchseal.store import documents
from benchseal.store.contents import Contents
from benchseal.store.manifest import Manifest, Observed
from benchseal.store.run import read_document, read_record
from benchseal.text import count, label

_OPEN = ("undecided", "inconclusive")
_OF_A_PACKAGE = re.compile(r"^<|(^|/)(site|dist)-packages/")
_MOST_NAMED = 3
_NOT_OF_SPEED = {"faster": "better", "slower": "worse"}
_REASONS = {
    "recurred": "{all} here too",
    "differs": "{first}",
    "open": "{first}",
    "nothing-decided": "it decided nothing that could recur",
    "incomplete": "this run did not complete",
    "evidence": "the evidence found errors here that it had not",
    "inputs-differ": "this run did not use the same {inputs}",
}


def original_of(contents: Contents) -> Contents:
    """Its records, without its samples."""
    return Contents(contents.data / documents.ORIGINAL)


def moves_of(contents: Contents) -> Moves:
    origin = contents.info.reproduces
    return Moves(origin.moves if origin else {}, contents.campaign.variants)


def beside_original(contents: Contents, result: Result) -> Result:
    origin, original = contents.info.reproduces, original_of(contents)
    assert origin
    first = read_record(Result, original.data / documents.RESULT)
    claims, verdicts = list(_claims(first, result)), list(_verdicts(first, result, moves_of(contents)))
    files = _Files(original, contents)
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
        programs=list(files.others()),
        packages=files.packages(),
        machine=_differences(_machine(original, first), _machine(contents, result)) if result.machine else [],
        moved={old: new for old, new in origin.moves.items() if old != new},
    )
    judged = result.model_copy(update={"reproduces": found})
    summary = f"{_sentence(judged)}; {result.summary}" if result.status == "complete" else result.summary
    return judged.model_copy(
        update={"summary": summary, "warnings": [*result.warnings, *_caveats(found, origin.left_out)]}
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


class _Files:
    def __init__(self, original: Contents, contents: Contents) -> None:
        assert contents.info.reproduces
        self._origin, self._moves = contents.info.reproduces, moves_of(contents)
        self._file, self._piloted = original.info.campaign_file, bool(contents.completed("pilot"))
        theirs = Manifest.read(original.data)
        ours = Manifest.read(contents.data) if self._piloted else Manifest({})
        self._then, self._now = theirs.observed, ours.observed or Observed()
        self._theirs = (theirs.observed or Observed()).watched | theirs.files
        self._ours = self._now.incidental | self._now.watched | ours.files
        # A pilot that tuned has also read what only the losing configurations need.
        variants = original.campaign.variants.values()
        tuned = not variants or any(combinations(each.tune) > 1 for each in variants)
        self._saw_as_much = not (tuned or self._now.unobserved)

    def inputs(self) -> Iterator[Difference]:
        """By content, since names change with the folder. Seeds may choose among data, but not among code."""
        here, there = set(self._ours.values()), set(self._theirs.values())
        expected = {self._moves.text(name) for name in self._theirs.keys() - set(self._origin.inputs)}
        strangers = {
            _base(name): each
            for name, each in self._ours.items()
            if each not in there and name not in expected and not _OF_A_PACKAGE.search(name)
        }
        for name in self._origin.inputs if self._piloted else ():
            digest, same_name = self._theirs[name], self._ours.get(name)
            if same_name not in (None, digest) and _alike(digest, same_name):
                yield Difference(name=name, original=digest, reproduced=same_name)
            elif digest not in here and same_name is None:
                if (other := strangers.get(_base(name))) and _alike(digest, other):
                    yield Difference(name=name, original=digest, reproduced=other)
                elif self._saw_as_much and _is_code(name):
                    yield Difference(name=name, original=digest, reproduced=None)

    def others(self) -> Iterator[Difference]:
        if not self._piloted:
            return
        inputs, there = {*self._origin.inputs, self._file}, set(self._theirs.values())
        theirs = {self._moves.text(name): each for name, each in self._theirs.items() if name not in inputs}
        saw_all = self._then is not None and not self._then.unobserved
        for name in sorted(theirs.keys() | self._ours.keys() - self._now.incidental.keys()):
            one, other = theirs.get(name), self._ours.get(name)
            is_new = one is None and saw_all and other not in there and name not in inputs
            is_gone = other is None and self._saw_as_much and one not in self._ours.values()
            if not _OF_A_PACKAGE.search(name) and (is_new or is_gone or (one and other and one != other)):
                yield Difference(name=name, original=one, reproduced=other)

    def packages(self) -> list[Difference]:
        if not (self._then and self._piloted):
            return []
        theirs, ours = (
            {name: each for site in seen.packages.values() for name, each in site.items()}
            for seen in (self._then, self._now)
        )
        return _differences(theirs, self._origin.packages | ours)


def _base(name: str) -> str:
    return posixpath.basename(name.rpartition(":")[2])


def _alike(one: str, other: str | None) -> bool:
    """A hash of a sample says nothing about a hash of the whole."""
    return (":" in one) == (":" in (other or ""))


def _is_code(name: str) -> bool:
    suffixes = (".py", ".sh", ".js", ".mjs", ".rb", ".pl", ".pm", ".lua", ".php", ".R", ".jl")
    return name.endswith(suffixes) or name.startswith((EXECUTABLE, LIBRARY))


def _machine(contents: Contents, result: Result) -> dict[str, str]:
    facts = machine_facts(contents, result.machine) if result.machine else {}
    given = {f"environment.{name}": value for name, value in _variables(contents).items()}
    return {name: value for name, value in (facts | given).items() if not name.startswith("git_")}


def _variables(contents: Contents) -> dict[str, str]:
    """Those that the commands got, whether from the environment or from an original."""
    path, origin = contents.data / documents.VARIABLES, contents.info.reproduces
    frozen = read_document(path) if path.is_file() else {}
    found = {
        name[1:]: value
        for name, value in (frozen.items() if isinstance(frozen, dict) else ())
        if name.startswith("$") and isinstance(value, str)
    }
    return found | (origin.variables if origin else {})


def _differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name=name, original=theirs.get(name), reproduced=ours.get(name))
        for name in sorted({*theirs, *ours})
        if theirs.get(name) != ours.get(name)
    ]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def rows(result: Result) -> list[tuple[str, str, str, str]]:
    """What was asked, what each run found, and the outcome where it counts."""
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
    """Each with its kind, and its hashes cut short."""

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


def _sentence(result: Result) -> str:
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


def _caveats(found: Reproduces, left_out: Sequence[str]) -> Iterator[Caveat]:
    if found.inputs:
        yield Caveat(
            code="other-inputs",
            message=f"The commands did not use the original's {_some([each.name for each in found.inputs])}, "
            "so the two runs did not measure the same thing. A script may name a path of its author's, or "
            "Python may have found an installed copy first. Set PYTHONPATH, or reproduce at that path with "
            "--folder.",
        )
    if others := [each.name for each in (*found.programs, *found.packages)]:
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
