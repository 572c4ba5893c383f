"""Where a run's builds happen: in a variant's checkout, or in the campaign's own folder."""

import contextlib
import hashlib
import os
from collections.abc import Hashable, Iterator
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.config.placeholders import names_in
from benchseal.config.project import Project
from benchseal.folders import remove_tree
from benchseal.freeze.tracer import Purpose, Tracer
from benchseal.layouts import file_swap
from benchseal.layouts.link_log import LinkLog, LinkSupervisor
from benchseal.process import Command
from benchseal.process.file_trace import TracingSupervisor, UntraceableError
from benchseal.revisions import checkout_cache

AS_BUILT = 0  # the value of {layout} in the build proper


class _LinkWitness(Tracer):
    log: LinkLog

    def new_supervisor(self, purpose: Purpose, identity: Hashable) -> TracingSupervisor | None:
        try:
            return LinkSupervisor(self.log.folder)
        except UntraceableError as error:
            self.give_up(purpose, identity, str(error))
            return None


@contextlib.contextmanager
def witnessed_by(context: PhaseContext, tracer: Tracer | None) -> Iterator[None]:
    """In place of the pilot's own witness, for which a compiler is no input."""
    before, context.runner.tracer = context.runner.tracer, tracer
    context.runner.stop_processes()
    try:
        yield
    finally:
        context.runner.stop_processes()
        context.runner.tracer = before


class BuildSite:
    def __init__(self, project: Project, variant: str | None) -> None:
        """Variants without a revision share one site."""
        self._project, self.checkout = project, project.checkouts.get(variant or "")
        self.variant = variant if self.checkout else None
        self.top = os.path.realpath(self.checkout.top if self.checkout else project.root)
        key = hashlib.sha256(os.fsencode(self.top)).hexdigest()[: checkout_cache.KEY_LENGTH]
        self.entry = self.checkout.folder if self.checkout else checkout_cache.shelf() / key
        self.log = LinkLog(self.entry)

    @property
    def takes_layout(self) -> bool:
        """Whether its build makes the layouts by itself, from {layout}."""
        uses = self._project.builds(self.variant)
        return self._project.campaign.offers_layout and any(
            "layout" in names_in(use.template) for use in uses
        )

    def commands(self, layout: int = AS_BUILT) -> Iterator[tuple[Purpose, Command]]:
        project = self._project
        scope = project.scope.plus({"layout": layout}) if self.takes_layout else project.scope
        for use in project.builds(self.variant):
            name = f"{use.variant}.build" if use.variant else "build"
            if use.key == "build" and use.variant and project.campaign.variants[use.variant].build:
                name = f"{use.variant}.shared-build"
            yield Purpose("build", name, use.variant), project.command_of(use, scope)

    def build(self, context: PhaseContext, *, watched: bool) -> Tracer:
        """If `watched`, its links are written down, and the witness has what it read and wrote."""
        if watched:
            self.log.clear()
        with (
            self.watching(context) if watched else contextlib.nullcontext(Tracer(self._project, [])) as tracer
        ):
            for purpose, command in self.commands():
                context.runner.require(purpose, command)
        return tracer

    @contextlib.contextmanager
    def watching(self, context: PhaseContext) -> Iterator[Tracer]:
        tracer = _LinkWitness(self._project, [self.entry, context.scratch, context.run.folder])
        tracer.log = self.log
        with witnessed_by(context, tracer):
            yield tracer
        written = {path for each in tracer.traces.values() for path in each.written | each.updatable}
        self.log.close(set(map(os.path.realpath, filter(os.path.isfile, written))))

    def layouts(self, seed: str) -> Path:
        return self.entry / "layouts" / seed

    def layout_file(self, seed: str, name: str, layout: int) -> Path:
        return self.layouts(seed) / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}-{layout}"

    def make_room(self, seed: str) -> None:
        """A build keeps the layouts of one run. Another run that goes on makes its own again."""
        for folder in self.layouts(seed).parent.glob("*"):
            if folder.name != seed:
                remove_tree(folder)
        self.layouts(seed).mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def holding(project: Project, user: str) -> Iterator[None]:
    """Keep the folder's entry on the shelf for a phase, as the caller keeps the checkouts'.

    Whatever a killed run left swapped is put back first.
    """
    own = BuildSite(project, None)
    needs_entry = bool(project.builds(None) and project.campaign.layout_count) or own.entry.exists()
    with checkout_cache.held(own.entry, user) if needs_entry else contextlib.nullcontext():
        for entry in (own.entry, *(each.folder for each in project.checkouts.values())):
            file_swap.recover(entry)
        yield
