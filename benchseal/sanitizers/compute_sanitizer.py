"""Reading compute-sanitizer's log, for memcheck, racecheck, synccheck and initcheck."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchseal.sanitizers.logs import Tally, chunks
from benchseal.schemas.evidence import EvidenceReading

# A headline, with the first line of detail under it. The program's output may precede it on the line.
_HEADLINE = re.compile(r"========= ([^\s=][^\n]*)(?:\n=========  +(at [^\n]*))?")
_BANNERS = ("COMPUTE-SANITIZER", "CUDA-MEMCHECK")
_USAGE = ("Usage: compute-sanitizer", "compute-sanitizer: Nothing to check")
_MARK = re.compile(
    r"========= (?:COMPUTE-SANITIZER|CUDA-MEMCHECK|(?:ERROR|RACECHECK) SUMMARY: |Invalid __|Program hit cuda"
    r"|Uninitialized __|Barrier error|(?:Error|Warning): (?:Race|Potential|Target application))"
)
_ERRORS = re.compile(r"ERROR SUMMARY: (\d{1,18}) errors?\s*")
_HAZARDS = re.compile(
    r"RACECHECK SUMMARY: \d+ hazards? displayed \((\d{1,18}) errors?, (\d{1,18}) warnings?\)\s*"
)
_ERROR = re.compile(
    r"Invalid |Uninitialized |Barrier error|Program hit |Leaked |Unused memory|Misaligned |Out-of-range "
    r"|Illegal |Malloc/Free |Host API memory|Stack overflow|Hardware exception|Race reported|Potential "
    r"|(?:Error|ERROR|Fatal): "
)
_WARNING = re.compile(r"(?:Warning|WARN(?:ING)?): ")
_BEFORE_CUDA = "before first instrumented API call"
_NOT_CHECKED = re.compile(
    rf"{_BEFORE_CUDA}|No attachable process|Device not supported|Internal Sanitizer Error"
    r"|doesn't exist or is not a valid|Unable to find injection|Failed to initialize|Could not start"
    r"|(?:cudaError|CUDA_ERROR_)(?:NoDevice|NO_DEVICE|InsufficientDriver|StubLibrary|DevicesUnavailable)"
)
_PROGRAM_FAILED = re.compile(r"didn't terminate successfully|Target application returned an error")
_CRASHED = "the program crashed or returned an error, so only part of it was checked"
_NEVER_STARTED = (
    "the program ended before its first CUDA call, and may never have started: compute-sanitizer itself "
    "crashes it where there is no NVIDIA driver. Check `nvidia-smi`"
)


def present(text: str) -> bool:
    return bool(_MARK.search(text)) or any(usage in text for usage in _USAGE)


def read(paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
    log = _Log()
    for path in paths:
        for text in chunks(path):
            log.feed(text)
    return log.reading(returncode)


class _Log:
    """Counts a log's errors and warnings as it is fed, piece by piece."""

    def __init__(self) -> None:
        self.tally = Tally("compute-sanitizer")
        self.banners = self.summaries = self.refusals = 0
        self.seen_errors = self.seen_warnings = 0
        self.usage = self.before_cuda = False

    def feed(self, text: str) -> None:
        self.usage = self.usage or any(usage in text for usage in _USAGE)
        # One bad kernel repeats a few headlines millions of times, so each distinct one is judged once.
        found = _HEADLINE.findall(text)
        if self.tally.full:
            found = [(headline, place[:2]) for headline, place in found]  # no more places will be shown
        for (headline, place), times in Counter(found).items():
            self._headline(headline.rstrip(), place, times)

    def _headline(self, headline: str, place: str, times: int) -> None:
        tally = self.tally
        if headline.endswith("==="):  # the program's own banner
            return
        if headline in _BANNERS:
            self.banners += times
        elif found := _ERRORS.fullmatch(headline):  # "N errors were not printed" is already in this total
            self.summaries += times
            tally.errors += int(found[1]) * times
        elif found := _HAZARDS.fullmatch(headline):
            self.summaries += times
            tally.errors += int(found[1]) * times
            tally.warnings += int(found[2]) * times
        elif _NOT_CHECKED.search(headline):
            self.refusals += times
            self.before_cuda = self.before_cuda or _BEFORE_CUDA in headline
            tally.problem(f"the GPU code was not checked: {headline}. Run the command alone on this GPU")
        elif _PROGRAM_FAILED.search(headline):
            tally.problem(_CRASHED)
        elif _WARNING.match(headline):
            self.seen_warnings += times
            tally.finding(f"{headline} {place}")
        elif _ERROR.match(headline) or place:
            self.seen_errors += times
            tally.finding(f"{headline} {place}")

    def reading(self, returncode: int | None) -> EvidenceReading:
        tally = self.tally
        if self.refusals and not self.seen_errors:
            tally.errors = 0  # the summary counts the tool's own failures as errors
        if self.before_cuda and _CRASHED in tally.problems:
            del tally.problems[_CRASHED]
            tally.problem(_NEVER_STARTED)
        unfinished = self.summaries < max(1, self.banners)
        if unfinished or not tally.errors + tally.warnings:
            tally.errors = max(tally.errors, self.seen_errors)
        tally.warnings = max(tally.warnings, self.seen_warnings)
        if self.usage:
            tally.problem("compute-sanitizer printed its usage and checked nothing. Correct its arguments")
        elif unfinished and not tally.problems:
            tally.problem(
                "the log is truncated: it ends before compute-sanitizer's summary"
                if self.banners or tally.findings
                else "there is no output from compute-sanitizer, so nothing was checked"
            )
        return tally.reading(returncode)
