"""Deleting what was sent through a store, once no run there needs it."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from benchseal.remote.job import JOBS, find_job
from benchseal.remote.parts import PARTS, STATUSES, read_part
from benchseal.remote.transfer import FILES, PACKAGES, read_package
from benchseal.revisions.checkout_cache import Removal
from benchseal.store.folder import Store
from benchseal.store.run import RUN_ID
from benchseal.text import count

_LONGEST_WAIT = timedelta(days=7)  # of what was sent and has not become a run
_SHA256 = re.compile(r"[0-9a-f]{64}")


def prune_sent(store: Store, deleted: Collection[str], *, dry_run: bool) -> list[Removal]:
    """Delete the records and the files that only the `deleted` runs needed, or runs that never began."""
    oldest = f"{datetime.now(UTC) - _LONGEST_WAIT:%Y%m%d-%H%M%S}"
    # A sender writes in the opposite order, so whatever is listed here is known to the lists that follow.
    files, statuses = set(filter(_SHA256.fullmatch, store.names(FILES))), store.names(STATUSES)
    jobs = [find_job(store, each) for each in _ids(store, JOBS)]
    parts = list(filter(None, (read_part(store, each) for each in _ids(store, PARTS))))
    kept = {
        each.run_id: each
        for each in parts
        if each.run_id not in deleted and (each.run_id > oldest or each.has_run(store))
    }
    stale = [
        f"{JOBS}/{job.plan.job_id}.json"
        for job in filter(None, jobs)
        if any(job.attempts(each)[-1] not in kept for each in job.plan.runs)
    ]
    stale += [f"{PARTS}/{each.run_id}.json" for each in parts if each.run_id not in kept]
    reporting = {f"{each.flow_run_id}.json" for each in kept.values()}
    stale += [f"{STATUSES}/{name}" for name in statuses if name.endswith(".json") and name not in reporting]
    needed, started = {each.package for each in kept.values()}, {each.package for each in parts}
    sizes: dict[str, int] = {}
    for name in _ids(store, PACKAGES):
        package = read_package(store, key := f"{PACKAGES}/{name}.json")
        if key in needed or (key not in started and name > oldest):
            files -= package.sizes.keys()
        else:
            stale.append(key)
            sizes |= package.sizes
    if not dry_run:
        for key in [*(f"{FILES}/{each}" for each in files), *stale]:
            store.remove(key)
    if not files:
        return []
    reason = f"{count(len(files), 'file')} that no run needs"
    return [
        Removal(path=store.locate(FILES), size_bytes=sum(sizes.get(each, 0) for each in files), reason=reason)
    ]


def _ids(store: Store, folder: str) -> list[str]:
    """List the ids of the records in one of the store's folders."""
    return list(filter(RUN_ID.fullmatch, (name.removesuffix(".json") for name in store.names(folder))))
