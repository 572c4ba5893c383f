"""A result in the terminal: a table, the claims, the caveats, and one closing sentence."""

from collections.abc import Sequence

from benchseal.output.messages import fairness, wording
from benchseal.output.messages.lockstep_and_layouts import mode_notes
from benchseal.output.result_table import DEFAULT_OPTIONS, TableOptions, inconclusive_reasons, table_rows
from benchseal.output.shown_result import shown_result
from benchseal.output.terminal import console
from benchseal.schemas import documents
from benchseal.schemas.result import Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.run import Run
from benchseal.text import and_more, count, duration

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "plain": ""}
_MOST_ROWS = 40
_CLAIM_STYLES = {"holds": "green", "refuted": "red", "undecided": "yellow"}
_OUTCOME_STYLES = {"confirmed": "green", "contradicted": "red", "undecided": "yellow", "": ""}


def print_result(
    result: Result,
    run: Run,
    *,
    json: bool,
    ledger: bool = False,
    in_store: bool = True,
    view: TableOptions = DEFAULT_OPTIONS,
) -> None:
    """Print a result. `in_store` is false for a copy, such as an archive, which cannot be retried."""
    stopped_by_check = bool(result.failed_checks) and result.attempts[-1].phase == "pilot"
    if result.error and (json or not stopped_by_check):  # else the check's own line says it
        console.error(result.error)
    if json:
        console.print_json({**result.document(), "path": run.location})
        return
    console.say()
    if ledger:
        print_ledger(result)
    print_findings(result, view, StoredRun(run.folder))
    spent = (
        f"{duration(result.budget.spent_seconds)} spent of a budget of "
        f"{duration(result.budget.total_seconds)}"
    )
    earlier = f"; {count(result.earlier_runs_total, 'earlier run')}" if result.earlier_runs_total else ""
    console.say(f"Run {run.id}: {spent}{earlier}", "dim")
    if run.sealed:
        console.say(f"Report: {run.data / documents.REPORT}", "dim")
    if in_store and result.status in ("failed", "cancelled", "interrupted") and not result.failed_checks:
        console.say(f'Next: benchseal retry {run.id} --reason "…"', "dim")
    console.say(result.summary, "bold")


def print_ledger(result: Result) -> None:
    """Print a table of the attempts, with what each was charged."""
    rows = [
        (
            each.phase + ("" if each.run_id == result.run_id else f" (of {each.run_id})"),
            each.attempt,
            console.styled(each.status, "" if each.status == "complete" else "red"),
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


def print_findings(
    result: Result, view: TableOptions = DEFAULT_OPTIONS, contents: StoredRun | None = None
) -> None:
    """Print the table of results, then the notes, evidence, checks, claims and warnings."""
    result = shown_result(result, contents)
    rows = [(*row[:6], console.styled(row.verdict, _STYLES[row.tone])) for row in table_rows(result, view)]
    _table(("case", "metric", "variant", "median", "peak memory", "speedup (95%)", "verdict"), rows)
    several = len({each.metric for each in result.comparisons}) > 1
    for reason in (*mode_notes(result), *inconclusive_reasons(result)):
        console.say(reason)
    for each in result.comparisons:
        for failed in each.failed_attempts:
            console.say(
                f"{wording.subject(each, several)}: attempt {failed.attempt} at {failed.phase} did not "
                f"complete, and showed {wording.shown_speedup(each, failed)} "
                f"over {count(failed.blocks, 'block')}"
            )
    if result.explanations:
        from benchseal.output.terminal.explanations import print_explanations

        print_explanations(result)
    if result.evidence:
        good = sum(row.status in ("passed", "clean", "recorded") for row in result.evidence)
        others = "".join(f"; {row.name} {row.detail}" for row in result.evidence if row.detail)
        console.say(f"Evidence: {good} of {len(result.evidence)} in order{others}")
    for line in fairness.lines(result):
        console.say(f"{line.title}: {line.text}", _STYLES[line.tone])
    for claim in result.claims:
        console.say(f"Claim {claim.status}: {claim.statement}; {claim.reason}", _CLAIM_STYLES[claim.status])
    if result.reproduces:
        _print_beside_original(result)
    for caveat in result.warnings:
        console.say(f"warning: {caveat.message}", "yellow")


def _table(headers: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> None:
    """Print the table of results, without the columns that are empty."""
    if rows:
        used = [place for place in range(len(headers)) if any(str(row[place]) for row in rows)]
        console.print_table(
            [headers[place] for place in used],
            [[row[place] for place in used] for row in rows],
            right=("median", "peak memory", "charged", "limit"),
        )
        console.say()


def _print_beside_original(result: Result) -> None:
    """Print a reproduction's findings beside its original's, and what differed."""
    from benchseal.output.messages import reproduction

    found = result.reproduces
    assert found
    rows = sorted(reproduction.rows(result), key=lambda row: row[3] not in ("contradicted", "undecided"))
    findings = [(*row[:3], console.styled(row[3], _OUTCOME_STYLES[row[3]])) for row in rows]
    console.say(f"\nBeside run {found.run_id}, whose seal is sha256 {found.seal_sha256}:\n")
    for headers, lines in (
        (("question", "original", "this run", "outcome"), findings),
        (("differs", "name", "original", "this run"), reproduction.differences(found)),
    ):
        if lines:
            console.print_table(headers, lines[:_MOST_ROWS])
            console.say("".join(and_more(len(lines), _MOST_ROWS, ", which --json lists\n")))
