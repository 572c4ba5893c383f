"""The worker's side of a part: receiving its files, and starting or reopening its run."""

from benchseal.attempt.observer import Observer
from benchseal.errors import InputError
from benchseal.machine.lock import machine_lock
from benchseal.remote.content_cache import ContentCache
from benchseal.remote.layout import PackageFolder, source_of
from benchseal.remote.parts import Part, read_part
from benchseal.remote.transfer import read_package, receive, require_answer
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.store.folder import Store, StoreError
from benchseal.store.lookup import open_store
from benchseal.text import count, size


def open_part(location: str, run_id: str) -> tuple[Store, Part]:
    """Open the sender's store, and find a part in it. Raises InputError if this machine cannot see it."""
    try:
        require_answer(store := open_store(location))
        if part := read_part(store, run_id):
            return store, part
        cause = "It does not have this run there."
    except (StoreError, OSError) as error:
        cause = f"{str(error).removeprefix(f'{location}: ').rstrip('.')}."
    raise InputError(
        f"The worker cannot reach the store {location}. {cause} "
        "Both machines need the same bucket, or a folder that they share."
    )


def open_job(part: Part, store: Store, observer: Observer, **where: object) -> tuple[Job, PackageFolder]:
    """Lay out a part's package, and make its run, or open the one that an earlier flow run made.

    `where` has the keys of the run's `source` that only the caller knows.
    """
    package = read_package(store, part.package)
    folder, cache = PackageFolder(package, part.run_id), ContentCache()

    def announce(holder: str) -> None:
        observer.queued(f"Waiting for {holder}, which is measuring on that machine. Waiting is not charged.")

    if not folder.has_run:
        with machine_lock(f"the download of {part.name}", announce, observer.pulse):
            observer.note(f"Fetching {count(len(package.files), 'file')} ({size(package.size_bytes)})")
            receive(package, store, cache)
            folder.lay_out(cache)
            cache.drop_unused()
    if part.has_run(store):
        key = driver.signing_key(None)
        return Job(part.run_in(store), folder.project(look=False), observer, key), folder
    try:
        source = source_of(package, files="sent", pool=part.pool, **where)
        return folder.start(source, store=store.location, observer=observer, labels=part.labels), folder
    except BaseException:
        folder.remove()
        raise
