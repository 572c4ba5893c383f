"""The words of a ranking: each row's reason, the table for people, and the answer."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.core.judgement import INTERVAL_REASONS
from benchseal.output.messages.changes import Scale
from benchseal.output.messages.wording import Line, Tone, listed, quoted
from benchseal.schemas.result import Comparison, FairnessRow, RankingRow, Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count, some

HEADERS = ("candidate", "status", "against the baseline", "note")
_REASONS = {
    "fastest": "no other is as good",
    "too-close": "it is too close to the other leaders to rank",
    "slower": "another was better in both replicates",
    "leader-failed": "the pilot's leader failed later, and one it beat may be best. Rank again without it",
    "pilot-slower": "the pilot showed it to be behind the leader",
    "pilot-close": "the pilot could not tell it from the leaders, but had no place left",
    "pilot-untried": "the budget left no time to try it. Raise --budget",
}
_PLAIN_CODES = ("fastest", "too-close", "slower", "pilot-slower", "pilot-close")  # these need no note
_THE_BASELINE, _LONGEST_NOTE = "the baseline", 110
_TONES: dict[str, Tone] = {"best": "good", "tied": "good", "behind": "plain"}
_BAD = {"wrong": "wrong", "unfair": "unfair", "crashed": "crashed", "timeout": "timed out"}


class RankedRow(NamedTuple):
    """One row of a ranking for people."""

    name: str
    status: str
    change: str
    note: str
    tone: Tone

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, self.status, self.change, self.note


def with_reasons(
    contents: StoredRun, comparisons: Sequence[Comparison], checks: Sequence[FairnessRow]
) -> Iterator[RankingRow]:
    """Yield the rows of a run's ranking, each with the sentence for its reason code."""
    errors = contents.pilot.race.errors if contents.pilot and contents.pilot.race else {}
    doubts = {each.variant: each.reason for each in comparisons if each.reason_code not in INTERVAL_REASONS}
    for row in contents.verdicts.ranking:
        name, code = row["name"], row["reason_code"]
        if code == "trials-failed":
            trials = (trial for each in contents.replicate_attempts for trial in each.trials)
            reason = next(
                each.error or each.status for each in trials if each.variant == name and each.status != "ok"
            )
        elif code == "check-failed":
            reason = next(each.reason for each in checks if (each.variant, each.status) == (name, "failed"))
        elif code in _REASONS:
            reason = _REASONS[code] + (f"; {doubts[name]}" if name in doubts else "")
        else:
            reason = errors[name]
        yield RankingRow(**row, reason=reason)


def _baseline(result: Result) -> str:
    return result.measurements[0].variant


def _change(result: Result, row: RankingRow) -> str:
    """Word a row's speedup over the baseline."""
    first = result.measurements[0]
    return Scale(first.unit, first.better).change(row.speedup, row.low, row.high)


def ranked_rows(result: Result) -> list[RankedRow]:
    """Return a result's ranking for a table."""
    doubted = {each.variant for each in result.comparisons if each.reason_code not in INTERVAL_REASONS}
    rows = []
    for row in result.ranking:
        is_plain = row.reason_code in _PLAIN_CODES and row.name not in doubted
        note = "" if is_plain else " ".join(row.reason.split())
        if row.measured_in == "pilot":
            note = "in the pilot, near its leader" if row.reason_code == "pilot-close" else "in the pilot"
        change = _THE_BASELINE if row.name == _baseline(result) else _change(result, row)
        rows.append(RankedRow(row.name, row.status, change, note, _TONES.get(row.status, "bad")))
    return rows


def abridged(rows: Sequence[RankedRow], most: int) -> list[RankedRow]:
    """Keep about `most` rows, with short notes: the leading ones, the baseline, and the first bad ones."""
    good, bad = ([row for row in rows if (row.tone == "bad") == is_bad] for is_bad in (False, True))
    leading = max(most // 2, most - len(bad))
    kept = [row for place, row in enumerate(good) if place < leading or row.change == _THE_BASELINE]
    kept += bad[: max(most // 2, most - len(good))]
    return [row._replace(note=textwrap.shorten(row.note, _LONGEST_NOTE, placeholder="…")) for row in kept]


def title(result: Result) -> str:
    """Say what was ranked."""
    return f"{count(len(result.ranking) - 1, 'candidate')} against {quoted(_baseline(result))}"


def answer(result: Result) -> Line:
    """Name the best candidate or the tie, and count the bad ones."""
    statuses = Counter[str](row.status for row in result.ranking if row.reason_code != "pilot-untried")
    codes, sentences = Counter(row.reason_code for row in result.ranking), [_leaders(result)]
    if untried := codes["pilot-untried"]:
        sentences.append(f"The budget left no time to try {untried:,} more, which may be better")
    is_baseline_best = (result.ranking[0].name, result.ranking[0].status) == (_baseline(result), "best")
    if (close := codes["pilot-close"]) and not is_baseline_best:
        sentences.append(f"{close:,} more were as close in the pilot, and were not measured again")
    if bad := [f"{statuses[status]:,} {word}" for status, word in _BAD.items() if statuses[status]]:
        sentences.append(f"Of {count(len(result.ranking) - 1, 'candidate')}: {listed(bad)}")
    return Line("", ". ".join(sentences), "plain")


def _leaders(result: Result) -> str:
    """Word who leads, and by how much."""
    baseline = _baseline(result)
    first, *others = leaders = [row for row in result.ranking if row.status in ("best", "tied")]
    if first.reason_code == "leader-failed":
        return f"No best is known: {_REASONS[first.reason_code]}"
    if not any(row.speedup for row in result.ranking if row.name != baseline):
        return "No candidate works"
    if tied := [quoted(row.name) for row in leaders if row.name != baseline]:
        if len(tied) < len(leaders):
            return f"No candidate was shown to beat the baseline, which ties with {some(tied)}"
        if not others:
            return f"{tied[0]} is best: {_change(result, first)} against {quoted(baseline)}"
        return f"A tie between {some(tied)}. The first is {_change(result, first)} against {quoted(baseline)}"
    return f"The baseline, {quoted(baseline)}, is best"
