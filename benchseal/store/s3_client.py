"""Connecting to an S3-compatible service, and probing which parts of the protocol it supports."""

import contextlib
import os
import random
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError, PartialCredentialsError

from benchseal.errors import InputError
from benchseal.records import Record

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

THREADS = 8
LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")  # 412, 409, 404 on If-Match
_MAX_WAIT_SECONDS = 20.0


class Dialect(Record):
    """What one service supports. `flaw` says why it cannot be trusted with a ledger."""

    checksums: bool
    quoted_etags: bool = True
    flaw: str | None = None

    def format_etag(self, etag: str) -> str:
        """Write an ETag as this service wants it in If-Match."""
        return f'"{normalise_etag(etag)}"' if self.quoted_etags else normalise_etag(etag)


def normalise_etag(etag: str) -> str:
    """Strip an ETag's quotes and `W/`.

    A service may quote it in one answer and not in another, and a compressing proxy marks it as weak.
    """
    return etag.removeprefix("W/").strip('"')


def connect(*, checksums: bool = True) -> "S3Client":
    """Make an S3 client that retries throttled requests, up to AWS_MAX_ATTEMPTS attempts."""
    setting = os.environ.get("AWS_MAX_ATTEMPTS") or "5"
    if not setting.isdecimal() or not (max_attempts := int(setting)):
        raise InputError(f"AWS_MAX_ATTEMPTS is {setting!r}. Give a whole number from 1, or unset it.")

    def wait_if_throttled(attempts: int, response: Any = None, **_: object) -> float | None:
        """Return the seconds to wait after HTTP 429. botocore knows only AWS's own "slow down" codes."""
        if response is None or response[0].status_code != 429 or attempts >= max_attempts:
            return None
        asked = response[0].headers.get("Retry-After", "")
        seconds = float(asked) if asked.isdecimal() else 2.0 ** min(attempts - 2, 5)
        return min(_MAX_WAIT_SECONDS, seconds * random.uniform(1, 1.5))

    config = Config(
        retries={"mode": "standard", "total_max_attempts": max_attempts},
        connect_timeout=10,
        max_pool_connections=THREADS * 4,
        request_checksum_calculation=None if checksums else "when_required",
        response_checksum_validation="when_required",  # the ledger and the seal hash what is read
    )
    client = boto3.Session().client("s3", config=config)
    client.meta.events.register("needs-retry.s3", wait_if_throttled)  # type: ignore[arg-type]
    client.meta.events.register("before-parameter-build.s3.GetObject", _read_unconditionally)
    return client


def _read_unconditionally(params: dict[str, object], **_: object) -> None:
    """Drop the quoted If-Match with which boto3 downloads parts, since some services refuse it."""
    params.pop("IfMatch", None)


def _status(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _is_transient(error: ClientError) -> bool:
    """Whether an error is the service's temporary trouble, which says nothing about the request."""
    return _status(error) in (408, 429) or (_status(error) >= 500 and _status(error) != 501)


def advice_for(error: Exception) -> str:
    """Return the next step to suggest for an S3 error."""
    status = _status(error) if isinstance(error, ClientError) else None
    if isinstance(error, NoCredentialsError | PartialCredentialsError) or status in (401, 403):
        return "Check the AWS credentials, and what they may do in this bucket."
    if status in (429, 503):
        return "The service is limiting requests. Try again later, or raise AWS_MAX_ATTEMPTS."
    if status is None:
        return "Check the store's address, the AWS settings and AWS_ENDPOINT_URL, and that the service is up."
    if status >= 500 and status != 501:
        return "The service failed. Try again later."
    return "Check the bucket's name, its region and AWS_ENDPOINT_URL."


def probe(client: "S3Client", bucket: str, key: str) -> Dialect:
    """Find out what a service supports, by trying it on a scratch object that is then deleted."""
    try:
        if checksums := _supports_checksums(client, bucket, key):
            return _probe_conditional_writes(client, bucket, key, checksums)
        plain = connect(checksums=False)
        plain.put_object(Bucket=bucket, Key=key, Body=b"first")
        return _probe_conditional_writes(plain, bucket, key, checksums)
    finally:
        with contextlib.suppress(ClientError):
            client.delete_object(Bucket=bucket, Key=key)


def _supports_checksums(client: "S3Client", bucket: str, key: str) -> bool:
    """Whether an object that is written with boto3's checksums reads back unchanged.

    Some services refuse them, often as a bad signature. Some store their framing as data.
    """
    try:
        client.put_object(Bucket=bucket, Key=key, Body=b"first")
    except ClientError as error:
        if _is_transient(error):
            raise
        return False
    return client.get_object(Bucket=bucket, Key=key)["Body"].read() == b"first"


def _probe_conditional_writes(client: "S3Client", bucket: str, key: str, checksums: bool) -> Dialect:
    def accepts(body: bytes, **condition: Any) -> bool:
        try:
            client.put_object(Bucket=bucket, Key=key, Body=body, **condition)
        except ClientError as error:
            if _is_transient(error):
                raise
            return False
        return True

    etag = client.head_object(Bucket=bucket, Key=key)["ETag"]
    for quoted in (True, False):
        dialect = Dialect(checksums=checksums, quoted_etags=quoted)
        if accepts(b"second", IfMatch=dialect.format_etag(etag)):
            break
    else:
        return Dialect(checksums=checksums, flaw="refuses If-Match with an object's own ETag")
    if accepts(b"third", IfMatch=dialect.format_etag(etag)):
        return Dialect(checksums=checksums, flaw="ignores If-Match")
    if accepts(b"fourth", IfNoneMatch="*"):
        return Dialect(checksums=checksums, flaw="ignores If-None-Match")
    client.delete_object(Bucket=bucket, Key=key)
    if not accepts(b"fifth", IfNoneMatch="*"):
        return Dialect(checksums=checksums, flaw="refuses If-None-Match for a new object")
    return dialect
