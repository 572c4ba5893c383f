"""Working out, from a build's trace, what it read and what it made."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from benchseal.config.portable_paths import inside
from benchseal.freeze.policy import is_code
from benchseal.freeze.trace import Trace
from benchseal.revisions import build_cache
from benchseal.revisions.checkout import Checkout
from benchseal.revisions.git import Repository
from benchseal.revisions.tracked_files import lfs_pointers, uses_lfs

_BOOKKEEPING = re.compile(r"/\.(git|cache|ccache|npm)/|/__pycache__/")


def record_build(
    checkout: Checkout,
    repository: Repository,
    trace: Trace,
    env: Mapping[str, str],
    tracked: Mapping[str, str],
    empty_submodules: list[str],
) -> None:
    """Record a checkout's finished build, for the fairness checks and for later runs."""
    real_folder = cache(os.path.realpath)

    def real(paths: Iterable[str]) -> set[str]:
        return {os.path.join(real_folder(folder), name) for folder, name in map(os.path.split, paths)}

    def lasting(paths: Iterable[str]) -> set[str]:
        return {path for path in paths if not trace.is_own(path) and os.path.isfile(path)}

    seen, top, user = trace.merged(), os.path.realpath(checkout.top), str(repository.top)
    opened = real(seen.ran | seen.read | seen.updatable)
    read = lasting(seen.ran | seen.read) - seen.written - seen.updatable
    written = lasting(seen.written | seen.updatable)
    installed = set(map(os.path.realpath, filter(is_code, written)))
    listed = {path for path in seen.listed if inside(path + os.sep, user) and not trace.is_own(path + os.sep)}
    outside = {
        path
        for path in read | listed | installed
        if not _BOOKKEEPING.search(path + os.sep * (path in listed))
    }
    made = dict(build_cache.contents(checkout.top))
    is_whole = not trace.unobserved and not _made_by_another_process(
        top, made, tracked, real(seen.written | seen.updatable | seen.touched)
    )
    from_user = map(os.path.realpath, filter(os.path.isfile, opened - real(written)))
    build_cache.record(
        checkout,
        env,
        made=made,
        outside=outside if is_whole else None,
        installed=sorted(installed),
        empty_submodules=empty_submodules,
        tracked=tracked,
        read=[name for name in tracked if f"{top}/{name}" in opened] if is_whole else None,
        read_from_user=sorted({path for path in from_user if inside(path, user) and not trace.is_own(path)}),
        named=sorted(path for path in trace.named if inside(path, user)),
        lfs_pointers=lfs_pointers(checkout.top, tracked) if uses_lfs(checkout.top, tracked) else [],
    )


def _made_by_another_process(
    top: str, made: Mapping[str, list[int]], tracked: Mapping[str, str], written: set[str]
) -> bool:
    """Whether the checkout has a new file that no process of the build wrote.

    Then a daemon did part of the work, as sccache's and Gradle's do, and what that read is not known.
    """
    for name in made.keys() - tracked.keys():
        path = os.path.join(top, name)
        is_new = made[name] and os.path.basename(name) != ".git"
        # A folder may have been moved into place with all that it holds.
        if is_new and path not in written and written.isdisjoint(map(str, Path(path).parents)):
            return True
    return False
