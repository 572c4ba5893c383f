"""The result of `prune`."""

from benchseal.records import Record, Versioned
from benchseal.revisions.checkout_cache import Removal


class PruneDecision(Record):
    """A run that `prune` deleted or spared, and why."""

    run_id: str
    name: str
    path: str
    reason: str


class PruneResult(Versioned):
    """What `prune` deleted."""

    dry_run: bool
    """Whether it only said what it would delete."""
    deleted: list[PruneDecision]
    """The runs that were deleted."""
    spared: list[PruneDecision]
    """The runs that the rule would have deleted, and why each stays."""
    kept: int
    """How many runs remain."""
    checkouts: list[Removal] = []
    """The builds of revisions that were removed."""
    sources: list[Removal] = []
    """The copies of files, and the folders of reproductions, that were removed."""
