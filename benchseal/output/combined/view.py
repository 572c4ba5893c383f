"""What people are told of a combined run."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from benchseal.core.combination import PlannedRun
from benchseal.output.messages import wording
from benchseal.output.messages.headline import deciding_claim, headline
from benchseal.output.messages.source import measured_files
from benchseal.output.messages.wording import Line
from benchseal.output.result_builder import rebuild_result
from benchseal.output.result_table import TableRow
from benchseal.output.view import ResultView, view_of
from benchseal.schemas.combined import CombinedResult, CombinedRun, RunRow
from benchseal.schemas.result import ClaimResult, Comparison, FailOn, Result
from benchseal.store.reader import RunReader
from benchseal.text import count, label, some

_MOST_WORDED = 3  # machines whose findings the answer gives one by one
_TONES = ("bad", "warn", "good", "plain")  # from the most urgent
_OF_ALL_SHARDS = ("comparisons", "measurements", "memory", "fairness", "evidence", "warnings")


class RunView(NamedTuple):
    """One of the runs, with what tells it from the others."""

    mark: str  # its pool, its shard or the end of its id. Empty where its hardware alone tells
    row: RunRow
    view: ResultView

    @property
    def name(self) -> str:
        """Its hardware, with its mark."""
        return self.row.hardware + (f" ({self.mark})" if self.mark else "")

    @property
    def short_name(self) -> str:
        return self.mark or self.row.hardware


class CombinedTable(NamedTuple):
    """The comparisons of all runs as text. A column that says nothing is left out."""

    headers: list[str]
    rows: list[tuple[list[str], wording.Tone]]
    left_out: int


class CombinedView:
    """Words a combined run, from its runs' own files. `fail_on` says whether an undecided claim fails."""

    def __init__(self, combined: CombinedRun, fail_on: FailOn | None = None) -> None:
        self.combined, self.fail_on = combined, fail_on
        self._figures = CombinedResult.model_validate(combined.figures)
        self.runs = []
        for mark, row, run in zip(_marks(self._figures.runs), self._figures.runs, combined.runs, strict=True):
            result = rebuild_result(RunReader.extending(run), run.result)
            own = result.model_copy(update={"reproduces": None, "shard": None})  # only its findings count
            if row.shard and not all(each.study.unchanged for each in combined.runs):
                own = own.model_copy(update={"changed_files": {}})  # another shard measured the change
            self.runs.append(RunView(mark, row, view_of(own, run, fail_on=fail_on)))

    @property
    def result(self) -> CombinedResult:
        """The result, whose summary does not depend on `fail_on`."""
        return self._figures.model_copy(update={"summary": str(self._answer(None))})

    @property
    def answer(self) -> Line:
        return self._answer(self.fail_on)

    def exit_code(self, fail_on: FailOn | None = None) -> int:
        """Return 1 if any run's own code is 1, else 3 if a run is missing or did not complete, and else 0."""
        if any(each.view.result.exit_code(fail_on or self.fail_on or "undecided") == 1 for each in self.runs):
            return 1
        return 0 if self._figures.status == "complete" else 3

    @property
    def title(self) -> str:
        """What was compared with what, and in how many runs."""
        title = next((each.view.title for each in self.runs if each.view.rows), self._figures.name)
        return f"{title}, in {count(len(self.runs), self._noun)}"

    @cached_property
    def _noun(self) -> str:
        """Whether there is a run for each shard of one whole, or else for each machine."""
        shards = [each.row.shard for each in self.runs]
        pools = {each.row.pool for each in self.runs} | {each.pool for each in self._figures.missing}
        return "shard" if all(shards) and len(set(shards)) == len(shards) and len(pools) == 1 else "run"

    def _answer(self, fail_on: FailOn | None) -> Line:
        """Word the overall answer. It names a failure, or else a missing run, or else the closest result."""
        figures = self._figures
        lacking = [f"{_planned_name(each)} is missing" for each in figures.missing]
        lacking += [
            f"{_run_name(each.row)} did not complete" for each in self.runs if each.row.status != "complete"
        ]
        if failed := [each for each in self.runs if each.view.result.exit_code("refuted") == 1]:
            if lacking or self._noun != "shard":
                worst = min(failed, key=lambda each: _margin(each.view.result))
                text = f"on {worst.name}, {headline(worst.view.result, fail_on).text}{self._holding()}"
                others = [each for each in lacking if each != f"{_run_name(worst.row)} did not complete"]
                return Line("FAIL", text + (f". Also, {some(others)}" if others else ""), "bad")
        elif lacking:
            return Line(
                "No result", some(lacking) + (", so no claim can hold" if figures.claims else ""), "bad"
            )
        elif figures.status != "complete":
            return Line("No result", "none of the runs measured anything", "bad")
        if self._noun == "shard":
            return self._by_exit_code(headline(self._whole(), fail_on), fail_on)
        if not figures.claims:
            return Line("", self._findings(), "plain")
        closest = min(
            self.runs,
            key=lambda each: (-each.view.result.exit_code(fail_on or "undecided"), _margin(each.view.result)),
        )
        line = headline(closest.view.result, fail_on)
        if all(each.status == "holds" for each in figures.claims):
            claims = "the claim holds" if len(figures.claims) == 1 else "every claim holds"
            return line._replace(text=f"{claims} in {self._all_runs}. On {closest.name}, {line.text}")
        return line._replace(text=f"on {closest.name}, {line.text}{self._holding()}")

    def _by_exit_code(self, line: Line, fail_on: FailOn | None) -> Line:
        """Have the shards' own exit codes say whether an undecided claim passes."""
        if not line.title.endswith("(undecided)") or fail_on is None:
            return line
        if self.exit_code():
            return Line("FAIL (undecided)", line.text, "bad")
        return Line("PASS (undecided)", line.text, "warn")

    @property
    def _all_runs(self) -> str:
        return {1: "the only run", 2: "both runs"}.get(len(self.runs), f"all {len(self.runs)} runs")

    def _holding(self) -> str:
        """Say in how many of the runs every claim holds, or nothing if there are no claims."""
        results = [each.view.result for each in self.runs]
        if not self._figures.claims or len(results) == 1:
            return ""
        holding = sum(each.status == "complete" and not each.exit_code("undecided") for each in results)
        claims = "The claim holds" if len(self._figures.claims) == 1 else "Every claim holds"
        return f". {claims} in {holding} of {count(len(results), self._noun)}"

    def _findings(self) -> str:
        """Give each of a few machines' findings, or count the verdicts of many."""
        if len(self.runs) <= _MOST_WORDED:
            return ". ".join(f"On {each.name}, {each.view.answer.text}" for each in self.runs)
        rows = [row for each in self.runs for row in each.view.result.comparisons]
        tally = Counter(map(wording.verdict_word, rows)).most_common()
        counted = ", ".join(f"{amount:,} {verdict}" for verdict, amount in tally)
        return f"{count(len(rows), 'comparison')} in {len(self.runs)} runs: {counted}".rstrip(": ")

    def _whole(self) -> Result:
        """Put the shards' results together as that of one run, to word it. It has no overall mean."""
        results = {each.row.run_id: each.view.result for each in self.runs}
        first = next(iter(results.values()))
        claims: list[ClaimResult] = []
        for claim in self._figures.claims:
            own = [results[each.run_id].claims[each.claim] for each in claim.runs]
            deciding = deciding_claim(first.model_copy(update={"claims": own})) or own[0]
            is_accepted = any(each.slowdown_accepted for each in own)
            update = {"cases": claim.cases, "blocked": claim.blocked, "slowdown_accepted": is_accepted}
            claims.append(deciding.model_copy(update=update))
        rows = {
            key: [row for each in results.values() for row in getattr(each, key)] for key in _OF_ALL_SHARDS
        }
        return first.model_copy(update=rows | {"claims": claims, "overall": [], "changed_files": {}})

    def table(self, most: int | None = None) -> CombinedTable:
        """Return a row for each comparison of each run. Of more than `most`, the most urgent are kept."""
        found = [
            (each, row, row.behind)
            for each in self.runs
            for row in each.view.rows
            if isinstance(row.behind, Comparison)
        ]
        kept = found
        if most is not None and len(found) > most:
            kept = sorted(found, key=lambda each: _urgency(each[1]))[:most]
        columns = {
            "machine": [run.name for run, _, _ in kept],
            "variant": [compared.variant for _, _, compared in kept],
            "case": [wording.benchmark_name(compared) or label(compared.case) for _, _, compared in kept],
            "metric": [row.metric for _, row, _ in kept],
            "median": [row.median for _, row, _ in kept],
            "change": [
                row.change + " (does not count)" * (row.change != "" and not row.counts) for _, row, _ in kept
            ],
            "verdict": [row.verdict for _, row, _ in kept],
        }
        if self._noun == "shard" and len({each.row.hardware for each in self.runs}) == 1:
            columns = {"shard": [run.row.shard or "" for run, _, _ in kept]} | columns
            del columns["machine"]
        headers = [header for header, cells in columns.items() if any(cells)]
        rows = [
            ([columns[key][place] for key in headers], row.tone) for place, (_, row, _) in enumerate(kept)
        ]
        return CombinedTable(headers, rows, len(found) - len(kept))

    def problems(self) -> Iterator[Line]:
        """Yield what is missing, lost or failed, each with the run that it concerns."""
        errors = self.combined.info.errors
        for each in self._figures.missing:
            why = errors.get(each.run_id or "", "It is not among the runs that were combined.")
            named = f" ({each.run_id})" if each.run_id else ""
            yield Line("Missing", f"{_planned_name(each)}{named}. {why}", "bad")
        for run in self.runs:
            if run.row.replaces:
                yield Line(
                    "Run again", f"{run.short_name}, in place of the lost {some(run.row.replaces)}.", "warn"
                )
            if run.view.error:
                yield Line("Failed", f"{run.short_name}: {run.view.error}", "bad")
        yield from self._of_runs([each.view.problems for each in self.runs])

    def warnings(self) -> Iterator[Line]:
        """Yield the runs' warnings, whose files they measured, and what they did not check."""
        yield from self._of_runs([each.view.warnings for each in self.runs])
        sources = (measured_files(each.view.result.source) for each in self.runs)
        yield from self._of_runs(
            [[Line("Measured", wording.full_stop(each), "plain")] if each else [] for each in sources]
        )
        for title in ("Not checked", "Noise"):
            yield from self._of_runs([each.view.notes(title) for each in self.runs])

    def _of_runs(self, lines: list[list[Line]]) -> Iterator[Line]:
        """Yield each line once. One that only some of the runs have names them."""
        for line in dict.fromkeys(each for own in lines for each in own):
            names = [run.short_name for run, own in zip(self.runs, lines, strict=True) if line in own]
            yield line if len(names) == len(lines) else line._replace(text=f"{some(names)}: {line.text}")


def _marks(rows: list[RunRow]) -> list[str]:
    """Name each run's pool and shard, or the end of its id where nothing else tells it apart."""
    marks = [
        ", ".join(filter(None, [row.pool and f"pool {row.pool}", row.shard and f"shard {row.shard}"]))
        for row in rows
    ]
    names = [mark or row.hardware for mark, row in zip(marks, rows, strict=True)]
    return [
        mark if names.count(name) == 1 else f"{mark}, run …{row.run_id[-8:]}".removeprefix(", ")
        for mark, name, row in zip(marks, names, rows, strict=True)
    ]


def _run_name(row: RunRow) -> str:
    return _planned_name(PlannedRun(row.run_id, row.pool or (None if row.shard else row.hardware), row.shard))


def _planned_name(run: PlannedRun) -> str:
    return (f"shard {run.shard}" if run.shard else "the run") + (f" on {run.pool}" if run.pool else "")


def _margin(result: Result) -> tuple[bool, bool, float]:
    """Order results from the one whose claims are furthest from holding."""
    if (claim := deciding_claim(result)) is None:
        return True, True, float("inf")
    room = claim.worst / claim.threshold if claim.worst and claim.threshold else float("inf")
    return claim.status != "refuted", claim.status == "holds", room


def _urgency(row: TableRow) -> tuple[bool, int, float]:
    return not row.stands_out, _TONES.index(row.tone), (row.behind and row.behind.speedup) or 1
