"""A suite's one figure: each variant's geometric mean across its cases, from both replicates."""

import math
from collections.abc import Iterator, Sequence

from benchseal.method.terms import Row, Study, Why
from benchseal.method.v1.claims import SOUND
from benchseal.method.v2 import overall
from benchseal.method.v2.claims import Compared, Mean
from benchseal.method.v2.estimates import Band, hull, verdict_of
from benchseal.method.v2.questions import claims_on, statistic_of


def means(study: Study, compared: Sequence[Compared]) -> Iterator[Mean]:
    """One for each variant and metric with several cases. It wins only if every case may."""
    suites: dict[tuple[str, str], list[Compared]] = {}
    for each in compared:
        if each.row.why.code != "added":
            suites.setdefault((each.row.keys["variant"], each.subject.metric), []).append(each)
    for suite in suites.values():
        members = [each for each in suite if each.guards]
        bands = [
            band
            for name in ("a", "b")
            if len(members) > 1
            and (band := overall.across(study, [(each.subject, each.found[name]) for each in members]))
        ]
        if not bands:
            continue
        # The mean of the cases' own bounds holds when they all do, and is tighter if few blocks are common.
        centre, low, high = (
            sum(parts) / len(members) for parts in zip(*(each.band(None) for each in members), strict=True)
        )
        band = Band(centre, min(centre, max(low, hull(bands).low)), max(centre, min(high, hull(bands).high)))
        ratio, lowest, highest = band.ratios()
        verdict = verdict_of(band, study.margin)
        codes = [each.row.why.code for each in suite if each.row.why.code not in SOUND]
        codes += ["mean-disagrees"] if _stalls_undo(study, members, verdict) else []
        biased = any(each.row.why.code in ("carry-over", "unequal-work") for each in members)
        code = {"equivalent": "within-margin", "inconclusive": "too-wide"}.get(verdict, "beyond-margin")
        if codes and (verdict != "slower" or biased):
            verdict, code = "inconclusive", codes[0]
        keys = {key: members[0].row.keys[key] for key in ("variant", "baseline", "metric", "unit")}
        keys |= {"cases": len(members), "speedup": ratio, "low": lowest, "high": highest}
        row = Row(keys | {"verdict": verdict, "reason_code": code}, Why(code))
        yield Mean(row, members, None if biased else band)


def _stalls_undo(study: Study, members: Sequence[Compared], verdict: str) -> bool:
    """Cases that are each too wide for a verdict have not been put to their guards."""
    line = math.log1p(study.margin) * (1 if verdict == "faster" else -1)
    counting = [
        each for each in members if not statistic_of(claims_on(study, each.subject, each.row.keys["variant"]))
    ]
    return (
        verdict in ("faster", "equivalent")
        and sum(each.band("mean").centre for each in members) / len(members) < line
        and any(each.guards and each.guards.has_stalls for each in counting)
    )
