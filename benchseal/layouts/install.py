"""Putting each trial's layout in the place of the programs that were built.

Every run imports this module, so whatever makes and swaps layouts is imported only when there are some.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from benchseal.attempt.context import PhaseContext
from benchseal.config.project import Project
from benchseal.errors import OperationError
from benchseal.messages import Message
from benchseal.revisions import checkout_cache
from benchseal.schemas.ledger import REPLICATES, RefusedError
from benchseal.schemas.manifest import LaidOut
from benchseal.store.run import Run

if TYPE_CHECKING:
    from benchseal.layouts.file_swap import FileSwap
    from benchseal.layouts.storage import StoredLayouts


@contextlib.contextmanager
def hold_layouts(run: Run, project: Project) -> Iterator[None]:
    """Keep other runs off the layouts of the campaign's own folder, and undo a killed run's swaps.

    The caller holds the checkouts, and their layouts with them.
    """
    if not (project.checkouts or project.builds(None)):
        yield
        return
    from benchseal.layouts import file_swap
    from benchseal.revisions.build_site import BuildSite

    own = BuildSite(project, None)
    needs_entry = bool(project.builds(None) and project.campaign.layout_count) or own.entry.exists()
    with checkout_cache.held(own.entry, run.location) if needs_entry else contextlib.nullcontext():
        for entry in (own.entry, *(each.folder for each in project.checkouts.values())):
            file_swap.recover(entry)
        yield


def _stored(project: Project, frozen: LaidOut | None, phase: str) -> "StoredLayouts | None":
    """Return the layouts that the phase uses, or None if it uses none."""
    if not frozen or phase not in REPLICATES.values():
        return None
    from benchseal.layouts.storage import StoredLayouts

    return StoredLayouts(project, frozen, phase)


def require_unchanged(project: Project, frozen: LaidOut | None, phase: str) -> None:
    """Refuse a replicate if a layout that it needs is here, and is not the frozen one."""
    if (stored := _stored(project, frozen, phase)) and (change := stored.describe_change(f"before {phase}")):
        raise RefusedError(change)


class LayoutInstaller:
    """Puts a layout in the place of each file that has them, and the originals back at the end."""

    def __init__(self, context: PhaseContext) -> None:
        """Make again any of the phase's layouts that this machine lacks."""
        self._phase, self._stack = context.phase, contextlib.ExitStack()
        self._swaps: dict[str, FileSwap] = {}  # by the file's name
        self._stored = _stored(context.project, context.findings.layouts, context.phase)
        if self._stored and (sets := self._stored.missing_sets()):
            from benchseal.layouts.create import make_again

            make_again(context, self._stored, sets)

    def install(self, layout: int | None) -> None:
        """Give every file that layout, since a command may use another's library. None is as built."""
        if layout is None and not self._swaps:
            return
        if not (stored := self._stored):
            raise OperationError("The plan asks for layouts, and the pilot recorded none. Start a new run.")
        if not self._swaps:
            self._set_originals_aside(stored)
        self._require_intact(stored)
        for name, swap in self._swaps.items():
            swap.put(stored.paths[name], None if layout is None else stored.file(name, layout))

    def close(self) -> None:
        """Put the originals back. Raises OperationError if the layouts did not stay what they were."""
        try:
            with self._stack:
                if self._stored and self._swaps:
                    self._require_intact(self._stored)
                    if message := self._stored.describe_change(f"during {self._phase}"):
                        raise OperationError(message)
        finally:
            self._swaps = {}

    def _set_originals_aside(self, stored: "StoredLayouts") -> None:
        from benchseal.layouts.file_swap import FileSwap

        for entry in {site.entry for site in stored.sites.values()}:
            names = [name for name, site in stored.sites.items() if site.entry == entry]
            swap = self._stack.enter_context(FileSwap(entry, [stored.paths[name] for name in names]))
            self._swaps |= dict.fromkeys(names, swap)

    def _require_intact(self, stored: "StoredLayouts") -> None:
        for name, swap in self._swaps.items():
            if not swap.is_intact(stored.paths[name]):
                raise OperationError(Message("program-replaced", name=name, phase=self._phase))
