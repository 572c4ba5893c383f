"""Arranging the trials of one block or one set: their order, seeds, layouts and turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchseal.core.plan import LAYOUTS_PER_SET, Block, Slot
from benchseal.core.seeds import shuffled
from benchseal.core.study import Recheck, Study

TURNS = (0.002, 0.006)  # seconds. What shared caches add differs between them, which is how it shows
_FIRST_SOLOS, _SOLO_EVERY = 3, 16
RECHECK_BLOCKS = 13  # the plain blocks that one of a suite's sets costs, of layouts or of processes


def alternating_order(variants: Sequence[str], key: str, number: int) -> list[str]:
    """Return a random order for an even `number`, and its reverse for the next.

    In a few blocks, going first could otherwise pass for a difference.
    """
    return shuffled(variants, f"{key}/{number // 2}")[:: -1 if number % 2 else 1]


def block_in_order(
    study: Study, order: Sequence[str], cases: Sequence[int], number: int, fresh: Iterator[int], rounds: int
) -> Block:
    """Return a block with the variants in this order.

    Every variant has `rounds` of warm-up, and one whose service starts afresh has the campaign's.
    """
    warmups = [(case, next(fresh)) for case in cases for _ in range(study.warmup if study.served else rounds)]
    timed = [(case, next(fresh)) for case in cases]
    slots = []
    for variant in order:
        if rounds or variant in study.served:
            slots += [Slot("warmup", case, variant, number, seed) for case, seed in warmups]
        slots += [Slot("trial", case, variant, number, seed) for case, seed in timed]
    return slots if study.served else sorted(slots, key=lambda slot: slot.kind == "trial")


def suite_layouts(study: Study, is_second: bool) -> range:
    """Return the layouts that one replicate of a suite may use."""
    half = study.suite.layouts // 2 if study.suite else 0
    return range(half, 2 * half) if is_second else range(half)


@dataclass
class BlockArranger:
    """Arranges one replicate's steps. A step is a set, or a block where there are no sets."""

    study: Study
    key: str
    seeds: Iterator[int]
    size: int = 1  # blocks in a step
    layouts: range = range(0)  # this replicate's
    is_second: bool = False  # of the replicates

    def step(self, cases: Sequence[int], number: int, rounds: int, *, warmed: bool, lockstep: bool) -> Block:
        """Return a step's trials. `rounds` of warm-up come first, or with `warmed` one before each trial."""
        study = self.study
        if study.resident or (study.served and self.size > 1):
            return self._set_of_processes(cases, number)
        turn = self._turn(number) if lockstep else None
        if self.layouts:
            slots = self._set_of_layouts(cases, number, rounds, warmed)
        else:
            slots = self._block(cases, number, rounds, warmed)
        if not lockstep:
            return slots
        slots = [slot if slot.kind == "warmup" else slot._replace(turn=turn) for slot in slots]
        if self.has_solo(number):
            order, seed = (
                alternating_order(study.variants, f"{self.key}/{cases[0]}/solo", number),
                next(self.seeds),
            )
            slots += [
                Slot("solo", cases[0], each, slots[-1].block, seed, set=slots[-1].set) for each in order
            ]
        return slots

    def recheck(self, case: int, how: Recheck, number: int, nth: int, *, warmed: bool) -> Block:
        """Return the `nth` set, as step `number`, in which a suite's benchmark is measured again.

        A set of layouts ends with a block as built. A set of processes begins with a warm-up.
        """
        layouts: list[int | None] = [None] * (RECHECK_BLOCKS - 1)
        if how == "layouts":
            every = suite_layouts(self.study, self.is_second)
            own = every[nth * LAYOUTS_PER_SET % len(every) :][:LAYOUTS_PER_SET]
            layouts = [*shuffled(own, f"{self.key}/layouts/{number}"), None]
        slots: Block = []
        for place, layout in enumerate(layouts):
            rounds = int(how == "processes" and not place)
            for slot in self._block([case], number * RECHECK_BLOCKS + place, rounds, warmed):
                is_as_built = how == "layouts" and layout is None and slot.kind == "trial"
                slots.append(
                    slot._replace(kind="as-built" if is_as_built else slot.kind, layout=layout, set=number)
                )
        return slots

    def has_solo(self, number: int) -> bool:
        """Whether this step in lockstep ends with a solo block."""
        every = max(1, _SOLO_EVERY // self.size)
        return number < _FIRST_SOLOS or number % every == every - 1

    def _turn(self, number: int) -> float:
        """Return the length of a step's turns. It alternates, also for layouts that come round again."""
        rounds, place = divmod(number, len(self.layouts) // LAYOUTS_PER_SET) if self.layouts else (0, number)
        return TURNS[(rounds + place) % 2]

    def _order(self, cases: Sequence[int], number: int) -> list[str]:
        """Return a random order, but that in the first blocks each variant follows itself once."""
        study, key = self.study, f"{self.key}/{cases[0]}"
        order = shuffled(study.variants, f"{key}/{number}")
        if not 0 < number <= len(order) or len(order) == 1:
            return order
        *others, last = shuffled(study.variants, f"{key}/0")
        ends = [last, *sorted(others, key=lambda variant: variant != study.baseline), last]
        first, last = ends[number - 1 : number + 1]
        return [first, *(variant for variant in order if variant not in (first, last)), last]

    def _block(self, cases: Sequence[int], number: int, rounds: int, warmed: bool) -> Block:
        order = self._order(cases, number)
        if not warmed:
            return block_in_order(self.study, order, cases, number, self.seeds, rounds)
        warmup, seed = next(self.seeds), next(self.seeds)
        return [
            slot
            for variant in order
            for slot in (
                Slot("warmup", cases[0], variant, number, warmup, True),
                Slot("trial", cases[0], variant, number, seed, True),
            )
        ]

    def _set_of_layouts(self, cases: Sequence[int], number: int, rounds: int, warmed: bool) -> Block:
        """Return a block on each layout of one set, and one as built. The sets come round in order."""
        start = number * LAYOUTS_PER_SET % len(self.layouts)
        layouts = shuffled(self.layouts[start : start + LAYOUTS_PER_SET], f"{self.key}/layouts/{number}")
        slots: Block = []
        for place, layout in enumerate(layouts):
            block = self._block(cases, number * LAYOUTS_PER_SET + place, 0 if place else rounds, warmed)
            slots += [slot._replace(layout=layout) for slot in block]
        for slot in self._block(cases, number * LAYOUTS_PER_SET + LAYOUTS_PER_SET - 1, 0, warmed):
            slots.append(slot._replace(kind="as-built") if slot.kind == "trial" else slot)
        return [slot._replace(set=number) for slot in slots]

    def _set_of_processes(self, cases: Sequence[int], number: int) -> Block:
        """Return the blocks of one start of the processes or services.

        Resident processes alternate trial by trial. Services are up one at a time, since each may fill a GPU.
        """
        study, first, slots = self.study, number * self.size, list[Slot]()
        steps = [(place, case) for place in (*[None] * study.warmup, *range(self.size)) for case in cases]
        if study.resident:  # a case at a time, so that a test's fixtures are set up once a set
            steps.sort(key=lambda step: cases.index(step[1]))
        for place, case in steps:
            block, seed = first + (place or 0), next(self.seeds)
            slots += [
                Slot("warmup" if place is None else "trial", case, variant, block, seed, set=number)
                for variant in self._order([case], block)
            ]
        order = self._order(cases, number)
        return slots if study.resident else sorted(slots, key=lambda slot: order.index(slot.variant))
