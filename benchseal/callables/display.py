"""A result that shows itself: as the terminal's lines when it is printed, and as a table in a notebook."""

import contextlib
import io
from pathlib import Path

from pydantic import PrivateAttr

from benchseal.callables.pickling import portable
from benchseal.output.messages.wording import Line, full_stop
from benchseal.output.pages.templates import render
from benchseal.output.result_table import short_table
from benchseal.output.terminal.results import print_result
from benchseal.output.view import view_of
from benchseal.schemas import documents
from benchseal.schemas.result import Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.run import Run

_MOST_ROWS = 40


def _text(result: Result, run: Run) -> str:
    """Return what the command line prints for a result."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        print_result(result, run, json=False, in_store=False)
    return "\n".join(line.rstrip() for line in printed.getvalue().strip("\n").splitlines())


def _html(result: Result, run: Run) -> str:
    """Return a fragment of HTML that takes its colours and fonts from the notebook."""
    view = view_of(result, StoredRun(run.folder))
    table, left_out = short_table(view.rows, view.result, _MOST_ROWS)
    lines = [Line("Error", view.error, "bad")] if view.error else []
    lines += [*view.problems, *view.warnings, *view.notes("Cores", "Answers", "Noise", "Not checked")]
    return render(
        "benchseal.callables",
        "result.html",
        answer=full_stop(view.answer),
        table=table,
        left_out=left_out,
        lines=lines,
        report=portable(run.data / documents.REPORT),
    )


class DisplayedResult(Result):
    """A `Result` that knows its run's folder, and how to show itself."""

    _path: Path = PrivateAttr()
    _text: str = PrivateAttr()
    _html: str = PrivateAttr()

    @classmethod
    def of(cls, result: Result, run: Run) -> "DisplayedResult":
        """Word a result now, so that it can still be shown when its run is gone."""
        shown = cls.model_construct(result.model_fields_set, **dict(result))
        shown._path, shown._text, shown._html = run.folder, _text(result, run), _html(result, run)
        return shown

    @property
    def path(self) -> Path:
        """The sealed run's folder, which `benchseal.verify` takes."""
        return self._path

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._html
