"""Sending a package to a store, and receiving it from there. Each content is stored once, by its hash."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchseal.errors import OperationError
from benchseal.files import strict_json
from benchseal.records import parse_json
from benchseal.remote.content_cache import ContentCache
from benchseal.remote.package import LocalPackage, Package
from benchseal.store.folder import Store, StoreError
from benchseal.store.run import new_run_id

FILES, PACKAGES = ".sent/files", ".sent/packages"
_THREADS = 8
ANSWER_SECONDS = 25.0  # less than a sender waits for a worker's first report


class Sent(NamedTuple):
    """A package in a store, and how much of it was new there."""

    key: str
    new_files: int
    new_bytes: int


def require_answer(store: Store) -> None:
    """Raise StoreError unless the store answers soon. S3's client would wait minutes for a silent one."""
    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(store.read(f"{PACKAGES}/none"))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        answer.result(ANSWER_SECONDS)
    except TimeoutError:
        raise StoreError(
            f"{store.location}: It did not answer within {ANSWER_SECONDS:g} s. "
            "Check AWS_ENDPOINT_URL, the network and any firewall."
        ) from None


def send(local: LocalPackage, store: Store) -> Sent:
    """Upload the content that the store lacks, and the package's record."""
    package = local.package
    record = strict_json(package.document(), indent=None).encode()
    key = f"{PACKAGES}/{new_run_id()}.json"
    store.write(key, record)  # first, so that `prune` leaves the files that are there already
    new = sorted(package.sizes.keys() - set(store.names(FILES)))

    def upload(sha256: str) -> None:
        if isinstance(content := local.contents[sha256], Path):
            store.upload(f"{FILES}/{sha256}", content)
        else:
            store.write(f"{FILES}/{sha256}", content)

    _for_each(upload, new)
    return Sent(key, len(new), sum(package.sizes[each] for each in new))


def read_package(store: Store, key: str) -> Package:
    """Read the record of a package that was sent."""
    if (record := store.read(key)) is None:
        raise OperationError(f"{store.locate(key)} has been deleted. Start the run afresh.")
    return parse_json(Package, record, store.locate(key))


def receive(package: Package, store: Store, cache: ContentCache) -> None:
    """Download the content that this machine lacks, and check each against its hash."""

    def download(sha256: str) -> None:
        key = f"{FILES}/{sha256}"
        if not cache.add(sha256, functools.partial(store.download, key)):
            store.remove(key)  # or every later sender would take it for the right content
            name = next((name for name, each in package.files.items() if each.sha256 == sha256), sha256)
            raise OperationError(f"{name} changed while it was being sent. Start the run again.")

    _for_each(download, [sha256 for sha256, size in package.sizes.items() if not cache.has(sha256, size)])


def _for_each(work: Callable[[str], None], hashes: list[str]) -> None:
    """Do the work in threads. An error or Ctrl-C drops what has not begun."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        list(pool.map(work, hashes))
    finally:
        pool.shutdown(cancel_futures=True)
