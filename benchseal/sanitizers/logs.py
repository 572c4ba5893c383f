"""What the tools' readers share: streaming a log, and turning a tally into a reading."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from benchseal.files import open_text
from benchseal.schemas.evidence import MAX_FINDINGS, MAX_KERNELS, EvidenceReading, Kernel, Status
from benchseal.text import plain

CHUNK_CHARS = 1 << 20
MAX_TEXT_CHARS = 400


def chunks(path: Path) -> Iterator[str]:
    """Yield a log in pieces of whole lines, so that one regex pass can skip what does not matter.

    A file that cannot be read yields nothing, which no reader takes for a pass.
    """
    try:
        with open_text(path) as stream:
            while text := stream.read(CHUNK_CHARS):
                text += stream.readline(CHUNK_CHARS)
                yield plain(text) if "\x1b" in text else text
    except OSError:
        return


def lines(path: Path) -> Iterator[str]:
    """Yield a log's lines, without their ends."""
    for chunk in chunks(path):
        yield from chunk.removesuffix("\n").split("\n")


def clip(text: str, limit: int = MAX_TEXT_CHARS) -> str:
    """Return text without control characters, cut to `limit` characters."""
    text = plain(text.strip()[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


class Tally:
    """Gathers a tool's findings and problems, up to a bound, until they become a reading."""

    def __init__(self, format: str) -> None:
        self.format = format
        self.errors = 0
        self.warnings = 0
        self.findings: dict[str, None] = {}
        self.problems: dict[str, None] = {}

    @property
    def full(self) -> bool:
        return len(self.findings) >= MAX_FINDINGS

    def finding(self, text: str) -> None:
        """Add a finding, unless there are enough."""
        if not self.full:
            self.findings[clip(text)] = None

    def problem(self, text: str) -> None:
        """Note why the tool's answer is missing or partial."""
        if len(self.problems) < MAX_FINDINGS:
            self.problems[clip(text, 2 * MAX_TEXT_CHARS)] = None

    def reading(
        self, returncode: int | None, success: Status = "clean", kernels: Iterable[Kernel] = ()
    ) -> EvidenceReading:
        """Return the reading.

        A finding stands however the run ended. Success needs a whole run that exited with 0.
        """
        found = self.errors > 0 or self.warnings > 0
        if returncode is None:
            self.problem("the command timed out or did not start. Raise its timeout, or use a smaller input")
        elif returncode != 0 and not found and not self.problems:
            self.problem(f"the command exited with {returncode}, so the run is incomplete. Read its stderr")
        ranked = sorted(kernels, key=lambda kernel: -(kernel.total_ns or 0))
        return EvidenceReading(
            format=self.format,
            status="findings" if found else "unavailable" if self.problems else success,
            errors=self.errors,
            warnings=self.warnings,
            findings=list(self.findings) if found else [],
            kernels=ranked[:MAX_KERNELS],
            kernels_omitted=len(ranked[MAX_KERNELS:]),
            problems=list(self.problems),
        )
