"""Starting a loop: check that the files as they are can be measured, and fix the benchmark."""

import contextlib
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchseal.attempt.observer import Observer
from benchseal.core.fairness import Check
from benchseal.core.loop_rules import CONFIRMATION_SECONDS, screen_blocks
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.errors import InputError
from benchseal.loop import runs
from benchseal.loop.benchmark import Cases, benchmark_of, command_document, file_document, project_for
from benchseal.loop.fixed_files import FixedFiles, find_fixed
from benchseal.loop.folder import LoopFolder, store_for
from benchseal.loop.records import Benchmark, Journal
from benchseal.loop.referee import Loop
from benchseal.loop.runs import Measured
from benchseal.loop.snapshots import Snapshots, is_tracked
from benchseal.output.messages.loop import tally
from benchseal.records import DamagedError, now
from benchseal.schemas.loop import Version
from benchseal.store.reader import RunReader

# By default a trial has hung after so many seconds, plus so many times the first version's.
_TIMEOUT_SECONDS, _TIMEOUT_FACTOR = 10, 10


def start(
    command: str | None = None,
    *,
    build: str | None = None,
    cases: Cases | None = None,
    holdout: Cases | None = None,
    prepare: str | None = None,
    check: str | None = None,
    inputs: Sequence[str] = (),
    campaign: str | Path | None = None,
    variant: str | None = None,
    overrides: Mapping[str, str] | None = None,
    metric: str | None = None,
    measure: Mapping[str, Any] | None = None,
    accept: Sequence[Check] = (),
    budget: float | None = None,
    fresh: bool = False,
    folder: str | Path = ".",
    store: str | Path | None = None,
    observer: Observer | None = None,
) -> Loop:
    """Start a loop on a command or a campaign file, with the files in `folder` as its first version.

    `measure` has keys of a campaign's [measure] table, and `budget` is the seconds for which one confirmation
    may measure. Raises InputError if the first version cannot be measured.
    """
    home, hooks = Path(folder).resolve(), {"prepare": prepare, "check": check}
    seconds = CONFIRMATION_SECONDS if budget is None else budget
    if not 0 < seconds <= 36_000:
        raise InputError(f"The budget is {seconds:g}. Give a number of seconds above 0, and at most 36000.")
    if bool(command) == bool(campaign):
        raise InputError(
            "Give a command or --campaign FILE, as in: benchseal loop start --build make ./program"
        )
    if campaign:
        if build or cases or inputs or any(hooks.values()):
            raise InputError("A campaign has its own build, hooks, cases and inputs. Set those in its file.")
        file = (
            home / campaign / "campaign.toml" if (home / campaign).is_dir() else home / campaign
        ).resolve()
        root, own_files, document = file.parent, {str(file)}, file_document(file, overrides or {}, variant)
    else:
        if variant or overrides:
            raise InputError("Only a campaign has variants and vars. Leave those out, or give its file.")
        given = {hook: line for hook, line in hooks.items() if line}
        root, own_files = home, set()
        document = command_document(
            command or "", build=build, cases=cases or {}, hooks=given, inputs=inputs, metric=metric
        )
    document["measure"] = document.get("measure", {}) | dict(measure or {})
    document["accept"] = list(dict.fromkeys([*document.get("accept", ()), *accept]))
    holdout = {key: list(values) for key, values in (holdout or {}).items()}
    benchmark = benchmark_of(document, root, holdout, metric, seconds)
    place, observer = LoopFolder(store_for(home, store), home), observer or Observer()
    place.create()
    with place.turn(observer):
        earlier = None
        with contextlib.suppress(DamagedError) if fresh else contextlib.nullcontext():
            earlier = place.read() if place.has_journal else None
        if earlier and not (earlier.finish or fresh):
            raise InputError(
                f"A loop is open in this folder ({tally(earlier)}). End it with "
                "`benchseal loop finish`, or pass --fresh to leave it unfinished."
            )
        journal = _FirstVersion(place, root, benchmark, observer).journal(holdout, own_files)
        place.archive(journal.name)
        is_same_repository = earlier and earlier.has_own_repository == journal.has_own_repository
        place.write(journal, saved=earlier.saved if earlier and is_same_repository else [])
    return Loop(place, observer)


class _FirstVersion:
    """Measures the version that a loop starts with, to learn what it costs and which files it uses."""

    def __init__(self, folder: LoopFolder, root: Path, benchmark: Benchmark, observer: Observer) -> None:
        self._folder, self._root, self._benchmark, self._observer = folder, root, benchmark, observer
        self._name, self._has_own_repository = f"loop-{secrets.token_hex(4)}", not is_tracked(root)
        self._snapshots = Snapshots(folder, root, has_own_repository=self._has_own_repository)

    def journal(self, holdout: Cases, own_files: set[str]) -> Journal:
        """Return the journal of a loop that has no tries yet."""
        folder, snapshots, benchmark = self._folder, self._snapshots, self._benchmark
        with folder.files_lock():
            if self._has_own_repository:
                snapshots.create_own_repository()
            first = snapshots.take()
        with snapshots.in_use():
            measured = [self._measure(first, cases) for cases in ([{}, holdout] if holdout else [{}])]
        top, visible = snapshots.repository.top, measured[0]
        paths = [own_files | find_fixed(each.job.run, each.job.project, top) for each in measured]
        fixed = FixedFiles(
            self._root, top, folder.path / "hashes.json", benchmark.variant.get("function") or ""
        )
        figure = next(each for each in visible.result.measurements if benchmark.metric in (None, each.metric))
        pilot = RunReader(visible.job.run.folder).pilot
        assert pilot is not None
        measure = {"timeout": _timeout(measured)} | benchmark.shared["measure"]
        return Journal(
            name=self._name,
            started_at=now(),
            metric=figure.metric,
            unit=figure.unit,
            better=figure.better,
            margin=visible.result.margin,
            holdout=holdout,
            first=first,
            root=os.path.relpath(self._root, folder.home),
            has_own_repository=self._has_own_repository,
            benchmark=benchmark.model_copy(update={"shared": benchmark.shared | {"measure": measure}}),
            fixed=fixed.record(paths[0] | paths[-1]),
            shown_fixed=[name for name in fixed.record(paths[0]) if not os.path.isabs(name)],
            screen_blocks=screen_blocks(2 * sum(each.block_seconds for each in pilot.sizing)),
        )

    def _measure(self, first: Version, holdout: Cases) -> Measured:
        """Run the first version alone. Raises InputError if it fails."""
        folder = self._folder
        job = runs.begin(
            project_for(
                self._benchmark, self._root, f"{self._name}-tries", "start", ["first"], holdout=holdout
            ),
            self._snapshots,
            [first],
            {runs.ROLE_LABEL: "start"},
            store=folder.held_out_store if holdout else folder.store.location,
            observer=runs.HeldOutObserver(self._observer) if holdout else self._observer,
        )
        measured = runs.measure(job)
        if measured.fault:
            raise InputError(
                f"Your files cannot be measured{' on the held-out cases' if holdout else ''} as they are, so "
                f"no loop was started. {measured.fault.reason}\n"
                "Mend that, and start again. Commands run in a copy without the files that git ignores; "
                "name one of those as {here}/FILE."
            )
        return measured


def _timeout(measured: Sequence[Measured]) -> int:
    """Return the seconds after which a trial has hung. A block's cost covers a process's start too."""
    replicates = (each for run in measured for each in run.result.attempts if "measurement" in each.phase)
    block_seconds = max(each.charged_seconds for each in replicates) / FEWEST_BLOCKS
    return round(_TIMEOUT_SECONDS + _TIMEOUT_FACTOR * block_seconds)
