"""What a reproduction takes over from its original: its records, its selection and its stopping rule.

The reproduction's pilot chooses nothing. It still rehearses, so that its own inputs are traced.
"""

import dataclasses
from collections.abc import Mapping

from benchseal.attempt.notes import Notes
from benchseal.config.campaign import Campaign
from benchseal.config.selection import Case
from benchseal.core.planning import ProposedPlan
from benchseal.core.study import config_of
from benchseal.files import strict_json
from benchseal.messages import Message
from benchseal.records import Scalar
from benchseal.schemas import documents
from benchseal.schemas.revision import Revision
from benchseal.store.reader import RunReader


@dataclasses.dataclass
class OriginalRecords:
    """What a new run stores of the run that it reproduces."""

    origin: documents.Origin
    revisions: Mapping[str, Revision]
    files: Mapping[str, bytes]  # for data/


class OriginalPlan:
    """The choices that the original run froze, which a reproduction's pilot takes over."""

    def __init__(self, reproduction: RunReader) -> None:
        self._original = reproduction.original
        self._selection = reproduction.moves.document(self._original.selection)

    @property
    def metric(self) -> str:
        """The original's first metric."""
        return next(iter(self._original.study.scales))

    @property
    def race(self) -> documents.Race | None:
        """What the original's pilot found out about its candidates, if it was a ranking."""
        if not (entrants := self._original.study.entrants):
            return None
        errors = {row.name: row.reason for row in self._original.result.ranking if row.speedup is None}
        return documents.Race(entrants=list(entrants), errors=errors)

    def selection_text(self) -> str:
        """Return the original's selection, byte for byte unless a path in it has moved."""
        if self._selection == self._original.selection:
            return (self._original.data / documents.SELECTION).read_bytes().decode("utf-8")
        return strict_json(self._selection) + "\n"

    def config(self, case: Case, variant: str) -> dict[str, Scalar]:
        """Return the configuration that the original chose for a variant and a case."""
        return config_of(self._selection, case, variant)

    def adopt(self, planned: ProposedPlan, campaign: Campaign, notes: Notes) -> ProposedPlan:
        """Return the original's stopping rule, less what this pilot found that this machine cannot do.

        Schema 1 had no rule to hand on. Another budget changes only how long a replicate may take.
        """
        original = self._original
        if not (original.frozen and (theirs := original.frozen.stopping) and (ours := planned.stopping)):
            return planned
        lockstep = [one and other for one, other in zip(theirs.lockstep, ours.lockstep, strict=False)]
        lockstep = lockstep if any(lockstep) else []
        if lockstep != theirs.lockstep:
            notes.warn(Message("plan-changed.lockstep", file=documents.PILOT))
        if theirs.layouts and theirs.layouts != ours.layouts:
            notes.warn(Message("plan-changed.layouts", theirs=theirs.layouts, ours=ours.layouts))
            return planned._replace(stopping=dataclasses.replace(ours, lockstep=lockstep))
        same_budget = campaign.budget.total == original.campaign_document["budget"]["total"]
        seconds = theirs.seconds if same_budget else ours.seconds
        counts = original.frozen.blocks
        fewest = max(counts) if campaign.measure.blocks else theirs.looks[0] * theirs.set_blocks
        least = planned.least_seconds * fewest / planned.fewest
        return planned._replace(
            comparisons=theirs.comparisons,
            sizing=[case | {"blocks": count} for case, count in zip(planned.sizing, counts, strict=True)],
            fewest=fewest,
            most=max(counts),
            least_seconds=min(least, planned.least_seconds),  # a slower machine stops for time
            most_seconds=max(min(least, seconds), planned.most_seconds),
            stopping=dataclasses.replace(theirs, seconds=seconds, lockstep=lockstep),
        )
