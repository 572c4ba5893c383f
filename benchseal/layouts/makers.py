"""The two ways to make a site's layouts: by linking again, and by building again with {layout}."""

import contextlib
import dataclasses
import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from benchseal.attempt.command_runner import CommandRunner
from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.files import tail
from benchseal.freeze.trace import Purpose
from benchseal.layouts.elf import Elf
from benchseal.layouts.errors import LayoutTimeoutError, NoLayoutsError
from benchseal.layouts.file_swap import FileSwap
from benchseal.layouts.relinking import LinkMatcher, LinkReplay
from benchseal.layouts.storage import layout_file
from benchseal.process import Command, Outcome
from benchseal.revisions import build_cache
from benchseal.revisions.build_site import AS_BUILT, BuildSite

_DRAWS = 1024  # the sets that {layout} is drawn from, so that it stays small enough to be a count of bytes


class LayoutSession:
    """What the makers of one run's layouts share: its seed, its deadline, and the means to link and build."""

    def __init__(
        self,
        project: Project,
        runner: CommandRunner,
        scratch: Path,
        run_folder: Path,
        seed: str,
        seconds: float,
    ) -> None:
        """Make a scratch folder inside `scratch`. The layouts are drawn from `seed`, within `seconds`."""
        self.runner, self.seed, self.places = runner, seed, project.places()
        self.own_folders = [scratch, run_folder]
        self.deadline, self.loosened = time.monotonic() + seconds, False
        self.scratch = scratch / "relinking"
        self.scratch.mkdir(exist_ok=True)

    def files(self, site: BuildSite, path: str, set_number: int) -> list[Path]:
        """Return where one set of a file's layouts is stored."""
        name = self.places.name(path)
        return [
            layout_file(site, self.seed, name, set_number * LAYOUTS_PER_SET + place)
            for place in range(LAYOUTS_PER_SET)
        ]

    def _left(self) -> float:
        self.runner.observer.pulse()
        if (left := self.deadline - time.monotonic()) <= 0:
            raise LayoutTimeoutError
        return left

    def _require_success(self, name: str, outcome: Outcome, log: Path) -> None:
        if outcome.ended == "timeout":
            raise LayoutTimeoutError
        if not outcome.ok:
            said = " ".join(tail(log, 300).split())
            raise NoLayoutsError(f"{name} {outcome.describe()}" + (f" ({said})" if said else ""))

    def link(self, command: Command) -> str:
        """Run a linker, and return its output. Raises NoLayoutsError or LayoutTimeoutError."""
        (log := self.scratch / "log").unlink(missing_ok=True)
        command = dataclasses.replace(command, stdout=log, stderr=log)
        outcome = self.runner.execute(command, self._left(), Purpose("build", "relinking"))
        self._require_success(os.path.basename(command.argv[0]), outcome, log)
        return os.fsdecode(log.read_bytes()) if log.exists() else ""

    def build(
        self, site: BuildSite, layout: int, *, hurried: bool = True, runner: CommandRunner | None = None
    ) -> None:
        """Run the site's build again, for that layout. Only if `hurried` does the deadline hold."""
        runner = runner or self.runner
        for purpose, command in site.commands(layout):
            again = purpose._replace(name=f"{purpose.name}.layouts")
            outcome = runner.run(again, command, self._left() if hurried else None, required=False)
            how = f"with {{layout}} as {layout}" if site.takes_layout else "run again to see its link"
            self._require_success(f"{purpose.name}, {how},", outcome, runner.logs(again.name)[1])


@contextlib.contextmanager
def _hiding(site: BuildSite, paths: Iterable[str]) -> Iterator[None]:
    """Take the files away during the block, so that the site's build makes them again."""
    with (
        build_cache.rebuilding(site.checkout) if site.checkout else contextlib.nullcontext(),
        FileSwap(site.entry, sorted(paths), hidden=True),
    ):
        yield


def _with_hard_links(path: str) -> list[str]:
    """Return a file with its hard links nearby. Cargo links into deps/, and gives that file a second name."""
    folder = Path(path).parent
    others = (*folder.glob("deps/*"), *folder.glob("*")) if os.stat(path).st_nlink > 1 else ()
    return [
        path,
        *(str(each) for each in others if each.is_file() and not each.is_symlink() and each.samefile(path)),
    ]


class LayoutMaker(Protocol):
    """Makes the layouts of some files of one build."""

    site: BuildSite
    paths: Sequence[str]

    def make_set(self, number: int) -> Iterator[None]:
        """Make one set of layouts, and yield after each."""


class Relinker:
    """Makes one file's layouts by repeating its link."""

    def __init__(self, session: LayoutSession, site: BuildSite, path: str, replay: LinkReplay) -> None:
        self._session, self.site, self.replay = session, site, replay
        self.paths: Sequence[str] = [path]

    def make_set(self, number: int) -> Iterator[None]:
        """Make one set of layouts.

        Files of one name get the same draws, so that like code is laid out alike in a block.
        """
        session, (path,) = self._session, self.paths
        seed = f"{session.seed}/{os.path.basename(path)!a}/{number}"
        return self.replay.make_set(seed, session.files(self.site, path, number), loosened=session.loosened)


class RelinkerFinder:
    """Finds a relinker for each of a site's files that a recorded link is shown to have made."""

    def __init__(self, session: LayoutSession, site: BuildSite, paths: Sequence[str]) -> None:
        self._session, self._site, self._paths = session, site, paths
        self.found: dict[str, Relinker] = {}
        self._causes: dict[str, NoLayoutsError] = {}
        self._replays_fail = False
        self._match()

    def _match(self) -> None:
        session = self._session
        matcher = LinkMatcher(self._site.log.links(), session.scratch, session.link)
        for path in (path for path in self._paths if path not in self.found):
            name = session.places.name(path)
            try:
                if replay := matcher.find(path, target := Elf.read(path)):
                    replay.prepare(target, session.places.is_system)
                    self.found[path] = Relinker(session, self._site, path, replay)
                elif matcher.failures:
                    raise NoLayoutsError(f"{name} cannot be linked again: {matcher.failures[0]}")
            except ValueError as error:
                self._causes[path] = NoLayoutsError(f"{name} cannot be linked again, since {error}")
            except NoLayoutsError as error:
                self._causes[path] = error
        self._replays_fail = bool(matcher.failures)

    def rebuild_to_record_links(self, paths: Iterable[str]) -> None:
        """Build again without these files, to see their links. A build that was up to date linked nothing."""
        session, site = self._session, self._site
        began = time.time() - session.runner.clock.elapsed()
        old = [path for path in paths if inside(path, site.top) and os.stat(path).st_mtime < began]
        seen_whole = site.checkout and site.log.written() is not None and not self._replays_fail
        if old and not seen_whole:
            with (
                _hiding(site, {twin for path in old for twin in _with_hard_links(path)}),
                site.recording_links(session.runner, session.own_folders) as traced,
            ):
                session.build(site, AS_BUILT, runner=traced)
            self._match()

    def why_not(self, path: str) -> NoLayoutsError:
        """Return the error that says why a file has no relinker."""
        return self._causes.get(path) or NoLayoutsError(
            f"no link that the build was seen to run made {self._session.places.name(path)}",
            "If it was up to date, clean it and run again. For another tool chain, or a build in a "
            "container, use {layout} in the build.",
        )


class Rebuilder:
    """Makes layouts by running the site's own build with different values of {layout}."""

    def __init__(self, session: LayoutSession, site: BuildSite, paths: Sequence[str]) -> None:
        self._session, self.site, self.paths = session, site, paths
        self._draws = random.Random(session.seed).sample(range(1, _DRAWS), _DRAWS - 1)

    @contextlib.contextmanager
    def opened(self, others: Iterable[str] = ()) -> Iterator[None]:
        """Set the built files aside while layouts are made.

        Its files and `others` end up untouched, and whatever else the build makes as it first was.
        """
        failure = None
        with _hiding(self.site, {twin for path in (*self.paths, *others) for twin in _with_hard_links(path)}):
            try:
                yield
            except (NoLayoutsError, LayoutTimeoutError) as error:
                failure = error
            self._session.build(self.site, AS_BUILT, hurried=False)
        if failure:
            raise failure

    def make_set(self, number: int) -> Iterator[None]:
        session = self._session
        for place in range(LAYOUTS_PER_SET):
            session.build(self.site, self._draws[number] * LAYOUTS_PER_SET + place)
            for path in self.paths:
                if not os.path.isfile(path):
                    raise NoLayoutsError(
                        f"the build did not make {session.places.name(path)} again once it was gone",
                        "Have it make every program that the commands use.",
                    )
                stored = session.files(self.site, path, number)[place]
                stored.write_bytes(Path(path).read_bytes())
                os.unlink(path)
            yield
