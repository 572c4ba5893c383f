"""A store in S3, or anything that speaks its protocol and honours conditional writes.

Phases work in a local mirror. The ledger alone is read and written in the bucket directly, with
`If-Match`, so that two machines can never both claim a phase. Everything else is copied by `pull`
and `push`, which remember what they last saw and so can be repeated after any failure.
"""

import contextlib
import hashlib
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from benchseal.errors import InputError
from benchseal.files import is_temporary, read_json, replace, temporary_beside, work_folder
from benchseal.folders import work_subfolder
from benchseal.schemas import documents, ledger
from benchseal.schemas.combined import GROUP
from benchseal.schemas.documents import SEAL
from benchseal.store.folder import Store, StoreError
from benchseal.store.run import Run
from benchseal.store.s3_client import LOST_RACE, THREADS, Dialect, advice_for, connect, normalise_etag, probe

T = TypeVar("T")
U = TypeVar("U")

_SYNCED = "synced.json"
_LEDGER = f"data/{documents.LEDGER}"
_DIALECT = ".dialect.json"  # in the mirror
_MAX_UPDATE_ATTEMPTS = 30


def _parallel(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    pool = ThreadPoolExecutor(THREADS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _signature(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ino]


class S3Store(Store):
    """A store in a bucket, with a mirror of its runs in the work folder."""

    def __init__(self, url: str) -> None:
        self.bucket, _, prefix = url.removeprefix("s3://").partition("/")
        if not self.bucket:
            raise InputError(f"{url} names no bucket. Write s3://bucket or s3://bucket/prefix.")
        self.prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        with self._as_store_error():
            self.client = connect()
        self._cached_dialect: Dialect | None = None
        digest = hashlib.sha256(f"{self.client.meta.endpoint_url} {self.location}".encode()).hexdigest()
        super().__init__(work_folder() / f"s3-{digest[:12]}")

    def make_root(self) -> None:
        """Create the mirror, in the work folder."""
        work_subfolder(self.root.name)

    def locate(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    @contextlib.contextmanager
    def _as_store_error(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, Boto3Error, ClientError) as error:
            advice = advice or advice_for(error)
            raise StoreError(f"{self.location}: {str(error).rstrip('.')}. {advice}") from None

    def _dialect(self) -> Dialect:
        """Return what the service supports, probing it if need be.

        Call this before any write. A service that passed the probe is not probed again on this machine.
        """
        if self._cached_dialect is None:
            try:
                known = Dialect.model_validate_json(super().read(_DIALECT) or b"")
            except ValueError:
                known = probe(self.client, self.bucket, f"{self.prefix}.probe-{os.urandom(8).hex()}")
                if not known.flaw:
                    super().write(_DIALECT, known.model_dump_json().encode())
            if not known.checksums:
                self.client = connect(checksums=False)
            self._cached_dialect = known
        return self._cached_dialect

    def _require_conditional_writes(self) -> Dialect:
        with self._as_store_error():
            dialect = self._dialect()
        if dialect.flaw:
            raise StoreError(
                f"{self.location} {dialect.flaw}, so two machines could both claim a phase. Its runs can "
                "still be read. For new ones, use a folder or a service that honours conditional writes."
            )
        return dialect

    def names(self, key: str) -> list[str]:
        prefix = self.prefix + (f"{key}/" if key else "")
        found: list[str] = []
        with self._as_store_error():
            for page in self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=prefix, Delimiter="/"
            ):
                found += [each["Prefix"] for each in page.get("CommonPrefixes", [])]
                found += [each["Key"] for each in page.get("Contents", [])]
        return sorted({name.removeprefix(prefix).rstrip("/") for name in found} - {""})

    def _objects(self, run: Run) -> dict[str, str]:
        """Map the name of each of a run's objects to its ETag."""
        prefix = f"{self.prefix}{run.key}/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        found = {
            each["Key"].removeprefix(prefix): normalise_etag(each["ETag"])
            for page in pages
            for each in page.get("Contents", [])
        }
        for name in found:
            if not (run.folder / name).resolve().is_relative_to(run.folder):
                raise StoreError(
                    f"{run.location} holds an object named {name!r}, which leads outside the run."
                )
        return {name: etag for name, etag in found.items() if name and not name.endswith("/")}

    def _get(self, key: str) -> tuple[bytes | None, str]:
        try:
            response = self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)
        except self.client.exceptions.NoSuchKey:
            return None, ""
        return response["Body"].read(), response["ETag"]

    def read(self, key: str) -> bytes | None:
        with self._as_store_error():
            return self._get(key)[0]

    def read_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return _parallel(self.read, keys)

    def write(self, key: str, data: bytes) -> None:
        with self._as_store_error():
            self._dialect()
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)

    def upload(self, key: str, source: Path) -> None:
        with self._as_store_error():
            self._dialect()
            self.client.upload_file(str(source), self.bucket, self.prefix + key)

    def download(self, key: str, target: Path) -> None:
        with self._as_store_error():
            self.client.download_file(self.bucket, self.prefix + key, str(target))

    def remove(self, key: str) -> None:
        with self._as_store_error():
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        dialect = self._require_conditional_writes()
        put, target = self.client.put_object, self.prefix + key
        with self._as_store_error():
            for race in range(_MAX_UPDATE_ATTEMPTS):
                old, etag = self._get(key)
                new = change(old)
                try:
                    if old is None:
                        put(Bucket=self.bucket, Key=target, Body=new, IfNoneMatch="*")
                    elif new != old:
                        put(Bucket=self.bucket, Key=target, Body=new, IfMatch=dialect.format_etag(etag))
                except ClientError as error:
                    if error.response["Error"]["Code"] not in LOST_RACE:
                        raise
                    time.sleep(random.uniform(0, 0.02 * (race + 1)))
                else:
                    super().write(key, new)
                    return new
        self._cached_dialect = None  # probe again next time, as the service may have changed
        (self.root / _DIALECT).unlink(missing_ok=True)
        raise StoreError(
            f"{self.locate(key)} kept changing under {_MAX_UPDATE_ATTEMPTS} attempts to update it. Try again."
        )

    def create(self, run: Run, files: Mapping[str, bytes]) -> None:
        self._require_conditional_writes()
        super().create(run, files)
        self.write(f"{run.key}/{_LEDGER}", files[documents.LEDGER])
        self.push(run)

    def _synced(self, run: Run) -> dict[str, list[object]]:
        """Map each file that was last the same on both sides to its ETag, followed by its local signature."""
        path = run.state / _SYNCED
        stored = read_json(path) if path.exists() and run.folder.exists() else {}
        return {name: [normalise_etag(etag), *signature] for name, (etag, *signature) in stored.items()}

    def _local_signatures(self, run: Run) -> dict[str, list[int]]:
        files = (path for path in run.folder.rglob("*") if path.is_file() and not is_temporary(path))
        return {path.relative_to(run.folder).as_posix(): _signature(path) for path in files}

    def _fetch(self, run: Run, names: Iterable[str], folder: Path) -> None:
        def download(name: str) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # Outside the run, or what a kill left of it would be uploaded as one of the run's files.
            destination = temporary_beside(run.state / "download") if folder == run.folder else folder / name
            destination.parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(self.bucket, f"{self.prefix}{run.key}/{name}", str(destination))
            replace(destination, folder / name)

        _parallel(download, names)

    def copy_of(self, run: Run, scratch: Path) -> Path:
        with self._as_store_error():
            self._fetch(run, self._objects(run), scratch)
        return scratch

    def pull(self, run: Run) -> None:
        """Bring the mirror up to date with the bucket.

        Changes that wait for a `push` are kept, unless another machine has since sealed the run.
        """
        self.make_root()
        with self._as_store_error():
            remote, synced = self._objects(run), self._synced(run)
            current = self._get(f"{run.key}/{_LEDGER}")[0]
            if run.group != GROUP:  # a combined run has no ledger
                run.set_aside_old_attempts(ledger.decode(current))
            local = self._local_signatures(run)
            sealed_elsewhere = SEAL in remote and remote[SEAL] != synced.get(SEAL, [None])[0]
            for name in local.keys() - remote.keys():
                if synced.get(name, [None])[1:] == local[name]:
                    (run.folder / name).unlink()
                elif sealed_elsewhere:
                    (kept := run.state / "not-uploaded" / name).parent.mkdir(parents=True, exist_ok=True)
                    replace(run.folder / name, kept)
            synced = {name: record for name, record in synced.items() if name in remote}
            stale = [
                name
                for name, etag in remote.items()
                if name != _LEDGER
                and (
                    etag != synced.get(name, [None])[0]
                    or (sealed_elsewhere and synced[name][1:] != local.get(name))
                )
            ]
            self._fetch(run, stale, run.folder)
        synced |= {name: [remote[name], *_signature(run.folder / name)] for name in stale}
        if current != super().read(f"{run.key}/{_LEDGER}"):
            super().write(f"{run.key}/{_LEDGER}", current or b"")
        run.remember(_SYNCED, synced)

    def push(self, run: Run) -> None:
        """Upload the mirror's changes.

        The old seal is deleted first and the new one is sent last, so that a seal in the bucket means a whole
        run.
        """
        synced, local = self._synced(run), self._local_signatures(run)
        changed = {name for name in local if synced.get(name, [None])[1:] != local[name]} - {_LEDGER}
        gone = synced.keys() - local.keys()
        if not changed and not gone:
            return

        def upload(name: str) -> None:
            key = f"{self.prefix}{run.key}/{name}"
            self.client.upload_file(str(run.folder / name), self.bucket, key)  # multipart when large
            synced[name] = [
                normalise_etag(self.client.head_object(Bucket=self.bucket, Key=key)["ETag"]),
                *local[name],
            ]

        def remove(name: str) -> None:
            self.client.delete_object(Bucket=self.bucket, Key=f"{self.prefix}{run.key}/{name}")
            del synced[name]

        try:
            with self._as_store_error(
                f"The files are kept in {run.folder}. Later: benchseal upload {run.location}"
            ):
                self._dialect()
                if self._get(f"{run.key}/{_LEDGER}")[0] != super().read(f"{run.key}/{_LEDGER}"):
                    raise ledger.SupersededError(
                        f"Another machine has taken run {run.id} over, so nothing was uploaded."
                    )
                if SEAL in synced and (SEAL in gone or SEAL in changed):
                    remove(SEAL)
                _parallel(upload, changed - {SEAL})
                _parallel(remove, gone - {SEAL})
                if SEAL in changed:
                    upload(SEAL)
        finally:
            run.remember(_SYNCED, synced)

    def withdraw_seal(self, run: Run) -> None:
        if SEAL in (synced := self._synced(run)):
            with self._as_store_error():
                self.client.delete_object(Bucket=self.bucket, Key=f"{self.prefix}{run.key}/{SEAL}")
            run.remember(_SYNCED, {name: record for name, record in synced.items() if name != SEAL})

    def delete(self, run: Run) -> None:
        with self._as_store_error():
            names = self._objects(run)
            for batch in ([name for name in names if name == SEAL], [name for name in names if name != SEAL]):
                _parallel(
                    lambda name: self.client.delete_object(
                        Bucket=self.bucket, Key=f"{self.prefix}{run.key}/{name}"
                    ),
                    batch,
                )
        super().delete(run)
