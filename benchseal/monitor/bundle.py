"""Turn a monitor's run into a folder that can be archived and read offline."""

import re
from pathlib import Path

from benchseal.errors import InputError, OperationError
from benchseal.files import open_text, replace, temporary_beside, write_atomic, write_json
from benchseal.folders import copy_file
from benchseal.messages import Message
from benchseal.monitor import settings
from benchseal.monitor.csv_reader import read_table
from benchseal.monitor.recorder import COST_COLUMN
from benchseal.monitor.records import Bundle, Launch
from benchseal.monitor.timeline import COLUMNS, timeline_of

_CHART_POINTS = 400


def finalize(
    run_id: str | None = None, *, backend: str | None = None, root: Path | str | None = None
) -> Bundle:
    """Build `<root>/<backend>_monitor_bundle_<id>/` for a run, by default the one started last.

    Only the CSV is needed, so the monitor may have been killed, or still be running. It can be repeated.
    """
    # NumPy and Jinja are loaded here, so that starting a monitor does not wait for them.
    from benchseal.monitor.report import render_report
    from benchseal.monitor.summary import summarize

    kind, root = settings.backend(backend), settings.data_root(root)
    run_id, source = _find_run(root, kind, run_id)
    # The report must describe the very rows that lie beside it, while the source may still grow.
    snapshot = temporary_beside(source)
    folder = root / f"{kind}_monitor_bundle_{run_id}"
    try:
        copy_file(source, snapshot)
        table = read_table(snapshot, [*COLUMNS[kind], "memory_total_mb", COST_COLUMN], shown_as=source)
        if not table.devices:
            raise OperationError(
                f"{source} holds no whole sample ({table.skipped_rows} damaged). Run the monitor again."
            )
        summary = summarize(table, run_id, kind, _read_launch(source.with_name(settings.LAUNCH_FILE)))
        page = render_report(summary, timeline_of({kind: table.devices}, _CHART_POINTS))
        folder.mkdir(exist_ok=True)
        replace(snapshot, folder / source.name)
    finally:
        snapshot.unlink(missing_ok=True)
    write_json(folder / "summary.json", summary.document())
    write_atomic(folder / "report.html", page)
    return Bundle(path=str(folder), summary=summary)


def _read_launch(path: Path) -> Launch | None:
    """Read the record that only `monitor run` leaves. A bundle is built without it too."""
    try:
        return Launch.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None


def _find_run(root: Path, backend: settings.Backend, run_id: str | None) -> tuple[str, Path]:
    """Return a run's id and its CSV file. Without an id it is the run that was started last."""
    if not run_id:
        try:
            with open_text(root / settings.CURRENT_RUN_FILE) as stream:
                run_id = stream.read(1000).strip()
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                Message("no-monitor-started", folder=root, file=settings.CURRENT_RUN_FILE)
            ) from None
    if not re.fullmatch(r"\w[\w.+-]{0,200}", run_id):
        raise InputError(f"{run_id!r} is not a run id. Give the name of a run's folder in {root}.")
    source = root / run_id / settings.csv_name(backend)
    if not source.is_file():
        runs = sorted(p for p in root.glob("*/*_metrics.csv") if "_monitor_bundle_" not in p.parent.name)
        raise InputError(
            f"There is no {source}. " + ("The newest runs are:" if runs else "Check --root and the id."),
            (f"--backend {path.name.partition('_')[0]} {path.parent.name}" for path in runs[-5:]),
        )
    return run_id, source
