"""Ranking candidates: the finalists by the two replicates, and the rest as the pilot's race left them."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchseal.core.counts import has_zero
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.estimates import Estimate, Estimators, estimate_comparison, hull, verdict_of
from benchseal.core.fairness import Finding, unaccepted_failures
from benchseal.core.judgement import INTERVAL_REASONS, Judgement
from benchseal.core.observations import DetailedObservations
from benchseal.core.plan import StoppingRule
from benchseal.core.study import Entrant, Study

PLACES = 3  # the race stops at this many candidates, so that the replicates confirm the winner's lead
STATUSES = ("best", "tied", "behind", "wrong", "unfair", "crashed", "timeout")  # in the order of the rows
_STATUS_OF_FATE = {"slower": "behind", "close": "behind", "untried": "timeout"}
_NO_FIGURES = dict.fromkeys(("speedup", "low", "high", "measured_in"))


def choose_finalists(standings: Sequence[tuple[str, str]], most: int) -> list[str]:
    """Choose whom to measure afresh, from names with their fates in the race: the first few, and the ties."""
    return [name for place, (name, fate) in enumerate(standings) if place < PLACES or fate == "tied"][:most]


def status_of_failure(trial_statuses: Collection[str]) -> str:
    """Return the status of a candidate whose trials failed in these ways."""
    if "wrong-answer" in trial_statuses:
        return "wrong"
    return "timeout" if "timeout" in trial_statuses else "crashed"


def status_of_check(check: str) -> str:
    """Return the status of a candidate that failed this fairness check."""
    return "wrong" if check == "answer" else "unfair"


def pair_estimates(
    estimators: Estimators, study: Study, stopping: StoppingRule | None, seen: DetailedObservations
) -> dict[tuple[str, str], Estimate]:
    """Estimate, in one replicate, the first's speedup over the second for each pair, in the pilot's order."""
    names, metric = (
        [each.name for each in study.entrants if each.fate == "finalist"],
        next(iter(study.scales)),
    )
    pairs, found = len(names) * (len(names) - 1) // 2, {}
    for key in (each for each in seen.subjects if each[1] == metric and not has_zero(each, [seen])):
        for name, other in itertools.combinations(names, 2):
            against = replace(seen, baseline=other)
            miss_rate = allowed_miss_rate(study, stopping, pairs, len(against.blocks(key, name)))
            if each := estimate_comparison(estimators, against, key, name, study.scales[metric], miss_rate):
                found[name, other] = each
    return found


def leads(
    estimators: Estimators,
    study: Study,
    stopping: StoppingRule | None,
    replicates: Collection[DetailedObservations],
) -> Iterator[tuple[str, str]]:
    """Yield each pair of finalists whose first is faster in both replicates, by more than the margin."""
    if not study.entrants or len(replicates) < 2:
        return
    first, second = (pair_estimates(estimators, study, stopping, seen) for seen in replicates)
    for pair in (each for each in first if each in second):
        verdict = verdict_of(hull([first[pair].typical, second[pair].typical]), study.margin)
        if verdict in ("faster", "slower"):
            yield pair if verdict == "faster" else (pair[1], pair[0])


def ranking_rows(study: Study, judgement: Judgement, findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Return the ranking of a complete run under the result's keys, best first.

    There is none if the baseline failed. Finalists that tie keep the pilot's order, so that the first one's
    figure is not the luckiest of several.
    """
    faults = _faults(study, judgement, findings)
    if not study.entrants or study.baseline in faults:
        return []
    metric = next(iter(study.scales))
    compared = {
        row.keys["variant"]: row.keys for row in judgement.comparisons if row.keys["metric"] == metric
    }
    sound = [each.name for each in study.entrants if each.fate == "finalist" and each.name not in faults]
    beaten = _beaten(study.baseline, sound, compared, judgement.leads)
    leaders = [name for name in sound if name not in beaten] or sound
    # The pilot dropped candidates for being behind its leader. If that has failed, one of them may be best.
    to_beat = (compared.get(leaders[0], {}).get("speedup") or 1) * (1 + study.margin)
    dropped = (each for each in study.entrants if each.fate in ("slower", "close"))
    is_certain = study.entrants[0].name not in faults or all(
        (each.high or math.inf) < to_beat for each in dropped
    )

    def outcome(entrant: Entrant) -> tuple[str, str]:
        if entrant.fate != "finalist":
            return _STATUS_OF_FATE.get(entrant.fate, entrant.fate), f"pilot-{entrant.fate}"
        if entrant.name in faults:
            return faults[entrant.name]
        if entrant.name not in leaders:
            return "behind", "slower"
        if not is_certain:
            return "tied", "leader-failed"
        return ("tied", "too-close") if leaders[1:] else ("best", "fastest")

    rows = []
    for entrant in study.entrants:
        status, code = outcome(entrant)
        figures = _figures(study, entrant, compared) if status in STATUSES[:3] else _NO_FIGURES
        rows.append({"name": entrant.name, "status": status, **figures, "reason_code": code})
    return sorted(rows, key=_place)


def _place(row: Mapping[str, Any]) -> tuple[int, float]:
    """Return a row's sort key: its status, and among those that are behind its speedup."""
    return STATUSES.index(row["status"]), -(row["speedup"] or 0) if row["status"] == "behind" else 0


def _figures(study: Study, entrant: Entrant, compared: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return a candidate's speedup over the baseline with its bounds, and where they were measured."""
    if entrant.name == study.baseline:
        return {"speedup": 1.0, "low": 1.0, "high": 1.0, "measured_in": "replicates"}
    if entrant.fate != "finalist":
        return {"speedup": entrant.speedup, "low": entrant.low, "high": entrant.high, "measured_in": "pilot"}
    row = compared.get(entrant.name, {})
    return {key: row.get(key) for key in ("speedup", "low", "high")} | {"measured_in": "replicates"}


def _faults(study: Study, judgement: Judgement, findings: Sequence[Finding]) -> dict[str, tuple[str, str]]:
    """Return the status and the reason code of each variant that failed a trial or a fairness check."""
    faults = {
        each.variant: (status_of_check(each.check), "check-failed")
        for each in reversed(unaccepted_failures(findings, study.accepted))
    }
    for each in judgement.warnings:
        if each.code == "trials-failed":
            faults[each.who] = (status_of_failure(each.failures or ()), "trials-failed")
    return faults


def _beaten(
    baseline: str,
    sound: Sequence[str],
    compared: Mapping[str, Mapping[str, Any]],
    ahead: Collection[tuple[str, str]],
) -> set[str]:
    """Return the finalists that another is faster than. One whose win a guard withheld beats nobody."""
    rows = {name: compared[name] for name in sound if name in compared}
    beaten = {name for name, row in rows.items() if row["verdict"] == "slower"}
    if any(row["verdict"] == "faster" for row in rows.values()):
        beaten.add(baseline)
    trusted = {name for name, row in rows.items() if row["reason_code"] in INTERVAL_REASONS}
    return beaten | {loser for winner, loser in ahead if winner in trusted and loser != baseline}
