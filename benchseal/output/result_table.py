"""A result as rows of text, and those rows as a table for the terminal or for Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from benchseal.core.study import case_id
from benchseal.output.best_variant import best_variants
from benchseal.output.messages import claims, wording
from benchseal.output.shown_result import LockstepMeasurement, is_cpu_time
from benchseal.schemas.result import Comparison, Measurement, Overall, Result
from benchseal.text import SECONDS_PER, count, label, number, size

CHANGE = "change (95% interval)"
_STANDINGS: dict[
    claims.Standing, tuple[str, str, wording.Tone]
] = {  # against a gate, against another claim; the tone
    "over": ("over the limit", "short of the claim", "bad"),
    "undecided": ("undecided", "undecided", "warn"),
    "accepted": ("accepted", "accepted", "warn"),
    "within": ("within the limit", "meets the claim", "plain"),
}


class TableRow(NamedTuple):
    """One variant's figures on one case and metric, or its mean across cases, as text."""

    case: str
    metric: str
    variant: str
    median: str
    baseline_median: str
    memory: str
    change: str  # without an interval if it does not count
    verdict: str  # empty if the change says it all
    tone: wording.Tone
    behind: Comparison | Overall | None  # None for a baseline

    @property
    def counts(self) -> bool:
        """Whether both sides did the same job, so that the change is a speedup or a slowdown."""
        return not (self.behind and wording.disqualified(self.behind))

    @property
    def stands_out(self) -> bool:
        """Whether it changed, failed, or keeps a claim from holding."""
        if self.behind is None:
            return False
        is_open = self.behind.reason_code in wording.SOUND and self.verdict == "inconclusive"
        return self.behind.verdict in ("faster", "slower") or (self.tone != "plain" and not is_open)


class TableOptions(NamedTuple):
    """How the user asked for the table."""

    time_unit: str | None = None
    by_median: bool = False  # a case's variants, from the best


DEFAULT_OPTIONS = TableOptions()


class Table(NamedTuple):
    """Rows laid out in columns. A column that would be empty is left out."""

    headers: list[str]
    right: list[bool]  # for each column, whether it holds figures
    rows: list[TableRow]
    cells: list[list[str]]  # for each row


def _format_median(level: Measurement, unit: str | None, *, lockstep: bool) -> str:
    """Format a variant's median, in the unit of time that the user chose, if any.

    The median of a few solo blocks is left out, since a speedup in lockstep is not their ratio.
    """
    if lockstep and not isinstance(level, LockstepMeasurement):
        return ""
    clock = " CPU" if is_cpu_time(level) else ""
    if unit and level.unit in SECONDS_PER:
        return f"{number(level.median * SECONDS_PER[level.unit] / SECONDS_PER[unit])} {unit}{clock}"
    return wording.format_median(level) + clock


def _change(result: Result, row: Comparison | Overall) -> str:
    """Word a row's change, and that of its means where a claim or the verdict turns on them."""
    scale = wording.scale_of(result, row)
    if wording.disqualified(row):
        return scale.change(row.speedup)
    if isinstance(row, Comparison) and row.bound:
        end = {"faster": row.low, "slower": row.high}.get(row.verdict)
        return f"at least {scale.bound(end)}" if end else "not known"
    text = scale.change(row.speedup, row.low, row.high)
    if isinstance(row, Comparison) and row.mean_ratio:
        by_mean = any(each.statistic == "mean" and claims.covers_row(each, row) for each in result.claims)
        if by_mean or row.reason_code == "mean-disagrees":
            text += f"; on average {scale.change(row.mean_ratio, row.mean_low, row.mean_high)}"
    return text


def _verdict(result: Result, row: Comparison | Overall) -> tuple[str, wording.Tone]:
    """Return what to say beside a row's change: how it stands against a claim, or else its verdict."""
    word, tone = wording.shown_verdict(row, result)
    if wording.disqualified(row):
        return wording.DISQUALIFYING[row.reason_code], tone
    is_claimed = any((each.variant, each.metric) == (row.variant, row.metric) for each in result.claims)
    if isinstance(row, Overall) and is_claimed and row.verdict not in ("faster", "slower"):
        return "", "plain"
    if isinstance(row, Comparison) and result.status == "complete" and row.speedup:
        stands = {
            claims.standing(result, each, row): each for each in result.claims if claims.covers_row(each, row)
        }
        if worst := next((each for each in _STANDINGS if each in stands), None):
            of_gate, of_claim, claim_tone = _STANDINGS[worst]
            claim = stands[worst]
            if not (worst == "within" and claim.blocked):
                is_win = worst == "within" and tone == "good"
                return of_claim if claim.no_worse_than is None else of_gate, tone if is_win else claim_tone
    return {"faster": "", "slower": "", "equivalent": "same"}.get(word, word), tone


def table_rows(result: Result, options: TableOptions = DEFAULT_OPTIONS) -> list[TableRow]:
    """Return the table's rows: `overall` first, then a suite's cases from the worst, or all in order."""
    measured = {(case_id(each.case), each.metric, each.variant): each for each in result.measurements}
    compared = {(case_id(each.case), each.metric, each.variant): each for each in result.comparisons}
    several = wording.has_several_metrics(result)
    is_skipped = result.changed_files or any(each.verdict == "unchanged" for each in result.comparisons)
    absent = "not measured" if is_skipped else "no value"
    lockstep = {key[:2] for key, each in compared.items() if each.mode == "lockstep"}
    medians = {
        key: _format_median(level, options.time_unit, lockstep=key[:2] in lockstep)
        for key, level in measured.items()
    }
    keys, best = list(measured | compared), best_variants(result)
    if options.by_median:
        order = {key[:2]: None for key in keys}
        places = {subject: place for place, subject in enumerate(order)}
        keys.sort(key=lambda key: (places[key[:2]], _cost(measured.get(key))))
    subjects: dict[object, list[TableRow]] = {}
    for key in keys:
        level, comparison = measured.get(key), compared.get(key)
        peak = level.peak_rss_bytes if level else None
        verdict, tone = _verdict(result, comparison) if comparison else ("", "plain")
        if (leader := best.get((label(dict(key[0])), key[1]))) and leader.is_only(key[2]):
            verdict = f"{verdict}, best" if verdict else "best"
        subjects.setdefault(key[:2], []).append(
            TableRow(
                case=(comparison and wording.benchmark_name(comparison))
                or (level and wording.benchmark_name(level))
                or label(dict(key[0])),
                metric=key[1] if several else "",
                variant=wording.on_one_line(key[2])
                + (f" ({label(level.config)})" if level and level.config else ""),
                median=medians.get(key, absent),
                baseline_median=medians.get((*key[:2], comparison.baseline), absent) if comparison else "",
                memory=("≤ " if level and level.peak_rss_is_upper_bound else "") + size(peak) if peak else "",
                change=_change(result, comparison) if comparison else "baseline" * bool(compared),
                verdict=verdict,
                tone=tone,
                behind=comparison,
            )
        )
    groups = list(subjects.values())
    if result.overall:
        groups.sort(key=lambda rows: min(map(urgency, rows)))
    overall = [
        TableRow(
            f"overall ({count(each.cases, 'case')})",
            each.metric if several else "",
            each.variant,
            *("", "", ""),
            _change(result, each),
            *_verdict(result, each),
            each,
        )
        for each in result.overall
    ]
    return [*overall, *(row for rows in groups for row in rows)]


def _cost(level: Measurement | None) -> float:
    """Return a sort key that puts the best median first, and a missing one last."""
    return float("inf") if level is None else level.median * (1 if level.better == "lower" else -1)


def urgency(row: TableRow) -> tuple[int, float]:
    """Return a sort key: failures and missing cases, regressions whatever the metric, and then the rest."""
    found = row.behind
    if found is None or found.reason_code in ("added", "unchanged"):
        return 3, 0
    if (
        row.counts
        and not found.speedup
        and (found.verdict == "faster" or found.reason_code == "count-varies")
    ):
        return 2, 1
    if not (row.counts and found.speedup):
        return 0, 0
    group = 1 if row.tone == "bad" else 2 if found.verdict == "slower" or row.verdict == "undecided" else 3
    return (1 if group < 3 else 2), found.speedup - (group == 1)


def most_telling(rows: Sequence[TableRow], most: int) -> list[TableRow]:
    """Pick up to `most` of the rows that stand out, in their own order. Regressions go before gains.

    Each variant's worst comes before anybody's second, and the largest gain before smaller ones.
    """

    def weight(row: TableRow) -> tuple[int, float]:
        group, speedup = urgency(row)
        return group, -speedup if group == 2 else speedup

    turns: dict[tuple[str, str, int], int] = {}
    ranked = []
    for place, row in sorted(enumerate(rows), key=lambda pair: weight(pair[1])):
        if row.stands_out and isinstance(row.behind, Comparison):
            key = (row.variant, row.metric, weight(row)[0])
            turns[key] = turns.get(key, 0) + 1
            ranked.append((key[2], turns[key], weight(row), place))
    places = [place for *_, place in sorted(ranked)]
    means = [place for place, row in enumerate(rows) if isinstance(row.behind, Overall)]
    means = means[: max(1, most // 4)]
    chosen = [*places[:1], *means, *places[1:]][:most]
    return [rows[place] for place in sorted(chosen)]


def by_variant(rows: Sequence[TableRow]) -> Table:
    """Lay rows out with a line for each variant, the baseline included."""
    headers = ["case", "metric", "variant", "median", "peak memory", CHANGE, "verdict"]
    cells = [
        [row.case, row.metric, row.variant, row.median, row.memory, row.change, row.verdict] for row in rows
    ]
    return _without_empty_columns(headers, (3, 4), rows, cells)


def by_comparison(rows: Sequence[TableRow], result: Result) -> Table:
    """Lay rows out with a line for each comparison, and the baseline's median beside the variant's."""
    rows = [row for row in rows if row.behind]
    variants = {each.variant for each in result.comparisons}
    only = (
        min(variants) if len(variants) == 1 and not any(each.config for each in result.measurements) else ""
    )
    headers = [
        "case",
        "metric",
        "variant",
        result.comparisons[0].baseline,
        only or "median",
        CHANGE,
        "verdict",
    ]
    cells = [
        [
            row.case,
            row.metric,
            "" if only else row.variant,
            row.baseline_median,
            row.median,
            row.change,
            row.verdict,
        ]
        for row in rows
    ]
    return _without_empty_columns(headers, (3, 4), rows, cells)


def short_table(rows: Sequence[TableRow], result: Result, most: int) -> tuple[Table, int]:
    """Lay out at most `most` rows, and count the comparisons or measurements that are left out."""
    if not result.measurements:  # the answer says why
        return by_variant([]), 0
    is_one_question = len({(row.case, row.metric) for row in rows}) == 1
    if not result.comparisons or (is_one_question and len(rows) <= max(most, 3)):
        shown = rows if is_one_question and len(rows) <= 3 else rows[:most]
        if all(row.memory.startswith("≤") for row in rows):  # all are too small to measure
            shown = [row._replace(memory="") for row in shown]
        return by_variant(shown), len(rows) - len(shown)
    compared = [row for row in rows if row.behind and not _is_unremarkable(row.behind)]
    shown = compared if len(compared) <= most else most_telling(compared, most)
    left_out = len(result.comparisons) - sum(isinstance(row.behind, Comparison) for row in shown)
    return by_comparison(shown, result), left_out


def _is_unremarkable(row: Comparison | Overall) -> bool:
    """Whether a row is a suite's benchmark that needed no measuring, or its allocations that are the same."""
    is_same_count = row.metric in ("bytes", "allocs") and row.verdict == "equivalent"
    return (
        isinstance(row, Comparison)
        and "benchmark" in row.case
        and (is_same_count or row.verdict == "unchanged")
    )


def _without_empty_columns(
    headers: list[str], figures: tuple[int, ...], rows: Sequence[TableRow], cells: list[list[str]]
) -> Table:
    used = [place for place in range(len(headers)) if any(line[place] for line in cells)]
    return Table(
        [headers[place] for place in used],
        [place in figures for place in used],
        list(rows),
        [[line[place] for place in used] for line in cells],
    )
