"""Reading the reports of the runtimes that gcc and clang link in for `-fsanitize`."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchseal.sanitizers.logs import Tally, chunks
from benchseal.schemas.evidence import EvidenceReading

_NAME = r"(?:Address|HWAddress|Leak|Memory|Thread|UndefinedBehavior)Sanitizer"
_REPORT = re.compile(rf"(?:ERROR|WARNING): ({_NAME}: [^\n]*)")
_SUMMARY = re.compile(rf"SUMMARY: ({_NAME}: [^\n]*)")
# The position keeps Go's "panic: runtime error:" out.
_UNDEFINED = re.compile(
    r"^\S[^\n]{0,400}?(?::\d+|<unknown>|\+0x[0-9a-f]+\)): runtime error: [^\n]*", re.MULTILINE
)
_STARTED = re.compile(r"Sanitizer [Ii]nit done|Running under ThreadSanitizer")
_FATAL = re.compile(
    rf"FATAL: {_NAME}[^\n]*|{_NAME}(?: has encountered a fatal error|:? CHECK failed| failed to allocate)"
    r"|ASan runtime does not come first|Shadow memory range interleaves"
)
_HINTS = ("Sanitizer", "ASan runtime", "Shadow memory range")


def present(text: str) -> bool:
    if ": runtime error: " in text and _UNDEFINED.search(text):
        return True
    hinted = any(hint in text for hint in _HINTS)
    return hinted and any(pattern.search(text) for pattern in (_REPORT, _SUMMARY, _STARTED, _FATAL))


def read(paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
    tally = Tally("sanitizer")
    started = False
    for path in paths:
        reports = summaries = 0
        first_report = ""
        for text in chunks(path):
            started = started or bool(_STARTED.search(text))
            if fatal := _FATAL.search(text):
                tally.problem(f"the sanitizer could not do its job: {fatal[0]}")
            for report in _REPORT.findall(text):
                reports += 1
                first_report = first_report or report
            for summary in _SUMMARY.findall(text):  # unlike the headline, it names the source line
                if not summary.startswith("UndefinedBehaviorSanitizer: undefined-behavior"):
                    summaries += 1
                    tally.finding(summary)
            for undefined in _UNDEFINED.findall(text) if ": runtime error: " in text else ():
                tally.errors += 1
                tally.finding(undefined)
        tally.errors += max(reports, summaries)
        if reports and not summaries:
            tally.finding(first_report)
    if not started and not tally.errors and not tally.problems:
        tally.problem(
            "no sanitizer announced itself, so nothing shows that the program was checked. Build it with "
            "-fsanitize=address,undefined or -fsanitize=thread (-fsanitize=undefined alone starts silently)"
        )
    return tally.reading(returncode)
