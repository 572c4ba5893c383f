"""Making a recorded link again: as it was, to prove that it made a file, and then in other layouts."""

import os
import random
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.folders import copy_file
from benchseal.layouts import elf, padding
from benchseal.layouts.elf import Elf
from benchseal.layouts.errors import NoLayoutsError
from benchseal.layouts.padding import PaddedObject
from benchseal.process import Command
from benchseal.process.executables import head
from benchseal.revisions.link_log import Link

Execute = Callable[[Command], str]  # returns the output, or raises NoLayoutsError

_SIDE_OUTPUTS = re.compile(r"--?(o|output|Map|dependency-file|out-implib|why-extract|reproduce)(=.*)?")
_ORDERS = re.compile(r"--?(symbol|section|call-graph)-ordering-file(=.*)?")
_SEARCH_PATH = re.compile(r"--?rpath(=.*)?")
_WITHOUT_SYMBOLS = ("-s", "--strip-all", "-x", "--discard-all", "--gdb-index", "--emit-relocs", "-q")
_NAMES_NO_INPUT = ("-R", "--just-symbols", "-T", "-soname", "-h")
_RESOLUTION = "-plugin-opt=-fresolution="
_LONGEST_LINE = 100_000


def _without(words: Sequence[str], option: re.Pattern[str]) -> tuple[list[str], list[str]]:
    """Take an option out of a command line, and return the other words and that option's values."""
    rest, values, given = [], [], iter(words)
    for word in given:
        if option.fullmatch(word):
            values.append(word.partition("=")[2] if "=" in word else next(given, ""))
        else:
            rest.append(word)
    return rest, values


class LinkReplay:
    """Repeats a recorded link, first as it was and then in other layouts. Raises NoLayoutsError."""

    def __init__(self, link: Link, scratch: Path, execute: Execute) -> None:
        self.link, self._execute = link, execute
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._cwd = link.cwd if os.path.isdir(link.cwd) else str(self._folder)
        self._output = self._folder / os.path.basename(link.output)  # its name may end up in it
        self._words = list(self._restored())
        self._trace = self._run(self._words, *([] if link.is_go else ["--trace"]))
        try:
            self.linked = Elf.read(self._output)
        except (OSError, ValueError) as error:
            raise NoLayoutsError(f"{self._output.name} cannot be read after its link: {error}") from None
        self.fingerprint = self.linked.fingerprint()

    def _restored(self) -> Iterator[str]:
        """Yield the link's words, with saved copies for its inputs and without its outputs."""
        for word in _without(self.link.words, _SIDE_OUTPUTS)[0]:
            option, equals, name = word.rpartition("=")
            if word.startswith(_RESOLUTION):
                yield f"{_RESOLUTION}{self._folder / 'resolution'}"
            elif (whole := self.link.input(word)) != word:
                yield whole
            else:
                yield option + equals + self.link.input(name)

    def _run(self, words: Sequence[str], *more: str) -> str:
        self._output.unlink(missing_ok=True)
        words = self._with(words, [*more, "-o", str(self._output)])
        if not self.link.is_go and sum(map(len, words)) > _LONGEST_LINE:
            quoted = (re.sub(r"""([\s'"\\])""", r"\\\1", word) for word in words[2:])
            (response := self._folder / "words").write_bytes(os.fsencode("\n".join(quoted)))
            words = [*words[:2], f"@{response}"]  # `-flavor gnu` must stay outside
        env = {**self.link.env, "TMPDIR": str(self._folder)}
        return self._execute(Command([self.link.program, *words], cwd=Path(self._cwd), env=env))

    def _with(self, words: Sequence[str], options: list[str]) -> list[str]:
        return [*words, *options]

    def prepare(self, target: Elf, is_system: Callable[[str], bool]) -> None:
        """Get ready to make layouts that can stand in for `target`."""
        words = [word for word in _without(self._words, _ORDERS)[0] if word not in _WITHOUT_SYMBOLS]
        if target.search_path() != self.linked.search_path():
            words, folders = _without(words, _SEARCH_PATH)
            words += [*(f"-rpath-link={folder}" for folder in folders), *target.search_path()]
        self._linker = os.path.basename(os.path.realpath(self.link.program))
        if "lld" in self._linker:
            words.append("--no-call-graph-profile-sort")
        if "mold" not in self._linker:  # which would drop the symbols too
            words.append("--strip-debug")
        self._copies: dict[str, PaddedObject] = {}
        self._is_system, self._lead = is_system, self._folder / "benchseal-lead.o"
        named = (name.strip().removeprefix("trace: ") for name in re.split(r"[()\n]", self._trace))
        used = {
            os.path.basename(name): name for name in named if os.path.isfile(os.path.join(self._cwd, name))
        }
        self._padded_words: list[str] = []
        for before, word in zip(["", *words], words, strict=False):
            library = used.get(word[3:] if word.startswith("-l:") else f"lib{word[2:]}.a")
            is_static = word.startswith("-l") and library and f"lib{word[2:]}.so" not in used
            copy = before not in _NAMES_NO_INPUT and self._private(library if is_static and library else word)
            if copy and str(self._lead) not in self._padded_words:
                self._padded_words.append(str(self._lead))
            self._padded_words.append(copy or word)
        self._padded_words += (f"--undefined={name}" for name in padding.LEAD_SYMBOLS)

    def _private(self, name: str) -> str | None:
        """Return a copy that can be padded, if the word names an object or an archive."""
        path = os.path.join(self._cwd, name)
        if (real := os.path.realpath(path)) in self._copies:
            return str(self._copies[real].path)
        if not (elf.is_linkable(path) or (path.endswith(".a") and os.path.isfile(path))):
            return None
        copy = Path(tempfile.mkdtemp(dir=self._folder), os.path.basename(path))
        if head(path).startswith(elf.THIN_ARCHIVE):
            self._execute(Command(["ar", "qcs", str(copy), *elf.thin_members(path)]))
        elif elf.is_linkable(path):
            copy_file(path, copy)
        else:  # a script that names archives, as glibc's libm.a is
            script = os.fsdecode(Path(path).read_bytes())
            script = re.sub(
                r"(?<=[\s(])/[^\s()]+\.a\b", lambda found: f'"{self._private(found[0]) or found[0]}"', script
            )
            copy.write_bytes(os.fsencode(script))
            return str(copy)
        try:
            if "gold" in self._linker:
                copy.write_bytes(padding.spaced_out(copy.read_bytes()))
                if head(str(copy)).startswith(elf.ARCHIVE):
                    self._execute(Command(["ar", "s", str(copy)]))
            self._copies[real] = PaddedObject(copy, is_own=not self._is_system(real))
        except ValueError as error:
            raise NoLayoutsError(f"{name} cannot be read: {error}") from None
        return str(copy)

    def pins_by_chance(self) -> bool:
        """Return whether alignment holds some function of the link at an arbitrary offset."""
        return any(each.pins_by_chance() for each in self._copies.values())

    def make_set(self, seed: str, paths: Sequence[Path], *, loosened: bool) -> Iterator[None]:
        """Link four layouts, and yield after each.

        Raises NoLayoutsError unless their symbols show them balanced.
        """
        objects = sum(each.objects for each in self._copies.values())
        for place, path in enumerate(paths):
            self._lead.write_bytes(padding.lead_object(self.linked, seed, place))
            for index, each in enumerate(self._copies.values()):
                each.arrange(f"{seed}/input-{index}", place, objects, loosened=loosened)
            self._run(self._padded_words)
            shutil.move(self._output, path)
            yield
        pinned = {name for each in self._copies.values() for name in each.pinned(loosened=loosened)}
        if stuck := padding.unbalanced_functions(list(map(Elf.read, paths)), pinned):
            raise NoLayoutsError(
                f"padding does not move {stuck[0]} in {self._output.name} through all "
                f"{LAYOUTS_PER_SET} offsets, as "
                "happens when a linker script or link-time optimization fixes its place"
            )


class GoLinkReplay(LinkReplay):
    """Repeats a link by Go's linker.

    Go's linker takes no objects. It can shuffle the functions, so each layout is a draw of its own.
    """

    def _restored(self) -> Iterator[str]:
        words = list(super()._restored())
        place = words.index("-importcfg") + 1
        try:
            listed = os.fsdecode(Path(self._cwd, words[place]).read_bytes())
        except OSError as error:
            raise NoLayoutsError(f"Go's list of packages is gone: {error}") from None
        listed = re.sub(
            r"(?m)^(packagefile [^=]+=)(.*)$", lambda found: found[1] + self.link.input(found[2]), listed
        )
        (own := self._folder / "importcfg.link").write_bytes(os.fsencode(listed))
        yield from (*words[:place], str(own), *words[place + 1 :])

    def _with(self, words: Sequence[str], options: list[str]) -> list[str]:
        return [*words[:-1], *options, words[-1]]

    def prepare(self, target: Elf, is_system: Callable[[str], bool]) -> None:
        pass

    def pins_by_chance(self) -> bool:
        return False

    def make_set(self, seed: str, paths: Sequence[Path], *, loosened: bool) -> Iterator[None]:
        draws = random.Random(seed)
        for path in paths:
            self._run(self._words, "-w", f"-randlayout={draws.randrange(1, 1 << 62)}")
            shutil.move(self._output, path)
            yield


class LinkMatcher:
    """Finds the link that made a file, which the build may since have moved, stripped or installed."""

    def __init__(self, links: Sequence[Link], scratch: Path, execute: Execute) -> None:
        self._links, self._scratch, self._execute = links, scratch, execute
        self._fingerprints: dict[Link, str | None] = {}  # of what each makes now
        self._left: dict[str, str | None] = {}  # of what lies at each output's path
        self.failures: list[str] = []

    def _left_at(self, path: str) -> str | None:
        """Return the fingerprint of the file that is now at a link's output."""
        if path not in self._left:
            try:
                self._left[path] = Elf.read(path).fingerprint()
            except (OSError, ValueError):
                self._left[path] = None
        return self._left[path]

    def _candidates(self, path: str, wanted: str) -> Iterator[Link]:
        """Yield the links whose output is still there and fits, then those where it is gone or replaced."""
        name = os.path.basename(path)
        links = sorted(self._links, key=lambda link: name not in os.path.basename(link.output))
        yield from (link for link in links if self._left_at(link.output) == wanted)
        newest = {link.output: link for link in reversed(self._links)}
        yield from (
            link for link in links if not self._left_at(link.output) or newest[link.output] is not link
        )

    def find(self, path: str, target: Elf) -> LinkReplay | None:
        """Return the replay of the link that gives the same code and data as `target`, if there is one."""
        wanted = target.fingerprint() if self._links else ""
        for link in self._candidates(path, wanted):
            if self._fingerprints.get(link, wanted) != wanted:
                continue
            self._fingerprints[link] = None
            try:
                replay = (GoLinkReplay if link.is_go else LinkReplay)(link, self._scratch, self._execute)
            except NoLayoutsError as error:
                self.failures.append(str(error))
                continue
            self._fingerprints[link] = replay.fingerprint
            if replay.fingerprint == wanted:
                self._require_whole(replay, os.path.basename(path), target)
                return replay
            if self._left_at(link.output) == wanted:
                self.failures.append("the same link now gives other bytes")
        return None

    def _require_whole(self, replay: LinkReplay, name: str, target: Elf) -> None:
        """Raise NoLayoutsError if repeating the one link would not lay out the whole file."""
        if target.has_more_than(replay.linked):
            raise NoLayoutsError(f"the build adds to {name} after linking it")
        kinds = {link.is_go for link in self._links if link.output == replay.link.output}
        if len(kinds) > 1 or (
            not replay.link.is_go and any(each.name == ".gopclntab" for each in target.sections)
        ):
            raise NoLayoutsError(f"{name} mixes Go and C, whose code no one linker can move")
