"""The `code` check on servers: did each variant answer as one model in all its measured trials?"""

from collections.abc import Iterable

from benchseal.core.fairness import Finding
from benchseal.core.load_metrics import Batch
from benchseal.core.study import CaseId, case_id


class ModelCheck:
    """Compares the model that a server names in each trial with the first that it named on that case."""

    def __init__(self, earlier: Iterable[Batch]) -> None:
        self._first: dict[tuple[str, CaseId], str] = {}
        for batch in earlier:
            self.check(batch)

    def check(self, batch: Batch) -> Finding | None:
        """Take note of a batch, and return a failure if it came from another model."""
        if batch.kind != "trial" or not batch.model:
            return None
        first = self._first.setdefault((batch.variant, case_id(batch.case)), batch.model)
        if first == batch.model:
            return None
        details = {"first": first, "later": batch.model}
        return Finding("code", batch.variant, "failed", "model-changed", batch.case or None, dict(details))
