"""The record of a campaign that is sent to another machine. It names each file's content by its hash."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from benchseal.core.fairness import Check
from benchseal.records import Record, Versioned
from benchseal.revisions.snapshot import Snapshot
from benchseal.schemas.revision import Revision

TOP = "/benchseal-package"  # in a package's campaign, this path stands for the folder that it is laid out in

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class PackedFile(Record):
    """One file of a package."""

    sha256: Sha256
    executable: bool = False
    ignored: bool = False  # by git, so it may be an old product of the build


class Package(Versioned):
    """All that a machine needs to run a campaign, apart from the files' content.

    Paths have forward slashes, and count from the folder that the package is laid out in.
    """

    name: str
    invocation: str
    campaign: dict[str, Any]  # with what its folder decides filled in, such as a suite's revisions
    campaign_file: str | None = None  # its name in `folder`
    folder: str = ""  # the campaign's
    overrides: dict[str, str] = {}
    accept: list[Check] = []  # the checks that were accepted outside the campaign
    commit: str | None = None  # that the sender had checked out
    files: dict[str, PackedFile] = {}
    links: dict[str, str] = {}  # symbolic links, with their targets
    import_roots: list[str] = []  # the folders from which the sender's Python imports the project
    revisions: dict[str, Revision] = {}  # by variant
    snapshots: dict[str, Snapshot] = {}  # by revision, for those with uncommitted changes
    git_objects: dict[str, Sha256] = {}  # the revisions' commits, trees and files, by their ids in git
    sizes: dict[Sha256, Annotated[int, Field(ge=0)]] = {}  # of each content above
    left_out: dict[str, str] = {}  # why, by path. A revision's file is `REV:PATH`

    @property
    def sha256(self) -> str:
        """A hash of what is measured. It is the same for each shard, and whoever packs the same files."""
        content = self.model_dump(
            mode="json", include={"campaign", "folder", "files", "links", "import_roots", "git_objects"}
        )
        content["campaign"].pop("shard", None)
        revisions = {name: each.describe() for name, each in self.revisions.items()}
        return hashlib.sha256(json.dumps([content, revisions], sort_keys=True).encode()).hexdigest()

    def as_shard(self, shard: str | None) -> "Package":
        """Return the package as the shard I/N of its campaign, or as it is for None."""
        return self.model_copy(update={"campaign": self.campaign | {"shard": shard}}) if shard else self

    @property
    def size_bytes(self) -> int:
        """The size of all its content. Files that are alike count once."""
        return sum(self.sizes.values())


@dataclass(frozen=True)
class LocalPackage:
    """A package on the machine that made it, with the file or the bytes of each content, by hash."""

    package: Package
    contents: Mapping[str, Path | bytes]
