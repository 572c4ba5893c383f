"""The `timing` check's part in the pilot: noticing a program that times itself.

Such a program usually runs for a fixed time, however slow its work is, so its wall time says nothing.
"""

from pathlib import Path

from benchseal.fairness.answer_lines import Printed
from benchseal.readers import read_samples
from benchseal.readers.formats import KEY_PATH
from benchseal.text import SECONDS_PER

_MOST_BYTES = 4 << 20  # larger output is data, and slow to parse


class SelfTimedError(Exception):
    """A command printed a benchmark format, so the pilot begins again and judges by the command's figures."""

    def __init__(self, variant: str, metric: str) -> None:
        self.variant, self.metric = variant, metric


def own_metric(printed: Printed, scratch: Path) -> str | None:
    """Return a name for the figures of output that is in a benchmark format, or None for any other output."""
    if (
        printed.rest
        or len(printed.head) > _MOST_BYTES
        or not any(digit in printed.head for digit in b"0123456789")
    ):
        return None
    (path := scratch / "first-output").write_bytes(printed.head)
    reading = read_samples(path)
    path.unlink()
    if not reading.samples or reading.format == KEY_PATH:
        return None
    return "time" if all(each.unit in SECONDS_PER for each in reading.samples) else "figure"
