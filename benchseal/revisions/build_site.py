"""The place where a build runs: a variant's checkout, or the campaign's own folder."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.attempt.command_runner import CommandRunner
from benchseal.config.placeholders import names_in
from benchseal.config.project import Project
from benchseal.freeze.trace import Purpose, Trace
from benchseal.freeze.tracer import Tracer
from benchseal.process import Command
from benchseal.revisions import checkout_cache
from benchseal.revisions.link_log import LinkLog, LinkSupervisor

AS_BUILT = 0  # the value of {layout} in the build proper


class BuildSite:
    """A folder that is built, with its entry in the checkout cache. Variants without a revision share one."""

    def __init__(self, project: Project, variant: str | None) -> None:
        self._project, self.checkout = project, project.checkouts.get(variant or "")
        self.variant = variant if self.checkout else None
        self.top = os.path.realpath(self.checkout.top if self.checkout else project.root)
        key = hashlib.sha256(os.fsencode(self.top)).hexdigest()[: checkout_cache.KEY_LENGTH]
        self.entry = self.checkout.folder if self.checkout else checkout_cache.cache_folder() / key
        self.log = LinkLog(self.entry)

    @property
    def takes_layout(self) -> bool:
        """Whether its build makes the layouts by itself, from {layout}."""
        uses = self._project.builds(self.variant)
        return self._project.campaign.offers_layout and any(
            "layout" in names_in(use.template) for use in uses
        )

    def commands(self, layout: int = AS_BUILT) -> Iterator[tuple[Purpose, Command]]:
        """Yield its build commands in order, with {layout} filled in."""
        project = self._project
        scope = project.scope.plus({"layout": layout}) if self.takes_layout else project.scope
        for use in project.builds(self.variant):
            name = f"{use.variant}.build" if use.variant else "build"
            if use.key == "build" and use.variant and project.campaign.variants[use.variant].build:
                name = f"{use.variant}.shared-build"
            yield Purpose("build", name, use.variant), project.command_of(use, scope)

    def build(self, runner: CommandRunner) -> None:
        """Run its build commands. Raises OperationError if one fails."""
        for purpose, command in self.commands():
            runner.require(purpose, command)

    def build_traced(self, runner: CommandRunner, own_folders: Sequence[Path]) -> Trace:
        """Build, record the links afresh, and return what the build read and wrote."""
        self.log.clear()
        with self.recording_links(runner, own_folders) as traced:
            self.build(traced)
        assert traced.tracer
        return traced.tracer.trace()

    @contextlib.contextmanager
    def recording_links(self, runner: CommandRunner, own_folders: Sequence[Path]) -> Iterator[CommandRunner]:
        """Yield a runner whose commands' links are added to the log. `own_folders` are benchseal's.

        It has a tracer of its own, since a compiler is no input of the pilot's.
        """
        tracer = Tracer(self._project, [self.entry, *own_folders], lambda: LinkSupervisor(self.log.folder))
        with runner.traced_by(tracer) as traced:
            yield traced
        seen = tracer.trace().merged()
        self.log.close(set(map(os.path.realpath, filter(os.path.isfile, seen.written | seen.updatable))))
