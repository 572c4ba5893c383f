"""The profiles that a run keeps: folded stacks, one file for each variant in each block, and their index."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from benchseal.core.profile_changes import align_file_names
from benchseal.core.profile_explanations import PairedProfiles
from benchseal.readers.folded_stacks import Stack, UnreadableProfileError, read_folded
from benchseal.records import DamagedError, Record, Scalar, read_record
from benchseal.text import file_name

INDEX = "profiles.json"

Tool = Literal["py-spy", "perf", "callgrind"]


class ProfiledVariant(Record):
    """How to read one variant's profiles on one case: their time scale, and the relinked functions."""

    variant: str
    seconds_per_unit: float = Field(ge=0)  # turns a stack's weight into seconds a run, or a call
    tick_seconds: float = Field(ge=0)  # what one sample stands for, likewise; 0 for counted instructions
    relinked: list[str] = []  # functions in a binary that the baseline does not have byte for byte


class ProfiledCase(Record):
    """The profiles of all variants on one case."""

    case: dict[str, Scalar]
    tool: Tool
    blocks: int = Field(ge=2)
    variants: list[ProfiledVariant] = Field(min_length=2)  # the baseline first
    passed_over: list[str] = []  # why a tool that comes before this one was not used
    libraries: list[str] = []  # functions in the system's shared libraries


class ProfileIndex(Record):
    """profiles.json: the cases of one item of evidence."""

    among: int = Field(ge=1)  # the explanations that were planned, which share one error rate
    cases: list[ProfiledCase]


def profile_path(case: int, place: int, variant: str, block: int) -> str:
    """Return a profile's path from the index's folder. `case` and `place` are positions in the index."""
    return f"case-{case}/{place}-{file_name(variant)}/{block:03}.folded"


def read_profiles(folder: Path, index: ProfileIndex, case: int, place: int) -> list[dict[Stack, float]]:
    """Read one variant's profile of each block, in seconds."""
    own, profiles = index.cases[case].variants[place], []
    for block in range(index.cases[case].blocks):
        name = profile_path(case, place, own.variant, block)
        try:
            stacks = read_folded(folder / name)
        except (OSError, UnreadableProfileError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise DamagedError(f"The profile {folder.name}/{name} cannot be read: {cause}") from None
        profiles.append({stack: weight * own.seconds_per_unit for stack, weight in stacks.items()})
    return profiles


def read_paired_profiles(attempt: Path, item: str) -> Iterator[PairedProfiles]:
    """Yield each variant's profiles beside the baseline's, case by case, for one item of evidence."""
    folder = attempt / f"{file_name(item)}.out"
    index = read_record(ProfileIndex, folder / INDEX)
    for case, record in enumerate(index.cases):
        first, baseline = record.variants[0], read_profiles(folder, index, case, 0)
        for place, own in enumerate(record.variants[1:], 1):
            yield PairedProfiles(
                record.case,
                record.tool,
                first.variant,
                own.variant,
                *align_file_names(baseline, read_profiles(folder, index, case, place)),
                tick=max(first.tick_seconds, own.tick_seconds),
                among=index.among,
                relinked=own.relinked,
                passed_over=record.passed_over,
                libraries=record.libraries,
            )
