"""Storing Prefect's results in a store's S3 bucket. Prefect loads this module by its entry point."""

import asyncio
from importlib import util
from typing import TYPE_CHECKING, Any

from prefect.blocks.core import Block
from prefect.filesystems import WritableFileSystem
from prefect.utilities.dispatch import get_registry_for_type
from pydantic import model_validator

if TYPE_CHECKING:
    from benchseal.store.folder import Store

FOLDER = ".prefect-results"


class BucketResults(WritableFileSystem):
    """Where benchseal's flows keep their results in S3. It holds no credentials: each machine uses its own.

    Attributes:
        bucket_name: The store's bucket.
        bucket_folder: The .prefect-results folder under the store's prefix.
    """

    _block_type_name = "benchseal results"

    bucket_name: str
    bucket_folder: str

    @model_validator(mode="before")
    @classmethod
    def _reject_other_blocks(cls, data: Any) -> Any:
        """Refuse a user's own S3 Bucket block, whose endpoint or account this class would ignore."""
        if not isinstance(data, dict):
            return data
        if str(data.get("bucket_folder")).rpartition("/")[2] != FOLDER:
            raise ValueError("This is not a block of benchseal's results. Install prefect-aws to load it.")
        return {name: value for name, value in data.items() if name != "credentials"}

    def _define_metadata_on_nested_blocks(self, *_: Any, **__: Any) -> None:
        """Ignore the nested credentials block of an S3 Bucket block, which benchseal left empty."""

    def _store(self) -> "Store":
        from benchseal.store.lookup import open_store

        return open_store(f"s3://{self.bucket_name}/{self.bucket_folder}")

    # Prefect passes `_sync` to the plain methods, and awaits the ones that begin with "a".
    def read_path(self, path: str, _sync: bool = True) -> bytes:  # type: ignore[override]
        store = self._store()
        if (content := store.read(path)) is None:
            raise FileNotFoundError(store.locate(path))
        return content

    def write_path(self, path: str, content: bytes, _sync: bool = True) -> None:  # type: ignore[override]
        self._store().write(path, content)

    async def aread_path(self, path: str) -> bytes:
        return await asyncio.to_thread(self.read_path, path)

    async def awrite_path(self, path: str, content: bytes) -> None:
        await asyncio.to_thread(self.write_path, path, content)


# Results of earlier releases name a block of prefect-aws's, which has the same two fields.
if util.find_spec("prefect_aws") is None and (_known := get_registry_for_type(Block)) is not None:
    _known.setdefault("s3-bucket", BucketResults)
