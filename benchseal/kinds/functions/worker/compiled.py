"""Keeping one case from changing the code that `torch.compile` runs for another."""

from __future__ import annotations

import sys

from .wire import Message


class CompiledCode:
    """Makes `torch.compile` start afresh for each case.

    Otherwise a second shape gets a graph for any shape, and after eight graphs a function runs uncompiled.
    """

    def __init__(self) -> None:
        self._case: object = None
        self._configs: set[str] = set()

    def forget_other_cases(self, request: Message) -> bool:
        """Drop what was compiled if this request is for another case than the last. Return whether so."""
        previous, self._case = self._case, request["case"]
        dynamo, config = sys.modules.get("torch._dynamo"), repr(request["config"])
        if previous != self._case:
            self._configs = {config}
            if dynamo and previous is not None:
                dynamo.reset()
                return True
        elif dynamo and config not in self._configs:  # these take turns too often for a fresh start each
            self._configs.add(config)
            dynamo.config.cache_size_limit += 1
            dynamo.config.automatic_dynamic_shapes = False
        return False
