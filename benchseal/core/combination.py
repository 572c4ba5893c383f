"""Combining runs of one campaign, from several machines or shards, into one table and one set of claims.

No figure is ever averaged across runs. A claim holds when it holds in every run, and none is missing.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchseal.core.study import ALL_BUT, Study, case_key

_OF_A_COMPARISON = (
    *("variant", "baseline", "case", "metric", "unit"),
    *("speedup", "low", "high", "verdict", "reason_code"),
)
_OF_A_CLAIM = ("variant", "metric", "at_least", "no_worse_than", "at_most", "no_less_than")


@dataclass(frozen=True)
class PlannedRun:
    """A run that must be among those that are combined. Of a shard in a CI matrix, only `shard` is known."""

    run_id: str | None = None
    pool: str | None = None
    shard: str | None = None  # as I/N


class Member(NamedTuple):
    """One of the runs that are combined."""

    run_id: str
    hardware: str
    status: str
    study: Study
    stated_claims: int  # how many of the study's claims the campaign states. The others are a suite's gates
    figures: Mapping[str, Any]  # as `Verdicts.figures` gives them
    planned: Sequence[PlannedRun] = ()  # every run of its job, as frozen before any began
    replaces: Sequence[str] = ()  # the lost runs whose place it takes, the planned one first

    @property
    def shard(self) -> str | None:
        """The run's shard, as I/N."""
        return str(self.study.shard) if self.study.shard else None

    @property
    def place(self) -> PlannedRun | None:
        """The planned run that this one is, or stands in for."""
        run_id = next(iter(self.replaces), self.run_id)
        return next((each for each in self.planned if each.run_id == run_id), None)


def combine(members: Sequence[Member]) -> dict[str, Any]:
    """Return the figures and codes of a combined run, under the keys of its result.json."""
    missing = missing_runs(members)
    is_whole = not missing and all(each.status == "complete" for each in members)
    rows = [
        {"run_id": member.run_id, "hardware": member.hardware} | {key: row[key] for key in _OF_A_COMPARISON}
        for member in members
        for row in member.figures["comparisons"]
    ]
    has_result = bool(rows) or any(each.figures["measurements"] for each in members)
    return {
        "status": "complete" if is_whole and has_result else "incomplete",
        "machines": rows,
        "claims": list(_claims(members, is_whole=is_whole)),
        "missing": [vars(each) for each in missing],
    }


def missing_runs(members: Sequence[Member]) -> list[PlannedRun]:
    """Return the runs that a job planned, and the shards, that are not among the members."""
    present = {each.place for each in members}
    planned = dict.fromkeys(each for member in members for each in member.planned)
    known = {each.shard for each in planned} | {each.shard for each in members}
    total = shard.count if (shard := members[0].study.shard) else 0
    shards = (f"{number}/{total}" for number in range(1, total + 1))
    return [each for each in planned if each not in present] + [
        PlannedRun(shard=each) for each in shards if each not in known
    ]


def misfits(members: Sequence[Member]) -> Iterator[str]:
    """Name each way in which the runs do not make up whole campaigns, with one allowance of errors each."""
    for each in members:
        if each.planned and (each.place is None or each.place.shard != each.shard):
            yield f"run {each.run_id} is not one that its job planned"
    shards = {each.run_id: each.study.shard for each in members}
    if len({each and each.count for each in shards.values()}) > 1:
        told = (f"run {name} is {f'shard {each}' if each else 'no shard'}" for name, each in shards.items())
        yield f"they are not split alike: {', '.join(told)}"
        return
    given = Counter(each.shard for each in members if each.shard and not each.planned)
    if len(set(given.values())) > 1:
        yield f"there are more runs of shard {max(given, key=given.__getitem__)} than of the others"
    listed = [(name, each.cases) for name, each in shards.items() if each and each.cases]
    for name, cases in listed[1:]:
        if list(cases) != list(listed[0][1]):
            odd = set(map(case_key, cases)) ^ set(map(case_key, listed[0][1]))
            cause = f"only one has {min(odd)}" if odd else "they are in another order"
            yield f"runs {listed[0][0]} and {name} did not split the same cases: {cause}"


def _claims(members: Sequence[Member], *, is_whole: bool) -> Iterator[dict[str, Any]]:
    """Yield each claim once, with its status in every run that has it."""
    alike: dict[object, list[tuple[Member, int]]] = {}
    for member in members:
        for place, claim in enumerate(member.figures["claims"]):
            # A suite has a gate for each metric and limit, whose list of benchmarks differs between shards.
            gate = (claim["metric"], claim["no_worse_than"], ALL_BUT in claim["cases"] or not claim["cases"])
            alike.setdefault(place if place < member.stated_claims else gate, []).append((member, place))
    for found in alike.values():
        claims = [member.figures["claims"][place] for member, place in found]
        statuses = {each["status"] for each in claims}
        is_blocked = not is_whole or any(each["blocked"] for each in claims)
        holds = statuses == {"holds"} and not is_blocked
        cases: dict[str, list[Any]] = {}
        for key, values in (pair for each in claims for pair in each["cases"].items()):
            cases[key] = list(dict.fromkeys([*cases.get(key, ()), *values]))
        yield {key: claims[0].get(key) for key in _OF_A_CLAIM} | {
            "cases": cases,
            "status": "refuted" if "refuted" in statuses else "holds" if holds else "undecided",
            "blocked": is_blocked,
            "runs": [
                {"run_id": member.run_id, "claim": place, "status": claim["status"]}
                for (member, place), claim in zip(found, claims, strict=True)
            ],
        }
