"""The `code` check: did each variant run its own revision's code, and was the change among it?"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.core.fairness import Finding
from benchseal.fairness.file_kinds import is_benchmark, is_build_product, is_program_file
from benchseal.fairness.stand_ins import StandIn, StandInFinder
from benchseal.fairness.unbuilt import UnbuiltSources
from benchseal.fairness.usage import Pair, Usage
from benchseal.text import some

_BUILD_SCRIPT = re.compile(r"(^|[/_.-])(build|configure|setup|install|make|ci|gen(erate)?)([/_.-]|$)")


class CodeCheck:
    """Applies the rules to one comparison. `everyone` has every variant that runs in a checkout."""

    def __init__(self, project: Project, repository: str, pair: Pair, everyone: Sequence[Usage]) -> None:
        self._project, self._repository, self._pair, self._everyone = project, repository, pair, everyone
        self._places = project.places()

    def finding(self) -> Finding:
        """Return the first failure, or else the first doubt, or else that the check passed."""
        rules = (self._others_builds, self._stand_ins, self._unbuilt, self._empty_submodules, self._unused)
        doubts = []
        for rule in rules:
            for each in (each for side in self._pair.sides for each in rule(side)):
                if each.status == "failed":
                    return each
                doubts.append(each)
        if why := self._pair.why_unobserved:
            return self._found("unchecked", "not-observed", why=why)
        used = self._pair.change_was_used or len(self._pair.sides) < 2
        return doubts[0] if doubts else self._found("passed", "own-code" if used else "change-unused")

    def _found(
        self, status: Literal["passed", "failed", "unchecked"], reason_code: str, **details: str
    ) -> Finding:
        return Finding("code", self._pair.variant, status, reason_code, details=dict(details))

    def _others_builds(self, side: Usage) -> Iterator[Finding]:
        """Fail a variant that ran code from another's checkout, or code that another one wrote."""
        for other in (each for each in self._everyone if each is not side):
            theirs = self._made_by(other, side)
            for path in sorted(side.used):
                if (path in theirs or other.name_of(path)) and is_program_file(path):
                    names = {"who": side.variant, "other": other.variant, "file": self._places.name(path)}
                    yield self._found("failed", "shared-build", **names)

    @staticmethod
    def _made_by(other: Usage, side: Usage) -> set[str]:
        """Return the files that another variant wrote, and that may take the place of this side's own.

        One that only the other wrote is a shared dependency, if this side read all the changed sources that
        the other did. One that each side's trials write afresh is each one's own, unless a record of the
        other's build can say that it is up to date.
        """
        theirs = other.written.union(other.build.installed)
        ours = side.written.union(side.build.installed)
        changed = Pair(side.variant, [other, side]).changed & side.build.tracked.keys()
        skipped = any(is_program_file(side.path_of(name)) for name in (other.read - side.read) & changed)
        read = other.written & (side.used | side.used_by_hooks)
        afresh = side.written if all(map(is_program_file, read)) else set()
        return (theirs if skipped else theirs & ours) - afresh

    def _stand_ins(self, side: Usage) -> Iterator[Finding]:
        """Fail a variant that ran the user's copy of changed code, unless that is the benchmark itself."""
        for each in StandInFinder(self._pair, self._repository, self._places).of(side):
            names = {"who": side.variant, "file": self._places.name(each.path), "name": each.name}
            is_script = each.path == os.path.join(self._repository, each.name) and not is_build_product(
                each.path
            )
            may_be_benchmark = is_script and self._uses_its_checkout(side)
            is_given = may_be_benchmark and self._was_given(each, side)
            is_new = not all(map(os.path.isfile, self._pair.copies(each.name)))
            is_tool = is_benchmark(each.name) or (each.in_build and _BUILD_SCRIPT.search(each.name))
            if (may_be_benchmark and is_tool) or (is_given and is_new):
                continue
            if is_given and (self._pair.change_was_used or len(self._pair.sides) < 2):
                yield self._found("unchecked", "shared-script", **names)
            elif is_script and not os.path.isfile(side.path_of(each.name)):
                yield self._found("failed", "borrowed-module", **names)
            else:
                yield self._found("failed", "own-copy", **names)

    def _was_given(self, stand_in: StandIn, side: Usage) -> bool:
        """Whether a command names the file, or else a folder of its own or a script beside it.

        A folder at or above the campaign's, or their src/, holds the project and not just a benchmark.
        """
        if stand_in.path in side.named:
            return True
        roots = {
            os.path.normpath(os.path.join(self._repository, os.path.relpath(root, side.checkout.top)))
            for root in side.checkout.import_roots()
        }
        folders = {os.path.dirname(each) if is_program_file(each) else each for each in side.named}
        return any(inside(stand_in.path, each) for each in folders - roots if inside(each, self._repository))

    def _unbuilt(self, side: Usage) -> Iterator[Finding]:
        """Fail a variant whose changed sources need a build that it does not have."""
        if side.why_unobserved:
            return
        unbuilt = UnbuiltSources(self._pair, side, self._places)
        if names := unbuilt.within_reach():
            has_build = bool(self._project.builds(side.variant))
            code = "build-skips-source" if has_build else "needs-build"
            yield self._found("failed", code, who=side.variant, file=some(names))
        elif unbuilt.names:
            yield self._found("unchecked", "unbuilt-elsewhere", file=some(unbuilt.names))

    def _empty_submodules(self, side: Usage) -> Iterator[Finding]:
        """Fail a comparison whose change lies in a submodule that the clone does not have."""
        for name in sorted(self._pair.changed.intersection(side.build.empty_submodules)):
            yield self._found("failed", "empty-submodule", file=name)

    def _unused(self, side: Usage) -> Iterator[Finding]:
        """Fail a comparison in which no side used anything of its revision."""
        if not (self._pair.why_unobserved or any(map(self._uses_its_checkout, self._pair.sides))):
            given = sorted(path for path in side.used if inside(path, self._repository))
            programs = [*filter(is_program_file, given), *sorted(side.ran, key=self._places.is_system)]
            file = self._places.name(programs[0]) if programs else "a server that was already running"
            yield self._found("failed", "checkout-unused", who=side.variant, file=file)

    @staticmethod
    def _uses_its_checkout(side: Usage) -> bool:
        """Whether its commands or hooks used a file of its checkout, or one that its build installed."""
        if side.own or side.names_of(side.used_by_hooks) or not side.used.isdisjoint(side.build.installed):
            return True
        # Python lists every folder on its path.
        return not side.runs_python and any(inside(each + os.sep, side.top) for each in side.timed.listed)
