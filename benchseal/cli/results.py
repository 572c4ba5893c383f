"""A result in the terminal: a table, the claims, the caveats, and one closing sentence."""

from collections.abc import Sequence

from benchseal.analysis import wording
from benchseal.analysis.result import Comparison, Result
from benchseal.cli import output
from benchseal.method import case_id
from benchseal.store import documents
from benchseal.store.run import Run
from benchseal.text import count, duration, label, size

_STYLES = {
    "faster": "green",
    "holds": "green",
    "slower": "red",
    "refuted": "red",
    "inconclusive": "yellow",
    "undecided": "yellow",
}
_MOST_REASONS = 5


def present(result: Result, run: Run, *, json: bool, ledger: bool = False) -> None:
    if result.error:
        output.note(f"error: {result.error}", "red")
    if json:
        output.print_json({**result.document(), "path": run.location})
        return
    output.say()
    if ledger:
        print_ledger(result)
    print_findings(result)
    spent = (
        f"{duration(result.budget.spent_seconds)} spent of a budget of "
        f"{duration(result.budget.total_seconds)}"
    )
    earlier = f"; {count(result.earlier_runs_total, 'earlier run')}" if result.earlier_runs_total else ""
    output.say(f"Run {run.id}: {spent}{earlier}", "dim")
    if run.sealed:
        output.say(f"Report: {run.data / documents.REPORT}", "dim")
    if result.status in ("failed", "cancelled", "interrupted"):
        output.say(f'Next: benchseal retry {run.id} --reason "…"', "dim")
    output.say(result.summary, "bold")


def print_ledger(result: Result) -> None:
    rows = [
        (
            each.phase + ("" if each.run_id == result.run_id else f" (of {each.run_id})"),
            each.attempt,
            output.styled(each.status, "" if each.status == "complete" else "red"),
            duration(each.charged_seconds),
            duration(each.limit_seconds),
            "; ".join(
                review.reason + (f" (+{review.added_seconds:g} s)" if review.added_seconds else "")
                for review in each.reviews
            ),
        )
        for each in result.attempts
    ]
    _table(("phase", "attempt", "status", "charged", "limit", "review"), rows)


def print_findings(result: Result) -> None:
    _print_measurements(result)
    several = len({each.metric for each in result.comparisons}) > 1

    def subject(row: Comparison) -> str:
        return row.variant + (f" ({row.metric})" if several else "") + wording.where(row)

    if len(result.comparisons) > 1 and result.status == "complete":
        unsettled = [each for each in result.comparisons if each.verdict == "inconclusive"]
        for each in unsettled[:_MOST_REASONS]:
            output.say(f"{subject(each)} is inconclusive: {each.reason}")
    for each in result.comparisons:
        for failed in each.failed_attempts:
            output.say(
                f"{subject(each)}: attempt {failed.attempt} at {failed.phase} did not "
                f"complete, and showed {wording.speedup(failed)} over {count(failed.blocks, 'block')}"
            )
    if result.evidence:
        good = sum(row.status in ("passed", "clean", "recorded") for row in result.evidence)
        others = "".join(f"; {row.name} {row.detail}" for row in result.evidence if row.detail)
        output.say(f"Evidence: {good} of {len(result.evidence)} in order{others}")
    for claim in result.claims:
        output.say(f"Claim {claim.status}: {claim.statement}; {claim.reason}", _STYLES[claim.status])
    for caveat in result.warnings:
        output.say(f"warning: {caveat.message}", "yellow")


def _print_measurements(result: Result) -> None:
    measured = {(case_id(each.case), each.metric, each.variant): each for each in result.measurements}
    compared = {(case_id(each.case), each.metric, each.variant): each for each in result.comparisons}
    several = len({metric for _, metric, _ in measured}) > 1
    rows = []
    for key in measured | compared:
        level, comparison = measured.get(key), compared.get(key)
        memory = (
            level
            and level.peak_rss_bytes
            and ("≤ " if level.peak_rss_is_upper_bound else "") + size(level.peak_rss_bytes)
        )
        verdict = comparison.verdict if comparison else "baseline" if compared else ""
        rows.append(
            (
                label(dict(key[0])),
                key[1] if several else "",
                key[2] + (f" ({label(level.config)})" if level and level.config else ""),
                wording.level(level) if level else "no value",
                memory or "",
                wording.speedup(comparison) if comparison else "",
                output.styled(verdict, _STYLES.get(verdict, "")),
            )
        )
    _table(("case", "metric", "variant", "median", "peak memory", "speedup (95%)", "verdict"), rows)


def _table(headers: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> None:
    """Without the columns that are empty."""
    if rows:
        used = [place for place in range(len(headers)) if any(str(row[place]) for row in rows)]
        output.print_table(
            [headers[place] for place in used],
            [[row[place] for place in used] for row in rows],
            right=("median", "peak memory", "charged", "limit"),
        )
        output.say()
