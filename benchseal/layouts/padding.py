"""Moving a link's code without touching an instruction.

An object of unused bytes goes first, and shifts everything by 0, 16, 32 and 48 bytes in the four layouts of
a set. Random gaps between the sections of code move them against each other.

A gap is made by raising a section's size in a private copy of its object, so that it takes in whatever
follows it in the file. Nothing runs those bytes, no symbol or relocation changes, and the objects keep
their order, which decides that of constructors.

A function with a wider alignment takes only the offsets that it may. It can also hold its unaligned
neighbours at an offset that is mere chance. If any variant has such a section, all variants' layouts align
the build's compiled code to 16 bytes only. Assembly and the system's libraries keep their alignment.
"""

import mmap
import os
import random
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.layouts import elf
from benchseal.layouts.elf import Elf
from benchseal.layouts.errors import NoLayoutsError

LINE = 64
STEP = LINE // LAYOUTS_PER_SET
_PAGE = 4096
_MOST_SMALL = 2 * LINE  # of a gap, apart from its whole lines
_ALL_GAPS = 64 * _PAGE  # a link of very many objects gets smaller gaps, so as not to be thinly spread
_CODE = re.compile(r"\.l?text(\.|$)")
_ASSEMBLY = re.compile(rb"\.(s|asm)$|\.o$|^$", re.IGNORECASE)
_STUBS = (".init", ".fini", ".plt", ".iplt")
_FEATURES = {62: 0xC0000002, 183: 0xC0000000}  # the property that a link keeps only if all objects have it
# Linkers put code that is marked unlikely before all other code.
_LEADS = {
    ".text.unlikely": (elf.PROGBITS, elf.ALLOC | elf.EXECUTE),
    ".rodata": (elf.PROGBITS, elf.ALLOC),
    ".data": (elf.PROGBITS, elf.ALLOC | elf.WRITE),
    ".bss": (elf.NOBITS, elf.ALLOC | elf.WRITE),
}
LEAD_SYMBOLS = [f"benchseal_lead_{place}" for place in range(len(_LEADS))]


class RandomGaps:
    """Draws the random gaps of one layout, so that its set stays balanced.

    What cannot upset that is drawn for each layout, to average more.
    """

    def __init__(self, seed: str, place: int) -> None:
        self._of_set, self._own, self._place = random.Random(seed), random.Random(f"{seed}/{place}"), place

    def within_line(self) -> int:
        """Draw a gap of less than a cache line.

        Half a line more in the odd layouts turns the shifts 0, 16, 32 and 48 into 0, 48, 32 and 16.
        """
        return (self._of_set.randrange(LINE) + self._of_set.randrange(2) * self._place * 2 * STEP) % LINE

    def lines(self, most_bytes: int, chance: float = 1) -> int:
        """Draw, with probability `chance`, a gap of whole cache lines."""
        is_due = most_bytes >= LINE and self._own.random() < chance
        return self._own.randrange(most_bytes // LINE) * LINE if is_due else 0


def lead_object(like: Elf, seed: str, place: int) -> bytes:
    """Return an object with unused bytes of code and of each kind of data, under LEAD_SYMBOLS."""
    draws, names = RandomGaps(seed, place), b"\0"
    sizes = [STEP + draws.within_line() + draws.lines(_PAGE) for _ in _LEADS]
    sizes[0] += place * STEP  # the code's alone, since lld and mold start it where the constants end

    def named(name: str) -> int:
        nonlocal names
        names += name.encode() + b"\0"
        return len(names) - len(name) - 1

    hidden_global = (0x10, 2)
    symbols = bytes(elf.SYMBOL.size) + b"".join(
        elf.SYMBOL.pack(named(name), *hidden_global, place + 1, 0, 0)
        for place, name in enumerate(LEAD_SYMBOLS)
    )
    rows = [
        (named(name), *_LEADS[name], bytes(size), 0, 0, STEP, 0)
        for name, size in zip(_LEADS, sizes, strict=True)
    ]
    rows.append((named(".note.GNU-stack"), elf.PROGBITS, 0, b"", 0, 0, 1, 0))
    if like.machine in _FEATURES:
        note = struct.pack("<III4sIIII", 4, 16, 5, b"GNU", _FEATURES[like.machine], 4, 3, 0)
        rows.append((named(".note.gnu.property"), elf.NOTE, elf.ALLOC, note, 0, 0, 8, 0))
    rows.append((named(".symtab"), elf.SYMTAB, 0, symbols, len(rows) + 2, 1, 8, elf.SYMBOL.size))
    rows.append((named(".strtab"), elf.STRTAB, 0, names, 0, 0, 1, 0))
    body, table = bytes(elf.HEADER.size), bytes(elf.SECTION.size)
    for name, kind, flags, contents, *rest in rows:
        table += elf.SECTION.pack(name, kind, flags, 0, len(body), len(contents), *rest)
        body += contents + bytes(-len(contents) % STEP)
    counts = (elf.HEADER.size, 0, 0, elf.SECTION.size, len(rows) + 1, len(rows))
    header = elf.HEADER.pack(
        elf.MAGIC + b"\1", elf.RELOCATABLE, like.machine, 1, 0, 0, len(body), like.flags, *counts
    )
    return header + body[len(header) :] + table


def _code_of(found: Elf) -> dict[int, elf.Section]:
    return {
        place: each
        for place, each in enumerate(found.sections)
        if each.kind == elf.PROGBITS and each.flags & elf.EXECUTE and _CODE.match(each.name)
    }


def spaced_out(data: bytes) -> bytes:
    """Return an object or an archive with room behind all code, since gold takes no sections that overlap.

    An archive loses its index.
    """
    if data.startswith(elf.ARCHIVE):
        parts = [elf.ARCHIVE]
        for name, start, end in elf.members(data):
            if name not in (b"/", b"/SYM64/"):
                member = spaced_out(data[start:end])
                parts += [
                    data[start - 60 : start - 12],
                    b"%-10d`\n" % len(member),
                    member,
                    b"\n" * (len(member) % 2),
                ]
        return b"".join(parts)
    moved = bytearray(data)
    for section in _code_of(Elf(data)).values() if data.startswith(elf.MAGIC) else ():
        moved += bytes(-len(moved) % LINE)
        struct.pack_into("<Q", moved, section.header + elf.OFFSET_FIELD, len(moved))
        moved += data[section.offset : section.offset + section.size] + bytes(_PAGE + _MOST_SMALL)
    return bytes(moved)


class _Piece(NamedTuple):
    """A section of code."""

    section: elf.Section
    room: int  # the bytes that follow it in its object
    siblings: int  # the pieces of that object
    may_loosen: bool
    functions: list[elf.Symbol]  # only of a section that is aligned to more than STEP


class PaddedObject:
    """A private copy of an object or an archive, whose sections of code can be given gaps."""

    def __init__(self, copy: Path, *, is_own: bool) -> None:
        """Read the copy. `is_own` says that the build made it, so that it may differ between variants."""
        self.path = copy
        found = list(elf.objects(copy.read_bytes()))
        self.objects = len(found)
        self.pieces = [piece for each in found for piece in self._pieces(each, is_own)]

    @staticmethod
    def _pieces(found: Elf, is_own: bool) -> Iterator[_Piece]:
        code = _code_of(found)
        functions, is_compiled = defaultdict(list), False
        if aligned := {place for place, each in code.items() if each.alignment > STEP}:
            for symbol in found.symbols(elf.FUNCTION):
                functions[symbol.section if symbol.section in aligned else None].append(symbol)
            # Assembly may keep tables among its code, and load them with instructions that need alignment.
            is_compiled = any(not _ASSEMBLY.search(each.name) for each in found.symbols(elf.FILE))
        for place, each in code.items():
            room = found.end - each.offset - each.size
            yield _Piece(each, room, len(code), is_own and is_compiled and place in aligned, functions[place])

    def pins_by_chance(self) -> bool:
        """Whether a function is held at an arbitrary offset by the alignment of another in its section."""
        return any(
            function.value % min(piece.section.alignment, LINE)
            for piece in self.pieces
            if piece.may_loosen
            for function in piece.functions
        )

    def pinned(self, *, loosened: bool) -> set[bytes]:
        """Return the functions whose alignment lets them take fewer than four offsets."""
        kept = (piece for piece in self.pieces if not (loosened and piece.may_loosen))
        return {function.name for piece in kept for function in piece.functions}

    def arrange(self, seed: str, place: int, objects: int, *, loosened: bool) -> None:
        """Write the gaps of layout `place` in the set `seed`. `objects` is their number in the whole link."""
        if not self.pieces:
            return
        widest, draws = min(_PAGE, _ALL_GAPS // objects), RandomGaps(seed, place)
        with self.path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as data:
            for section, room, siblings, may_loosen, _ in self.pieces:
                alignment = STEP if loosened and may_loosen else section.alignment
                gap = draws.within_line() + draws.lines(min(widest, room - _MOST_SMALL), 1 / siblings)
                # An aligned section swallows the shift, or a part of it, so that is added again behind it.
                gap += place * STEP % alignment if alignment > STEP else 0
                size = section.size + (gap if room >= _MOST_SMALL else 0)
                struct.pack_into("<Q", data, section.header + elf.SIZE_FIELD, size)
                struct.pack_into("<Q", data, section.header + elf.ALIGNMENT_FIELD, alignment)


def unbalanced_functions(layouts: Sequence[Elf], pinned: set[bytes]) -> list[str]:
    """Return the functions of a set that do not take each of the four offsets, though they could."""
    offsets: list[dict[bytes, list[int]]] = []
    for layout in layouts:
        code = {
            place
            for place, each in enumerate(layout.sections)
            if each.flags & elf.EXECUTE and not each.name.startswith(_STUBS)
        }
        offsets.append(defaultdict(list))
        for symbol in layout.symbols(elf.FUNCTION):
            if symbol.section in code and symbol.name not in pinned:
                offsets[-1][symbol.name].append(symbol.value % LINE)
    if not all(any(each.symbols(elf.FUNCTION)) for each in layouts):
        raise NoLayoutsError("the link keeps no symbols, by which to check where the code went")
    return [
        os.fsdecode(name)
        for name in offsets[0]
        for taken in zip(*(each[name] for each in offsets), strict=False)
        # Code that is generated in the link has no object to say that it is aligned.
        if len({offset // STEP for offset in taken}) < LAYOUTS_PER_SET
        and any(offset % (2 * STEP) for offset in taken)
    ]
