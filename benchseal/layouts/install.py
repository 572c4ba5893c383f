"""Giving each trial its layout of the programs that were built.

Every run imports this module, so whatever makes and swaps layouts is imported only when there are some.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal.attempt.context import PhaseContext
from benchseal.config.project import Project
from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.errors import OperationError
from benchseal.files import sha256_files, write_json
from benchseal.output.messages.advice import Advice
from benchseal.process import Command
from benchseal.records import read_record
from benchseal.schemas.ledger import REPLICATES
from benchseal.schemas.manifest import LaidOut, Manifest
from benchseal.store.run import Run

if TYPE_CHECKING:
    from benchseal.layouts.file_swap import Swap

_MADE = "layouts.json"  # in the pilot's scratch, until the manifest has it


def available(context: PhaseContext) -> int:
    """How many layouts every variant has. Call it once the pilot has seen each command run."""
    if not context.runner.tracer or all(each.exact for each in context.campaign.scales().values()):
        return 0
    if not (laid_out := made(context)):
        from benchseal.layouts.create import make

        if not (laid_out := make(context)):
            return 0
        write_json(context.scratch / _MADE, laid_out.document())
    return laid_out.count


def going_without(context: PhaseContext) -> str:
    return Advice.of(context.campaign, context.info).name("pass --layouts 0", "set measure.layouts = 0")


def made(context: PhaseContext) -> LaidOut | None:
    """In this attempt at the pilot."""
    return read_record(LaidOut, context.scratch / _MADE) if (context.scratch / _MADE).exists() else None


class _Stock:
    """Where a run's layouts lie on this machine."""

    def __init__(self, project: Project, laid_out: LaidOut, phase: str) -> None:
        from benchseal.attempt.build_sites import BuildSite

        self.laid_out, places, half = laid_out, project.places(), laid_out.count // 2
        self.sites = {name: BuildSite(project, variant) for name, variant in laid_out.built_by.items()}
        self.paths = {name: str(Path(places.locate(name) or name).resolve()) for name in laid_out.files}
        first, second = REPLICATES.values()
        self._numbers = {first: range(half), second: range(half, 2 * half)}.get(phase, range(0))

    @classmethod
    def frozen(cls, run: Run, project: Project, phase: str) -> "_Stock | None":
        if phase not in REPLICATES.values() or not project.campaign.layout_count:
            return None
        observed = Manifest.read(run.data).observed
        return cls(project, observed.layouts, phase) if observed and observed.layouts else None

    def file(self, name: str, number: int) -> Path:
        return self.sites[name].layout_file(self.laid_out.seed, name, number)

    def _needed(self) -> Iterator[tuple[str, int, Path]]:
        return ((name, number, self.file(name, number)) for name in self.paths for number in self._numbers)

    def missing_sets(self) -> list[int]:
        return sorted({number // LAYOUTS_PER_SET for _, number, file in self._needed() if not file.is_file()})

    def differing(self) -> list[tuple[str, int, Path]]:
        here = [each for each in self._needed() if each[2].is_file()]
        digests = sha256_files([file for _, _, file in here])
        return [
            each
            for each, digest in zip(here, digests, strict=True)
            if digest != self.laid_out.files[each[0]][each[1]]
        ]

    def changed(self, when: str) -> str | None:
        for name, number, file in self.differing()[:1]:
            return (
                f"Layout {number} of {name}, which is frozen, changed {when}. Remove {file.parent} and "
                "go on: it is then made again."
            )
        return None


def changed(run: Run, project: Project, phase: str) -> str | None:
    """What to say if a layout that the phase needs is here, and is not the frozen one."""
    stock = _Stock.frozen(run, project, phase)
    return stock.changed(f"before {phase}") if stock else None


class Layouts:
    """Puts a layout in the place of each file that has them, and the originals back at the end."""

    def __init__(self, context: PhaseContext) -> None:
        self._context, self._stack = context, contextlib.ExitStack()
        self._swaps: dict[str, Swap] = {}  # by the file's name
        self._stock = _Stock.frozen(context.run, context.project, context.phase)
        if self._stock and (sets := self._stock.missing_sets()):
            self._make_again(self._stock, sets)

    def _make_again(self, stock: _Stock, sets: list[int]) -> None:
        from benchseal.layouts.create import make_again

        try:
            make_again(self._context, stock.laid_out, stock.paths, sets)
        finally:
            differing = stock.differing()
            for _, _, file in differing:
                file.unlink()
        for name, number, _ in differing[:1]:
            raise OperationError(
                f"This machine lacked layout {number} of {name}, and making it again gave other bytes than "
                "the frozen ones. Its linker or its libraries differ, or the build is not repeatable. Go on "
                "where the pilot ran, or start a new run."
            )

    def _open(self) -> _Stock:
        from benchseal.layouts.file_swap import Swap

        context = self._context
        if not self._stock and (laid_out := made(context)):
            self._stock = _Stock(context.project, laid_out, context.phase)
        if not (stock := self._stock):
            raise OperationError("The plan asks for layouts, and the pilot recorded none. Start a new run.")
        for entry in {site.entry for site in stock.sites.values()} if not self._swaps else ():
            names = [name for name, site in stock.sites.items() if site.entry == entry]
            swap = self._stack.enter_context(Swap(entry, [stock.paths[name] for name in names]))
            self._swaps |= dict.fromkeys(names, swap)
        return stock

    def applied(self, variant: str, layout: int | None, command: Command) -> Command:
        """Every file gets that layout, whichever variant asks: a command may use another's library."""
        if layout is None and not self._swaps:
            return command
        stock = self._open()
        self._require_intact(stock)
        for name, swap in self._swaps.items():
            swap.put(stock.paths[name], None if layout is None else stock.file(name, layout))
        return command

    def _require_intact(self, stock: _Stock) -> None:
        for name, swap in self._swaps.items():
            if not swap.is_intact(stock.paths[name]):
                raise OperationError(
                    f"{name} was replaced during {self._context.phase}, so a trial may not have run its "
                    "layout. Leave it alone while the run lasts. If a command or a hook does that, "
                    f"{going_without(self._context)}."
                )

    def close(self) -> None:
        """Raises OperationError if the layouts did not stay what they were."""
        try:
            with self._stack:
                if self._stock and self._swaps:
                    self._require_intact(self._stock)
                    if message := self._stock.changed(f"during {self._context.phase}"):
                        raise OperationError(message)
        finally:
            self._swaps = {}
