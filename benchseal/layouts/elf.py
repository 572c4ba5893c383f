"""Reading as much of ELF as relinking needs: 64-bit little-endian files, and `ar` archives of them."""

import hashlib
import mmap
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

from benchseal.process.executables import ELF_MAGIC, head

MAGIC, ARCHIVE, THIN_ARCHIVE = ELF_MAGIC + b"\x02\x01", b"!<arch>\n", b"!<thin>\n"
HEADER, SECTION, SYMBOL = (
    struct.Struct("<16sHHIQQQIHHHHHH"),
    struct.Struct("<IIQQQQIIQQ"),
    struct.Struct("<IBBHQQ"),
)
OFFSET_FIELD, SIZE_FIELD, ALIGNMENT_FIELD = 24, 32, 48  # within a section's header
RELOCATABLE, SHARED = 1, 3
PROGBITS, SYMTAB, STRTAB, DYNAMIC, NOTE, NOBITS = 1, 2, 3, 6, 7, 8
WRITE, ALLOC, EXECUTE = 1, 2, 4
FUNCTION, FILE = 2, 4
_NEEDED, _SONAME, _RPATH, _RUNPATH, _FLAGS, _IS_PROGRAM = 1, 14, 15, 29, 0x6FFFFFFB, 1 << 27
_ESCAPE = 0xFFFF  # in place of an index too large for its field
_FOR_DEBUGGERS = re.compile(r"\.(z?debug|gnu_debug|gdb_index|symtab|strtab)")

Data = bytes | mmap.mmap


class Section(NamedTuple):
    """The header of one section of an ELF file."""

    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    alignment: int
    header: int  # where its header lies in the data


class Symbol(NamedTuple):
    """One row of an ELF file's symbol table."""

    name: bytes
    kind: int
    section: int
    value: int
    size: int


def is_linkable(path: str) -> bool:
    """Return whether a file is an object, or an archive of them."""
    start = head(path)
    return start.startswith((ARCHIVE, THIN_ARCHIVE)) or (start.startswith(MAGIC) and start[16] == RELOCATABLE)


class Elf:
    """A 64-bit little-endian ELF file. Raises ValueError for anything else, and for one that is cut short."""

    def __init__(self, data: Data, start: int = 0, end: int | None = None) -> None:
        self.data, self.start, self.end = data, start, len(data) if end is None else end
        if data[start : start + len(MAGIC)] != MAGIC:
            raise ValueError("it is no 64-bit little-endian ELF file")
        try:
            fields = HEADER.unpack_from(data, start)
            self.kind, self.machine, self.flags, table = fields[1], fields[2], fields[7], fields[6]
            if not table:
                raise ValueError("it has no section headers")
            first = SECTION.unpack_from(data, start + table)
            places = range(
                start + table, start + table + (fields[12] or first[5]) * SECTION.size, SECTION.size
            )
            rows = [SECTION.unpack_from(data, place) for place in places]
            names = start + rows[first[6] if fields[13] == _ESCAPE else fields[13]][4]
        except (struct.error, IndexError):
            raise ValueError("it is cut short") from None
        self.sections = [
            Section(
                os.fsdecode(self._text(names + row[0])), *row[1:4], start + row[4], *row[5:7], row[8], place
            )  # type: ignore[call-arg]
            for row, place in zip(rows, places, strict=True)
        ]
        self._last = max(
            places.stop, *(each.offset + each.size for each in self.sections if each.kind != NOBITS)
        )

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Map a file into memory and read its headers."""
        with open(path, "rb") as stream:
            return cls(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))

    def _text(self, place: int) -> bytes:
        return self.data[place : self.data.find(b"\0", place)]

    def _contents(self, section: Section) -> bytes:
        return b"" if section.kind == NOBITS else self.data[section.offset : section.offset + section.size]

    def symbols(self, kind: int) -> Iterator[Symbol]:
        """Yield the symbols of one kind, such as FUNCTION."""
        for table in (each for each in self.sections if each.kind == SYMTAB):
            names = self.sections[table.link].offset
            for name, info, _, section, value, size in SYMBOL.iter_unpack(self._contents(table)):
                if info & 15 == kind:
                    yield Symbol(self._text(names + name), kind, section, value, size)

    def _dynamic(self, *tags: int) -> list[tuple[int, int]]:
        tables = (self._contents(each) for each in self.sections if each.kind == DYNAMIC)
        return [pair for table in tables for pair in struct.iter_unpack("<qQ", table) if pair[0] in tags]

    def _named(self, *tags: int) -> list[tuple[int, bytes]]:
        names = next((each.offset for each in self.sections if each.name == ".dynstr"), 0)
        return [(tag, self._text(names + value)) for tag, value in self._dynamic(*tags)]

    @property
    def is_library(self) -> bool:
        """Whether it is a shared library, and no program."""
        has_loader = any(each.name == ".interp" for each in self.sections)
        is_program = has_loader or any(value & _IS_PROGRAM for _, value in self._dynamic(_FLAGS))
        return self.kind == SHARED and not is_program

    def search_path(self) -> list[str]:
        """Return the linker's options for where it looks for libraries.

        Installing a program may change that.
        """
        return [
            word
            for tag, path in self._named(_RPATH, _RUNPATH)[-1:]
            for word in ("-rpath", os.fsdecode(path), f"--{'en' if tag == _RUNPATH else 'dis'}able-new-dtags")
        ]

    def fingerprint(self) -> str:
        """Hash the code and the data. Stripping, installing and a new build id leave the hash the same."""
        digest = hashlib.sha256(repr(self._named(_NEEDED, _SONAME)).encode())
        for section in self.sections:
            contents = self._contents(section) if section.flags & ALLOC else b""
            if section.name == ".dynstr":
                paths = {path for _, path in self._named(_RPATH, _RUNPATH)}
                digest.update(
                    b"\0".join(name for name in contents.split(b"\0") if name and name not in paths)
                )
            elif section.name == ".dynsym":  # `strip` may number the sections anew
                digest.update(repr([row[:3] + row[4:] for row in SYMBOL.iter_unpack(contents)]).encode())
            elif section.flags & ALLOC and section.kind not in (NOTE, DYNAMIC):
                digest.update(f"{section.name!a} {section.address} {section.size}".encode() + contents)
        return digest.hexdigest()

    def has_more_than(self, linked: "Elf") -> bool:
        """Whether something was added after the link, which the program may read from its own file."""
        added = {each.name for each in self.sections} - {each.name for each in linked.sections}
        appended = self.data[self._last : self.end].strip(b"\0")
        return not all(map(_FOR_DEBUGGERS.match, added)) or (
            bool(appended) and appended != linked.data[linked._last : linked.end].strip(b"\0")
        )


def members(data: Data) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, start and end of each member of an archive. A thin one holds only its own tables."""
    place, is_thin = len(ARCHIVE), data[: len(ARCHIVE)] == THIN_ARCHIVE
    while place + 60 <= len(data):
        name, start = data[place : place + 16].rstrip(), place + 60
        size = 0 if is_thin and name not in (b"/", b"//", b"/SYM64/") else int(data[place + 48 : place + 58])
        yield name, start, start + size
        place = start + size + size % 2


def objects(data: Data) -> Iterator[Elf]:
    """Yield an object file, or the objects of an archive."""
    is_archive = data[: len(ARCHIVE)] == ARCHIVE
    for _, start, end in members(data) if is_archive else [(b"", 0, len(data))]:
        if data[start : start + len(MAGIC)] == MAGIC:
            yield Elf(data, start, end)


def thin_members(path: str) -> list[str]:
    """Return the paths of the files that a thin archive names."""
    with open(path, "rb") as stream:
        data = stream.read()
    listed = list(members(data))
    table = next((data[start:end] for name, start, end in listed if name == b"//"), b"")
    places = (int(found[1]) for name, _, _ in listed if (found := re.match(rb"/(\d+)", name)))
    names = (os.fsdecode(table[place : table.index(b"/\n", place)]) for place in places)
    return [os.path.join(os.path.dirname(path), name) for name in names]
