"""Building result.json: a view of a run's verdicts and records, with the sentences that people read."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from benchseal import __version__
from benchseal.core.fairness import Finding
from benchseal.core.judgement import Reason
from benchseal.core.profile_callers import library_callers
from benchseal.core.profile_explanations import PairedProfiles
from benchseal.machine.devices import device_caveats
from benchseal.messages import Message, Text, source_of
from benchseal.output.messages import fairness, ranking, reasons
from benchseal.output.messages.advice import Advice
from benchseal.output.messages.changes import Scale
from benchseal.output.messages.code_layout import code_layout_warnings
from benchseal.output.messages.headline import headline
from benchseal.output.messages.lockstep_and_layouts import lockstep_warnings, with_solo_reasons
from benchseal.output.messages.reasons import failure_words
from benchseal.output.messages.shortfalls import without_false_shortfalls
from benchseal.records import Caveat
from benchseal.schemas import ledger
from benchseal.schemas.result import (
    Agreement,
    AnswerRow,
    ClaimResult,
    Comparison,
    EarlierRun,
    Explanation,
    FairnessRow,
    LoadRow,
    Measurement,
    MemoryChange,
    Overall,
    Result,
)
from benchseal.schemas.result_facts import recorded_facts
from benchseal.store.reader import RunReader

_MOST_OF_A_KIND = 5


@cache
def _wording_id() -> str:
    """Return a hash of the code that words a result."""
    package = Path(__file__).parent.parent
    sources = [
        *sorted(package.glob("output/*.py")),
        *sorted(package.glob("output/messages/**/*.py")),
        *sorted(package.glob("kinds/*/catalogue.py")),
        package / "machine" / "devices.py",
        package / "text.py",
    ]
    code = "".join(path.read_text("utf-8") for path in sources if path.is_file())
    return hashlib.sha256((__version__ + code).encode()).hexdigest()[:12]


def build_result(
    contents: RunReader,
    *,
    earlier: Sequence[EarlierRun] = (),
    earlier_total: int = 0,
    refusal: Text | None = None,
    alive: bool = False,
) -> Result:
    """Word a run's result. `refusal` is why the next phase did not start, which no file records."""
    info, campaign, verdicts = contents.info, contents.campaign, contents.verdicts
    facts, judgement = recorded_facts(contents, alive=alive), verdicts.judgement
    status = facts["status"]
    advice = Advice.of(campaign, info)
    measurements = [Measurement.model_validate(row) for row in judgement.measurements]
    scales = {each.metric: Scale(each.unit, each.better) for each in measurements}
    comparisons = with_solo_reasons(
        contents,
        [_comparison_with_reason(keys, reason, scales, advice) for keys, reason in judgement.comparisons],
    )
    overall = [Overall(**keys) for keys, _ in judgement.overall]
    judged = [
        ClaimResult(
            **keys,
            reason=reasons.of_claim(
                reason,
                keys.get("statistic"),
                scales.get(keys["metric"], Scale()),
                comparisons,
                overall,
                advice,
            ),
        )
        for keys, reason in judgement.claims
    ]
    error = None
    if status not in ("complete", "running"):
        phase = ledger.pending(contents.ledger, info.run_id)[0]
        last = ledger.latest(contents.ledger, info.run_id).get(phase)
        error = contents.error_of(last) if last else refusal
    checks = [_worded_check(row, advice) for row in verdicts.fairness]
    warnings = [
        *reasons.of_warnings(
            list(without_false_shortfalls(contents, comparisons)), comparisons, scales, advice
        ),
        *lockstep_warnings(contents, comparisons),
        *campaign.kind.result_warnings(contents),
        *code_layout_warnings(contents, comparisons),
        *_retry_warnings(contents),
        *_earlier_run_warnings(earlier),
    ]
    result = Result(
        **facts,
        summary="",
        error=str(error) if error else None,
        error_source=source_of(error),
        benchseal_version=__version__,
        wording_id=_wording_id(),
        measurements=measurements,
        comparisons=comparisons,
        overall=overall,
        ranking=list(ranking.with_reasons(contents, comparisons, checks)),
        memory=[
            MemoryChange(**row, reason="the whole interval is beyond the margin") for row in verdicts.memory
        ],
        fairness=checks,
        agreement=[Agreement(**row) for row in judgement.agreement],
        answers=[AnswerRow(**row) for row in verdicts.answers],
        loads=[LoadRow(**row) for row in verdicts.loads],
        claims=judged,
        explanations=[
            _explanation(row, paired)
            for row, paired in zip(verdicts.explanations, contents.profiles, strict=True)
        ],
        warnings=_without_repeats(
            [
                *(Caveat.of(advice.adapted(each)) for each in warnings),
                *_phase_and_machine_warnings(contents),
            ]
        ),
        gpus=contents.gpus,
        earlier_runs=list(earlier),
        earlier_runs_total=earlier_total,
    )
    if info.reproduces:
        from benchseal.output.reproduction_result import with_reproduction_outcome

        result = with_reproduction_outcome(contents, result)
    return result.model_copy(update={"summary": str(headline(result))})


def rebuild_result(contents: RunReader, recorded: Result) -> Result:
    """Word a sealed result again. Only what the raw files cannot hold is taken from the recorded one."""
    return build_result(
        contents,
        earlier=recorded.earlier_runs,
        earlier_total=recorded.earlier_runs_total,
        refusal=recorded.error_text,
    )


def _comparison_with_reason(
    keys: dict[str, Any], reason: Reason, scales: Mapping[str, Scale], advice: Advice
) -> Comparison:
    """Return a comparison with the sentence for its reason."""
    row = Comparison(**keys, reason="")
    scale = scales.get(row.metric, Scale(row.unit))
    return row.model_copy(update={"reason": reasons.of_comparison(reason, row, scale, advice)})


def _explanation(row: dict[str, Any], paired: PairedProfiles) -> Explanation:
    """Return an explanation with the callers of its library functions, and the tools that were not used."""
    changes = {each["name"]: each["change_seconds"] for each in row["functions"]}
    return Explanation(**row, passed_over=list(paired.passed_over), callers=library_callers(paired, changes))


def _worded_check(row: dict[str, Any], advice: Advice) -> FairnessRow:
    """Return what a fairness check found, with its sentence."""
    accepted = row["status"] == "accepted"
    as_found: dict[str, Any] = {**row, "status": "failed"} if accepted else row
    return FairnessRow(**row, reason=fairness.sentence(Finding(**as_found), advice, accepted=accepted))


def _retry_warnings(contents: RunReader) -> Iterator[Message]:
    """Warn of each attempt that was retried, with what had failed in it."""
    for attempt in contents.attempts:
        if attempt.path != attempt.entry.phase:
            failures: dict[str, Counter[str]] = {}
            for trial in (each for each in attempt.trials if each.status != "ok" and each.kind != "tune"):
                failures.setdefault(trial.variant, Counter())[trial.status] += 1
            seen = [
                Message("retried.failures", variant=who, failures=failure_words(each))
                for who, each in failures.items()
            ]
            if attempt.entry.error and not failures:
                seen = [
                    Message("retried.error", error=attempt.entry.error.splitlines()[0][:200].rstrip(":."))
                ]
            reviews = "; ".join(review.reason for review in attempt.entry.reviews)
            yield Message(
                "retried",
                attempt=attempt.entry.attempt,
                phase=attempt.entry.phase,
                reviews=reviews,
                seen=seen,
                path=attempt.path,
            )


def _earlier_run_warnings(earlier: Sequence[EarlierRun]) -> Iterator[Message]:
    """Warn of earlier runs that fell short, if their inputs were the same or are not all known."""
    tries = [run for run in earlier if run.same_inputs or (run.same_inputs is None and run.verdicts)]
    if lost := [run for run in tries if run.status != "complete" or set(run.claims) - {"holds"}]:
        kind = (
            Message("earlier-runs.same")
            if all(run.same_inputs for run in tries)
            else Message("earlier-runs.unknown")
        )
        yield Message("earlier-runs", runs=len(tries), inputs=kind, lost=len(lost))


def _phase_and_machine_warnings(contents: RunReader) -> Iterator[Caveat]:
    """Yield the phases' own warnings, and warn if the machine or its GPUs changed between them."""
    statuses = {
        each.entry.phase: each.status
        for each in contents.attempts
        if each.status and each.path == each.entry.phase
    }
    for status in statuses.values():
        yield from status.warnings
    measuring = [statuses[phase] for phase in ledger.REPLICATES.values() if phase in statuses]
    hosts = [host for status in measuring for host in status.machine.values()]
    for aspect in ("hardware", "kernel", "governor", "environment"):
        if len(seen := dict.fromkeys(str(getattr(host, aspect)) for host in hosts)) > 1:
            yield Caveat.of(Message("machine-changed", aspect=aspect, values=" against ".join(seen)))
    if contents.campaign.gpu and measuring:
        yield from device_caveats({status.phase: list(status.devices.values()) for status in measuring})


def _without_repeats(caveats: Sequence[Caveat]) -> list[Caveat]:
    """Drop repeated warnings, and sum up those past the first few of a kind."""
    unique = list({caveat.message: caveat for caveat in caveats}.values())
    seen: Counter[str] = Counter()
    totals, kept = Counter(caveat.code for caveat in unique), []
    for caveat in unique:
        seen[caveat.code] += 1
        if seen[caveat.code] <= _MOST_OF_A_KIND:
            kept.append(caveat)
        elif seen[caveat.code] == totals[caveat.code]:
            more = Message("more-of-a-kind", more=totals[caveat.code] - _MOST_OF_A_KIND)
            kept.append(Caveat.of(more, code=caveat.code))
    return kept
