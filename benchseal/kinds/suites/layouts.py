"""Linking a benchmark's programs in other layouts, each set only when a slice first needs it."""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.errors import OperationError
from benchseal.layouts.errors import LayoutTimeoutError, NoLayoutsError
from benchseal.layouts.file_swap import FileSwap
from benchseal.layouts.makers import LayoutSession, RelinkerFinder
from benchseal.layouts.relinking import LinkReplay
from benchseal.revisions.build_site import BuildSite
from benchseal.schemas.documents import CommandRecord
from benchseal.text import duration

Files = Mapping[str, Sequence[str]]  # by variant, from the suite's folder
_LINKS = 24  # of each file in a replicate, before a difference can be confirmed
_MOST_SECONDS = 120.0  # for those
_MOST_BYTES = 1 << 30  # of layouts that are kept for other benchmarks


class LazyLayouts:
    """Makes layouts from the run's seed, and puts them in the built files' places until it is closed."""

    def __init__(self, context: PhaseContext, folders: Mapping[str, Path]) -> None:
        """Take the suite's folder in each variant's checkout."""
        self._context, self._folders = context, folders
        self._scratch = Path(tempfile.mkdtemp(dir=context.scratch))
        # A linker is no input of the trials.
        runner = dataclasses.replace(context.runner, tracer=None)
        self._session = LayoutSession(
            context.project,
            runner,
            self._scratch,
            context.run.folder,
            context.run.id,
            context.clock.remaining(),
        )
        self._replays: dict[str, LinkReplay | NoLayoutsError] = {}
        self._seconds: dict[str, float] = {}  # that each file's link took
        self._sets: dict[tuple[str, int], list[Path]] = {}
        self._linking = 0.0  # seconds in all
        self._stack = contextlib.ExitStack()
        self._swaps: dict[str, FileSwap] = {}
        self._swapped: dict[str, list[str]] = {}  # the paths that are set aside, by variant

    def _paths(self, files: Files) -> dict[str, list[str]]:
        return {
            name: [str((self._folders[name] / each).resolve()) for each in own] for name, own in files.items()
        }

    def _replay(self, variant: str, path: str) -> LinkReplay:
        """Return the link that made a built file, which must be in its place. Raises NoLayoutsError."""
        if path not in self._replays:
            began = time.monotonic()
            finder = RelinkerFinder(self._session, BuildSite(self._context.project, variant), [path])
            self._replays[path] = finder.found[path].replay if finder.found else finder.why_not(path)
            self._seconds[path] = time.monotonic() - began
            self._linking += self._seconds[path]
        if isinstance(found := self._replays[path], NoLayoutsError):
            raise found
        return found

    def obstacle(self, files: Files) -> str | None:
        """Say why these files cannot be given layouts in good time, or return None if they can."""
        paths = self._paths(files)
        every = [(variant, path) for variant, own in paths.items() for path in own]
        room = self._context.campaign.limit("measurement") / 2
        if self._context.campaign.measure.layouts is None:
            room = min(room, _MOST_SECONDS)
        try:
            replays = [self._replay(*each) for each in every]
            if _LINKS * sum(self._seconds[path] for _, path in every) > room:
                return f"linking would take over {duration(room)}"
            for replay, (variant, path) in zip(replays, every, strict=True):
                # Only a whole set shows whether padding can move the code. Go's linker always can.
                if not replay.link.is_go:
                    self._set(paths, variant, path, 0)
        except NoLayoutsError as error:
            return str(error)
        except LayoutTimeoutError:
            raise self._context.clock.out_of_time("while it tried a layout") from None
        return None

    def _set(self, paths: Files, variant: str, path: str, number: int) -> list[Path]:
        """Return one set of a file's layouts, linking it if need be. `paths` are used together."""
        if (path, number) not in self._sets:
            loosened = any(
                self._replay(name, each).pins_by_chance() for name in paths for each in paths[name]
            )
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            made = [folder / str(place) for place in range(LAYOUTS_PER_SET)]
            seed = f"{self._session.seed}/{Path(path).name!a}/{number}"
            began = time.monotonic()
            list(self._replay(variant, path).make_set(seed, made, loosened=loosened))
            self._linking += time.monotonic() - began
            self._sets[path, number] = made
        return self._sets[path, number]

    def install(self, files: Files, layout: int | None) -> None:
        """Put a layout in the place of these files. None is as they were built."""
        if layout is None:
            for variant, own in self._swapped.items():
                for path in own:
                    self._swaps[variant].put(path, None)
            return
        if (paths := self._paths(files)) != self._swapped:
            self._put_back()
        self._free_space(layout // LAYOUTS_PER_SET)
        try:
            sets = {
                path: self._set(paths, variant, path, layout // LAYOUTS_PER_SET)
                for variant, own in paths.items()
                for path in own
            }
        except LayoutTimeoutError:
            raise self._context.clock.out_of_time("while it linked a layout") from None
        except NoLayoutsError as error:
            raise OperationError(f"A layout cannot be made: {error}. Run again with --layouts 0.") from None
        for variant, own in paths.items():
            if variant not in self._swaps:
                entry = self._context.project.checkouts[variant].folder
                self._swaps[variant] = self._stack.enter_context(FileSwap(entry, own))
            for path in own:
                self._swaps[variant].put(path, sets[path][layout % LAYOUTS_PER_SET])
        self._swapped = paths

    def _free_space(self, wanted: int) -> None:
        """Remove the sets but those of one number, once they fill too much of the disk."""
        if sum(made[0].stat().st_size for made in self._sets.values()) * LAYOUTS_PER_SET > _MOST_BYTES:
            for key in [key for key in self._sets if key[1] != wanted]:
                for file in self._sets.pop(key):
                    file.unlink()

    def _put_back(self) -> None:
        self._stack.close()
        self._swaps, self._swapped = {}, {}

    def close(self) -> None:
        """Put the built files back, and add the links to the phase's commands as one."""
        self._put_back()
        if linkers := [each.link.program for each in self._replays.values() if isinstance(each, LinkReplay)]:
            record = CommandRecord(
                name="relinking", command=linkers[:1], returncode=0, seconds=round(self._linking, 6)
            )
            self._context.runner.commands.append(record)
