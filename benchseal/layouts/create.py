"""Making a run's layouts: in the pilot as many as fit, and later those that this machine lacks."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.core.plan import FEWEST_LAYOUTS, LAYOUTS_PER_SET
from benchseal.errors import OperationError
from benchseal.files import sha256_file, sha256_files, strict_json
from benchseal.folders import remove_tree
from benchseal.freeze.trace import Trace
from benchseal.layouts.elf import Elf
from benchseal.layouts.errors import LayoutTimeoutError, NoLayoutsError
from benchseal.layouts.makers import LayoutMaker, LayoutSession, Rebuilder, Relinker, RelinkerFinder
from benchseal.layouts.storage import StoredLayouts, layout_file, layouts_folder, make_folder
from benchseal.layouts.targets import LayoutTargets
from benchseal.messages import Message
from benchseal.revisions import build_cache, checkout_cache
from benchseal.revisions.build_site import BuildSite
from benchseal.schemas.manifest import LaidOut
from benchseal.text import count, duration, size, some

_SHARE = 0.6  # of the time that the pilot has left
_UNASKED_SECONDS = 60.0  # after so long, layouts that are merely on by default stop at the fewest
_LEAST_ROOM = 1 << 30
_OTHER_CHAINS = Message("no-layouts.other-chains")


def make_layouts(context: PhaseContext, trace: Trace) -> LaidOut | None:
    """Make layouts of the machine code that the trace shows the commands to run.

    Returns None if there can be none, with a warning unless there was nothing to expect.
    """
    if all(each.exact for each in context.campaign.scales().values()):
        return None
    with context.traced_by(None) as untraced:  # a linker is no input of the trials
        return _make(untraced, LayoutTargets(context.project, trace))


def _new_session(context: PhaseContext, seed: str, seconds: float) -> LayoutSession:
    return LayoutSession(context.project, context.runner, context.scratch, context.run.folder, seed, seconds)


def _make(context: PhaseContext, targets: LayoutTargets) -> LaidOut | None:
    is_asked = context.campaign.measure.layouts is not None
    if not (is_asked or targets.seem_native() or any(site.takes_layout for site in targets.sites.values())):
        return None
    source = context.campaign.measure.layout_seed or f"{context.run.id}/{context.entry.attempt}"
    seed = hashlib.sha256(source.encode()).hexdigest()[:16]
    seconds = _SHARE * min(context.clock.remaining(), context.budget_left - context.clock.elapsed())
    session = _new_session(context, seed, seconds)
    enough_seconds = math.inf if is_asked else _UNASKED_SECONDS
    try:
        targets.require_observed()
        targets.require_steady()
        with contextlib.ExitStack() as stack:
            makers = _find_makers(session, targets, stack, is_asked=is_asked)
            made = (
                _make_until_enough(session, makers, context.campaign.layout_count, enough_seconds)
                if makers
                else 0
            )
        return _record(context, session, makers, made) if makers else None
    except LayoutTimeoutError:
        error = NoLayoutsError(
            f"the least number, {FEWEST_LAYOUTS}, would take more than the {duration(seconds)} left",
            Message("no-layouts.too-slow"),
        )
    except NoLayoutsError as caught:
        error = caught
    finally:
        shutil.rmtree(session.scratch, ignore_errors=True)
        checkout_cache.trim()
    for site in targets.sites.values():
        remove_tree(layouts_folder(site, seed))
    context.notes.warn(Message("no-layouts", cause=str(error), advice=error.advice or _OTHER_CHAINS))
    return None


def _find_makers(
    session: LayoutSession, targets: LayoutTargets, stack: contextlib.ExitStack, *, is_asked: bool
) -> list[LayoutMaker]:
    """Return makers for all machine code in which the variants differ, and for some of each variant's."""
    groups: dict[str | None, list[str]] = {}
    for variant, site in targets.sites.items():
        groups.setdefault(site.variant, []).append(variant)
    relinkers: dict[str, Relinker] = {}
    rebuilders: dict[Rebuilder, set[str]] = {}
    for variants in groups.values():
        site = targets.sites[variants[0]]
        if site.takes_layout:
            paths = {path for variant in variants for path in targets.code_built_for(variant)}
            used = {path for variant in variants for path in targets.used[variant]}
            rebuilders[Rebuilder(session, site, sorted(paths))] = used & (site.log.written() or set())
            continue
        own = RelinkerFinder(
            session, site, sorted({path for variant in variants for path in targets.native[variant]})
        )
        if lacking := _files_without_relinker(targets, variants, own.found):
            own.rebuild_to_record_links(lacking)
        if lacking := _files_without_relinker(targets, variants, own.found):
            if is_asked or not all(
                targets.is_common(path) for each in targets.native.values() for path in each
            ):
                raise own.why_not(lacking[0])
            return []
        relinkers = own.found | relinkers
    makers: list[LayoutMaker] = [*relinkers.values(), *rebuilders]
    covered = {path for maker in makers for path in maker.paths}
    for variant, site in targets.sites.items():
        code = targets.code_built_for(variant) if site.takes_layout else targets.native[variant]
        others = [
            path for path in targets.native[variant] if path not in covered and not targets.is_common(path)
        ]
        if others or covered.isdisjoint(code):
            what = session.places.name(others[0]) if others else "no program or library"
            raise NoLayoutsError(
                f"{variant} uses {what}"
                + (", which the build does not make" if others else " that the build makes"),
                "Have `build` make the machine code of every variant.",
            )
    session.loosened = any(each.replay.pins_by_chance() for each in relinkers.values())
    for rebuilder, also_made in rebuilders.items():
        stack.enter_context(rebuilder.opened(also_made))
    return makers


def _files_without_relinker(
    targets: LayoutTargets, variants: Iterable[str], found: Collection[str]
) -> list[str]:
    """Return the files that need layouts and lack them: those that set a variant apart, or else all."""
    lacking = set()
    for own in (targets.native[variant] for variant in variants):
        unlinked = [path for path in own if path not in found]
        apart = [path for path in unlinked if not targets.is_common(path)]
        lacking.update(apart or (unlinked if unlinked == own else []))
    return sorted(lacking)


def _make_set(session: LayoutSession, makers: Sequence[LayoutMaker], number: int) -> Iterator[object]:
    """Make one set, with a step for each layout of every file."""
    return zip(*(_reuse_or_make(session, maker, number) for maker in makers), strict=True)


def _reuse_or_make(session: LayoutSession, maker: LayoutMaker, number: int) -> Iterator[None]:
    """Make a maker's part of a set, unless an earlier run made it from the same seed and the same build."""
    build = maker.site.checkout and build_cache.identity(maker.site.checkout)
    files = [file for path in maker.paths for file in session.files(maker.site, path, number)]
    if not (build and files):
        yield from maker.make_set(number)
        return
    note = files[0].with_suffix(".json")

    def describe() -> str:
        return strict_json([build, session.loosened, [sha256_file(each) for each in files]])

    try:
        is_made = note.read_text("utf-8") == describe()
    except (OSError, ValueError):
        is_made = False
    if is_made:
        yield from [None] * LAYOUTS_PER_SET
    else:
        yield from maker.make_set(number)
        note.write_text(describe(), "utf-8")


def _room_for(session: LayoutSession, makers: Sequence[LayoutMaker]) -> int:
    """Return how many layouts the checkout cache can take, going by the first set."""
    files = (file for maker in makers for path in maker.paths for file in session.files(maker.site, path, 0))
    each = max(1, sum(map(os.path.getsize, files)) // LAYOUTS_PER_SET)
    room = min(
        max(checkout_cache.size_limit(), _LEAST_ROOM),
        shutil.disk_usage(checkout_cache.cache_folder()).free / 2,
    )
    if room < each * FEWEST_LAYOUTS:
        raise NoLayoutsError(
            f"{FEWEST_LAYOUTS} take {size(each * FEWEST_LAYOUTS)}, and there is room for {size(int(room))}",
            "Free some space, or raise BENCHSEAL_CHECKOUTS_GIB.",
        )
    return int(room // each)


def _make_until_enough(
    session: LayoutSession, makers: Sequence[LayoutMaker], wanted: int, enough_seconds: float
) -> int:
    """Make sets until there are enough, or no more fit. Returns how many layouts count."""
    observer, began, made, most = session.runner.observer, time.monotonic(), 0, wanted
    names = [session.places.name(path) for maker in makers for path in maker.paths]
    observer.note(f"Making {count(wanted, 'layout')} of {some(names)}")
    for maker in makers:
        make_folder(maker.site, session.seed)
    with contextlib.suppress(LayoutTimeoutError):
        while made + LAYOUTS_PER_SET <= most - most % (2 * LAYOUTS_PER_SET):
            for done, _ in enumerate(_make_set(session, makers, made // LAYOUTS_PER_SET), made + 1):
                each = (time.monotonic() - began) / done
                observer.progress(done, most, each * (most - done))
                # The first few may be slow, so they must overshoot by more.
                if began + each * FEWEST_LAYOUTS * done / (done + 1) > session.deadline:
                    raise LayoutTimeoutError
            if (made := made + LAYOUTS_PER_SET) == LAYOUTS_PER_SET:
                _require_variety(session, makers)
                most = min(wanted, _room_for(session, makers))
            if (
                made >= FEWEST_LAYOUTS
                and not made % (2 * LAYOUTS_PER_SET)
                and time.monotonic() - began > enough_seconds
            ):
                break
    if (made := made - made % (2 * LAYOUTS_PER_SET)) < FEWEST_LAYOUTS:
        raise LayoutTimeoutError
    if made < wanted:
        observer.note(f"There was time and room for {made} of them")
    return made


def _require_variety(session: LayoutSession, makers: Sequence[LayoutMaker]) -> None:
    """Raise NoLayoutsError unless the layouts of the first set differ.

    A build may take {layout} and lay nothing out. Machine code must move, and not just get a new stamp.
    """

    def essence(file: os.PathLike[str]) -> object:
        try:
            return Elf.read(file).fingerprint()
        except ValueError:
            with open(file, "rb") as stream:
                return hashlib.file_digest(stream, "sha256").digest()

    for maker in makers:
        sets = {path: session.files(maker.site, path, 0) for path in maker.paths}
        if all(len(set(map(essence, files))) == 1 for files in sets.values()):
            raise NoLayoutsError(
                f"{session.places.name(maker.paths[0])} is the same whatever {{layout}} is",
                "Have it decide where the code goes, and make sure that the build does not skip that step.",
            )


def _record(
    context: PhaseContext, session: LayoutSession, makers: Sequence[LayoutMaker], made: int
) -> LaidOut:
    """Hash the first `made` layouts of each file, and return the record that is frozen."""
    files, built_by = {}, {}
    for maker in makers:
        for path in maker.paths:
            if context.project.masker.text(name := session.places.name(path)) != name:
                raise NoLayoutsError("a program's name holds a secret, and cannot be frozen", "Rename it.")
            files[name] = sha256_files(
                [layout_file(maker.site, session.seed, name, each) for each in range(made)]
            )
            built_by[name] = maker.site.variant
    if session.loosened:
        context.notes.warn(Message("layouts-unaligned"))
    return LaidOut(seed=session.seed, loosened=session.loosened, files=files, built_by=built_by)


def make_again(context: PhaseContext, stored: StoredLayouts, sets: Collection[int]) -> None:
    """Make these sets of layouts again. Raises OperationError unless they have the frozen hashes."""
    try:
        _make_sets(context, stored.frozen, stored.paths, sets)
    finally:
        differing = stored.differing()
        for _, _, file in differing:
            file.unlink()
    if differing:
        name, number, _ = differing[0]
        raise OperationError(
            f"This machine lacked layout {number} of {name}, and making it again gave other bytes than "
            "the frozen ones. Its linker or its libraries differ, or the build is not repeatable. Go on "
            "where the pilot ran, or start a new run."
        )


def _make_sets(
    context: PhaseContext, frozen: LaidOut, paths: Mapping[str, str], sets: Collection[int]
) -> None:
    """Make these sets of the frozen layouts. `paths` has each file's path by its name."""
    session = _new_session(context, frozen.seed, context.clock.remaining())
    session.loosened = frozen.loosened
    context.observer.note(
        f"Making {count(len(sets) * LAYOUTS_PER_SET, 'layout')} again, which this machine lacks"
    )
    try:
        with contextlib.ExitStack() as stack:
            makers: list[LayoutMaker] = []
            for variant in dict.fromkeys(frozen.built_by.values()):
                site = BuildSite(context.project, variant)
                make_folder(site, frozen.seed)
                own = sorted(path for name, path in paths.items() if frozen.built_by[name] == variant)
                if site.takes_layout:
                    makers.append(rebuilder := Rebuilder(session, site, own))
                    stack.enter_context(rebuilder.opened())
                    continue
                relinkers = RelinkerFinder(session, site, own)
                relinkers.rebuild_to_record_links(set(own) - relinkers.found.keys())
                if lacking := sorted(set(own) - relinkers.found.keys()):
                    raise relinkers.why_not(lacking[0])
                makers += relinkers.found.values()
            for number in sets:
                list(_make_set(session, makers, number))
    except LayoutTimeoutError:
        raise context.clock.out_of_time("while it made the layouts again") from None
    except NoLayoutsError as error:
        raise OperationError(
            f"This machine lacks the run's layouts, and cannot make them: {error}. Go on where the pilot "
            "ran, or start a new run."
        ) from None
    finally:
        shutil.rmtree(session.scratch, ignore_errors=True)
