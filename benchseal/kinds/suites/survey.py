"""The pilot's survey of a suite: which benchmarks there are, which need measuring, and in what slices."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.config.fields import parse_shard
from benchseal.config.tables import ALLOCATION_METRICS
from benchseal.core.fairness import Finding
from benchseal.core.study import BENCHMARK, Unmeasured
from benchseal.errors import OperationError, suggest
from benchseal.kinds.suites.calibration import LONGEST_SLICE, Calibration
from benchseal.kinds.suites.definitions import Definition, is_edited
from benchseal.kinds.suites.drivers import load_driver
from benchseal.kinds.suites.drivers.base import Benchmark, Length, SkippedError, Slice
from benchseal.kinds.suites.gates import matches
from benchseal.kinds.suites.identity import CheckoutPair
from benchseal.kinds.suites.keys import MOST_BENCHMARKS, other_variant, suite_table
from benchseal.kinds.suites.layouts import LazyLayouts
from benchseal.kinds.suites.site import CheckoutSite
from benchseal.messages import Message
from benchseal.process.file_trace import FileTrace
from benchseal.schemas.suite_survey import BenchmarkCopy, SlicedBenchmark, SuiteSurvey
from benchseal.store.reader import RunReader
from benchseal.text import count, some

_LONGEST_ERROR = 600  # characters


def survey_suite(context: PhaseContext) -> SuiteSurvey:
    """Survey the suite in both built checkouts, with its processes traced."""
    with contextlib.ExitStack() as stack:
        variants = (context.campaign.baseline_name, other_variant(context.campaign))
        sites = {
            name: stack.enter_context(contextlib.closing(CheckoutSite(context, name))) for name in variants
        }
        layouts = LazyLayouts(context, {name: site.folder for name, site in sites.items()})
        stack.callback(layouts.close)
        return _Surveyor(context, sites, layouts).survey()


class _Surveyor:
    """Sorts the benchmarks of two sites, of which the first is the baseline's."""

    def __init__(self, context: PhaseContext, sites: dict[str, CheckoutSite], layouts: LazyLayouts) -> None:
        self._context, self._sites, self._layouts = context, sites, layouts
        self._suite = suite_table(context.campaign)
        self._driver = load_driver(self._suite.tool or "")
        self._baseline, self._variant = sites
        self._pair = CheckoutPair(context.project, self._baseline, self._variant)
        self._listed = {name: self._list(site) for name, site in sites.items()}
        self._definitions = [list(self._changed_definitions(site)) for site in sites.values()]
        self._without_layouts: dict[str, list[str]] = {}  # benchmarks, by the cause
        self._changed_scripts: set[Path] = set()
        # A reproduction measures what its original did.
        original = RunReader(context.run.folder).original.study if context.info.reproduces else None
        self._repeated = [str(case[BENCHMARK]) for case in original.cases] if original else None

    def _list(self, site: CheckoutSite) -> dict[str, Benchmark]:
        if not site.folder.is_dir():
            return {}
        listed = {each.name: each for each in self._driver.benchmarks(site)}
        self._chosen(listed)  # too many are refused before the other revision is listed
        return listed

    def _changed_definitions(self, site: CheckoutSite) -> Iterator[Definition]:
        """Yield the benchmarks' code in those of a revision's files that the other revision has otherwise."""
        top = Path(self._context.project.checkouts[site.variant].top).resolve()
        for file in (top / name for name in self._pair.changed):
            if file.is_relative_to(site.folder) and file.is_file():
                yield from self._driver.definitions(site.folder, PurePosixPath(file.relative_to(site.folder)))

    def _chosen(self, every: Iterable[str]) -> list[str]:
        """Return the names that `k` and `skip` select. Raises OperationError for too many."""
        wanted, skip = self._suite.k or "", self._suite.skip
        names = [name for name in every if re.search(wanted, name) and not (skip and re.search(skip, name))]
        if len(names) > MOST_BENCHMARKS:
            raise OperationError(
                f"The suite has {len(names):,} benchmarks, and a run takes at most {MOST_BENCHMARKS:,}. "
                "Choose some of them with a path or with -k."
            )
        return names

    def survey(self) -> SuiteSurvey:
        """Return the selected benchmarks, each as one to measure or with the reason not to."""
        context, names, survey = self._context, self._selected(), SuiteSurvey(measured=[], unmeasured=[])
        context.observer.note(f"Found {count(len(names), 'benchmark')} for {self._driver.title}")
        if shard := context.campaign.shard:
            survey.of_all_shards.extend(sorted(names))
            names = parse_shard(shard).share_of(survey.of_all_shards)
        began = context.clock.elapsed()
        for done, name in enumerate(names, 1):
            found = self._examine(name)
            if isinstance(found, SlicedBenchmark):
                survey.measured.append(found)
            elif found:
                survey.unmeasured.append(found)
            left = (context.clock.elapsed() - began) / done * (len(names) - done)
            context.observer.progress(done, len(names), left)
        if not (survey.measured or survey.unmeasured or shard):  # `combine` looks at all the shards
            raise OperationError("Every benchmark skipped itself. Run the suite by hand to see why.")
        if self._repeated is not None and self._repeated != [each.name for each in survey.measured]:
            differing = set(self._repeated) ^ {each.name for each in survey.measured}
            raise OperationError(
                f"The original run and this one differ in measuring {some(sorted(differing))}."
            )
        for cause, lacking in self._without_layouts.items():
            context.notes.warn(Message("suite-without-layouts", names=some(lacking), cause=cause))
        if not survey.measured:
            context.notes.unchanged = {
                self._variant: list(map(context.project.masker.text, self._pair.changed))
            }
        return survey

    def _selected(self) -> list[str]:
        """Return the names to compare. Raises OperationError if there are none."""
        suite = self._suite
        every = list(dict.fromkeys(name for listed in self._listed.values() for name in listed))
        names = self._chosen(every)
        if not every:
            raise OperationError(f"{self._driver.title} finds no benchmark there, in either revision.")
        if not names:
            raise OperationError(
                f"-k and --skip leave none of the benchmarks; {suggest(suite.k or '', every)}"
            )
        for pattern in suite.limits if not suite.paths else ():
            if not any(matches(pattern, name) for name in every):
                self._context.notes.warn(Message("limit-unused", pattern=pattern))
        return names

    def _examine(self, name: str) -> SlicedBenchmark | Unmeasured | None:
        """Decide what to do with one benchmark. None means that it skips itself in both revisions."""
        present = [variant for variant, listed in self._listed.items() if name in listed]
        if len(present) == 2 and name not in (self._repeated or ()) and self._is_unchanged(name):
            return Unmeasured(name, "unchanged")
        errors = {variant: error for variant in present if (error := self._first_error(variant, name))}
        running = [variant for variant in present if variant not in errors]
        if len(running) == 2:
            try:
                return self._sliced(name)
            except _SliceError as failure:
                errors[failure.variant] = failure.error
                running.remove(failure.variant)
        error = errors.get(self._variant)
        if error and not isinstance(error, SkippedError):
            text = self._context.project.masker.output(str(error))
            return Unmeasured(name, "broken", text[:_LONGEST_ERROR])
        if not running:
            return None
        return Unmeasured(name, "added" if running == [self._variant] else "removed")

    def _take(self, variant: str, name: str, length: Length) -> Slice:
        """Run one slice. Raises _SliceError if the benchmark fails or skips itself."""
        site = self._sites[variant]
        site.subject = name
        with _blaming(variant):
            found = self._driver.measure(site, self._listed[variant][name], length)
            if not 0 < found.seconds < math.inf:
                raise OperationError(f"Its time is {found.seconds}, which is not a measurement.")
            return found

    def _first_error(self, variant: str, name: str) -> OperationError | None:
        """Run one iteration, which is traced, and return the error if it fails."""
        try:
            self._take(variant, name, Length(1, 0))
        except _SliceError as failure:
            return failure.error
        return None

    def _is_unchanged(self, name: str) -> bool:
        """Whether a benchmark's program, and all that it reads, are the same in both revisions."""
        ours, theirs = (listed[name] for listed in self._listed.values())
        if ours.script:
            return self._loads_the_same(name, ours.script)
        if not (
            ours.program and theirs.program and self._pair.are_same_programs(ours.program, theirs.program)
        ):
            return False
        site = self._sites[self._baseline]
        seen = site.files_used(None, ours.program) if self._driver.listing_runs_benchmarks else None
        if seen is None and not self._first_error(self._baseline, name):
            seen = site.files_used(name, ours.program)
        return seen is not None and self._pair.has_same_files(seen, ours.program)

    def _loads_the_same(self, name: str, script: Path) -> bool:
        """Whether an interpreted benchmark uses no file that has changed."""
        if script in self._changed_scripts or self._first_error(self._baseline, name):
            return False
        seen = self._sites[self._baseline].end_last_worker()
        if seen is None or not self._pair.loads_the_same(seen, script):
            self._changed_scripts.add(script)  # its other benchmarks are spared a worker's start
        return script not in self._changed_scripts

    def _sliced(self, name: str) -> SlicedBenchmark:
        """Size a benchmark's slices, and find how a difference in it can be checked again."""
        sites, driver = self._sites, self._driver
        copies = {variant: listed[name] for variant, listed in self._listed.items()}
        requests = sum(site.requests for site in sites.values())
        calibration = Calibration(
            lambda variant, length: self._take(variant, name, length), list(sites), driver.shortest_slice
        )
        iterations = calibration.iterations()
        best, pace = calibration.best(iterations), calibration.length(iterations).seconds / iterations
        for variant, site in sites.items():
            with _blaming(variant):
                needed = driver.fewest_iterations(site, copies[variant], best[variant])
            iterations = max(iterations, min(needed, math.ceil(LONGEST_SLICE / pace)))
        if len({each.source for each in copies.values()}) > 1 or is_edited(name, *self._definitions):
            case = {BENCHMARK: name}
            self._context.notes.report(
                Finding("input", self._variant, "failed", "source-differs", {**case}, {**case})
            )
        has_workers = sum(site.requests for site in sites.values()) > requests
        relinked = {} if has_workers else self._relinked(name)
        return SlicedBenchmark(
            name=name,
            iterations=iterations,
            seconds=iterations * pace,
            allocated=calibration.allocated,
            counts=[
                key
                for key in ALLOCATION_METRICS
                if all(getattr(each, key) is not None for each in best.values())
            ],
            recheck="processes" if has_workers else "layouts" if relinked else None,
            only_as_built=any(name in each for each in self._without_layouts.values()),
            copies={
                variant: BenchmarkCopy(
                    seconds=best[variant].seconds,
                    program=os.path.relpath(each.program, sites[variant].folder) if each.program else None,
                    address=dict(each.address),
                    relinked=relinked.get(variant, []),
                )
                for variant, each in copies.items()
            },
        )

    def _relinked(self, name: str) -> dict[str, list[str]]:
        """Return each variant's files that can be given layouts for a benchmark, or nothing if any cannot."""
        if self._context.campaign.measure.layouts == 0:
            return {}
        files = {}
        for variant, site in self._sites.items():
            if (program := self._listed[variant][name].program) is None:
                return {}
            seen = site.files_used(name, program) or FileTrace(ran={str(program)})
            files[variant] = [
                os.path.relpath(each, site.folder) for each in self._pair.differing_code(variant, seen)
            ]
        if not all(files.values()):
            return {}
        if cause := self._layouts.obstacle(files):
            self._without_layouts.setdefault(cause, []).append(name)
            return {}
        return files


class _SliceError(Exception):
    """A benchmark failed, or skipped itself, in one variant."""

    def __init__(self, variant: str, error: OperationError) -> None:
        self.variant, self.error = variant, error


@contextlib.contextmanager
def _blaming(variant: str) -> Iterator[None]:
    """Turn a driver's error into a _SliceError of this variant."""
    try:
        yield
    except OutOfTimeError:
        raise
    except OperationError as error:
        raise _SliceError(variant, error) from None
