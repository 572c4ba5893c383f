"""The one view of a result from which the terminal, the Markdown and the report are made."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchseal.output.failed_trials import failures
from benchseal.output.messages import claims, explanations, fairness, ranking, warning_groups, wording
from benchseal.output.messages.answers import answers_line
from benchseal.output.messages.fairness import CheckSummary
from benchseal.output.messages.headline import deciding_claim, explained_comparison, headline
from benchseal.output.messages.lockstep_and_layouts import mode_notes
from benchseal.output.messages.ranking import RankedRow
from benchseal.output.messages.source import source_line
from benchseal.output.messages.wording import Line
from benchseal.output.result_table import DEFAULT_OPTIONS, TableOptions, TableRow, table_rows
from benchseal.output.shown_result import shown_result
from benchseal.schemas.result import Comparison, FailOn, Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count, some

UNLIMITED_SECONDS = 86_400.0  # the budget of a run that was given none: no command is too slow for it
_NOISY = ("too-wide", "replicates-disagree")


@dataclass(frozen=True)
class ResultView:
    """What people are told of a run, in words, and sorted by how much it matters."""

    result: Result  # with the figures to display, as `shown_result` gives them
    title: str  # what was compared with what
    answer: Line
    rows: list[TableRow]  # regressions first
    ranking: list[RankedRow]  # of `rank`, where it takes the place of `rows`
    changed_function: str | None  # from the profiles, if there are any
    checks: list[CheckSummary]  # code, input, answer and timing
    claims: list[Line]
    problems: list[Line]  # always shown: failed checks, crashes, accepted failures, other claims that fail
    warnings: list[Line]  # those that could change how the answer is read
    source: str | None  # whose files were measured and where, unless it was started beside them
    cores: str | None  # on how many Python code ran, unless it had one
    answers: str | None  # how many of the functions' answers were checked, and their error
    noise: str | None
    not_checked: str | None
    details: list[Line]  # the method, and in full the warnings that `noise` and `not_checked` sum up

    @property
    def error(self) -> str | None:
        """The run's error, unless a failed check says it all. A wrong answer's error adds the seed."""
        result = self.result
        is_said = any(each.reason_code != "wrong-answer" for each in result.failed_checks)
        return None if is_said and result.attempts[-1].phase == "pilot" else result.error

    @property
    def budget_seconds(self) -> float | None:
        """The run's budget, or None if it was given none."""
        total = self.result.budget.total_seconds
        return None if total == UNLIMITED_SECONDS else total

    def notes(self, *titles: str) -> list[Line]:
        """Return the one-line notes with these titles, in this order, without those that say nothing."""
        texts = {
            "Measured": self.source,
            "Cores": self.cores,
            "Answers": self.answers,
            "Noise": self.noise,
            "Not checked": self.not_checked,
        }
        return [Line(title, wording.full_stop(texts[title]), "plain") for title in titles if texts[title]]


def view_of(
    result: Result,
    contents: StoredRun | None = None,
    options: TableOptions = DEFAULT_OPTIONS,
    fail_on: FailOn | None = None,
) -> ResultView:
    """Word a result for people. With `fail_on`, an undecided claim is called a PASS or a FAIL."""
    result = shown_result(result, contents)
    is_judged = result.status == "complete"
    answered = [each for each in result.claims if is_judged and not (each.blocked and result.failed_checks)]
    in_headline = deciding_claim(result)
    unmet = [each for each in answered if each.status != "holds" and each is not in_headline]
    crashes, earlier_crashes = _crashes(result, contents)
    warnings = [(each.code, Line("Warning", each.message, "warn")) for each in result.warnings]
    warnings += _inconclusive(result)
    matter = [
        line for code, line in warnings if code not in _NOISY and warning_groups.is_shown_by_default(code)
    ]
    return ResultView(
        result=result,
        title=_title(result),
        answer=headline(result, fail_on),
        rows=table_rows(result, options),
        ranking=ranking.ranked_rows(result),
        changed_function=explanations.main_change(result),
        checks=fairness.summaries(result.fairness),
        claims=[claims.claim_line(result, each) for each in answered],
        problems=[*fairness.lines(result), *crashes, *(claims.claim_line(result, each) for each in unmet)],
        warnings=matter,
        source=source_line(result),
        cores=_cores(result),
        answers=answers_line(result),
        noise=warning_groups.noise_line(result),
        not_checked=warning_groups.not_checked_line(result) if result.measurements else None,
        details=[
            *(Line("", note, "plain") for note in (*mode_notes(result), *_notes_on_the_record(result))),
            *earlier_crashes,
            *(line for _, line in warnings if line not in matter),
        ],
    )


def _title(result: Result) -> str:
    """Say what was compared with what."""

    def named(variant: str) -> str:
        commit = revision.commit[:8] if (revision := result.revisions.get(variant)) else ""
        is_needed = (
            commit and not variant.startswith(commit[:7]) and revision and not revision.uncommitted_files
        )
        return wording.quoted(variant) + (f" ({commit})" if is_needed else "")

    if result.ranking:
        return ranking.title(result)
    variants = list(dict.fromkeys(each.variant for each in result.comparisons or result.measurements))
    if not variants:
        return result.name
    baseline = f" against {named(result.comparisons[0].baseline)}" if result.comparisons else ""
    return some([named(each) for each in variants]) + baseline


def _cores(result: Result) -> str | None:
    """Say how many cores the variants had, or return None if none had more than one."""
    counts = set(result.cores.values())
    if counts <= {1}:
        return None
    if len(counts) == 1:
        return f"{counts.pop()} for each variant"
    return some([f"{number} for {wording.quoted(variant)}" for variant, number in result.cores.items()])


def _crashes(result: Result, contents: StoredRun | None) -> tuple[list[Line], list[Line]]:
    """Return a line for each way in which trials failed: those that count against a variant, and the rest."""
    may_have_failed = result.exit_code("refuted") or any(
        each.status != "complete" for each in result.attempts
    )
    if not (contents and may_have_failed):  # spares reading every sample
        return [], []
    counted: list[Line] = []
    others: list[Line] = []
    for each in failures(contents):
        error = f": {' '.join(each.first.error.split())}" if each.first.error else ""
        text = f"{wording.quoted(each.first.variant)}, {each.extent}, {each.place}{error}"
        (counted if each.counts else others).append(Line("Failed", text, "bad"))
    return counted, others


def _inconclusive(result: Result) -> Iterator[tuple[str, Line]]:
    """Yield each reason why comparisons are inconclusive that the answer does not give, with its code."""
    if result.status != "complete":
        return
    several, explained = wording.has_several_metrics(result), explained_comparison(result)
    kinds: dict[str, list[Comparison]] = {}
    for each in result.comparisons:
        is_said = each is explained or each.reason_code in ("added", "unfair", "variant-failed", "missing")
        if each.verdict == "inconclusive" and not is_said:
            kinds.setdefault(each.reason_code, []).append(each)
    for code, (first, *rest) in kinds.items():
        if any(first.reason in claim.reason for claim in result.claims) and not rest:
            continue
        more = f". {wording.same_for_others(rest, several)}" if rest else ""
        yield code, Line("Inconclusive", f"{wording.subject(first, several)}: {first.reason}{more}", "warn")


def _notes_on_the_record(result: Result) -> Iterator[str]:
    """Word the evidence, the earlier runs, and what attempts that did not complete had shown."""
    if result.evidence:
        good = sum(row.status in ("passed", "clean", "recorded") for row in result.evidence)
        others = "".join(f"; {row.name} {row.detail}" for row in result.evidence if row.detail)
        yield f"Evidence: {good} of {len(result.evidence)} in order{others}"
    if result.earlier_runs_total:
        same = sum(bool(each.same_inputs) for each in result.earlier_runs)
        yield (
            f"This campaign has {count(result.earlier_runs_total, 'earlier run')}; "
            f"{same} of the newest {len(result.earlier_runs)} had the same inputs."
        )
    several = wording.has_several_metrics(result)
    for each in result.comparisons:
        for failed in each.failed_attempts:
            shown = (
                "a figure that does not count"
                if wording.disqualified(each)
                else wording.scale_of(result, each).change(failed.speedup, failed.low, failed.high)
            )
            yield (
                f"Attempt {failed.attempt} at {failed.phase} did not complete. For "
                f"{wording.subject(each, several)} it showed {shown} over {count(failed.blocks, 'block')}."
            )
