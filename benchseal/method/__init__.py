"""What to run next, and what the samples mean: one package for each stored schema.

A method is pure. It reads no file and no clock, and imports nothing of benchseal from outside this
package, so no change elsewhere can alter what a sealed run meant. A released one is never changed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from benchseal.method import v1, v2
from benchseal.method.terms import Block, Course, Judgement, Plan, Planned, Rehearsal, Room, Study, Take, Why
from benchseal.method.v1.claims import covers, same
from benchseal.method.v1.observations import Observations, case_id

__all__ = ["Method", "Observations", "case_id", "covers", "method_of", "same"]


class Method(Protocol):
    def with_defaults(self, campaign: dict[str, Any]) -> dict[str, Any]:
        """A stored campaign, with every default that held when it was stored."""

    def rehearse(
        self, study: Study, rehearsal: Rehearsal, key: str, seeds: Iterator[int], seconds: float, room: Room
    ) -> Block | None:
        """The pilot's next block on these cases, which may take `seconds` in all, or None."""

    def plan(self, study: Study, rehearsals: Sequence[Rehearsal], room: Room) -> Planned:
        """The plan, given the pilot."""

    def course(self, study: Study, plan: Plan, phase: str) -> Course:
        """The next blocks, given the plan and the trials so far."""

    def observe(self, study: Study, takes: Sequence[Take]) -> dict[str, Observations]:
        """The values that count, for each replicate that completed."""

    def judge(
        self, study: Study, plan: Plan | None, takes: Sequence[Take], obstacle: Why | None
    ) -> Judgement:
        """The result, given both. `obstacle` is what, beyond the samples, keeps every claim from holding."""

    def stored_keys(self, result: dict[str, Any]) -> dict[str, Any]:
        """A result without the keys that later methods added."""


_METHODS: dict[int, Method] = {1: v1, 2: v2, 3: v2}


def method_of(schema: int) -> Method:
    return _METHODS[schema]
