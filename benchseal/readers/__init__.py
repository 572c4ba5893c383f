"""Read a benchmark's own figures out of its output. docs/reference/readers.md describes the formats."""

from benchseal.readers.formats import format_names
from benchseal.readers.protocol import Benchmark, Figure, Format, Reading, Sample
from benchseal.readers.samples import read_samples
from benchseal.readers.source import Source, UnreadableError

__all__ = [
    "Benchmark",
    "Figure",
    "Format",
    "Reading",
    "Sample",
    "Source",
    "UnreadableError",
    "format_names",
    "read_samples",
]
