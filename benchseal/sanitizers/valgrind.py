"""Reading valgrind's text log, for memcheck, helgrind and drd. Its profilers count as recorded."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchseal.sanitizers.logs import Tally, chunks
from benchseal.schemas.evidence import EvidenceReading

_PREFIX = r"==(?:[\d:.]{1,20} )?(\d{1,10})== "  # the optional part is --time-stamp
# A headline, with the top of its stack and the first caller.
_HEADLINE = re.compile(
    rf"{_PREFIX}(\S[^\n]*)(?:\n==[^\n=]*== Locks held[^\n]*)?"
    r"(?:\n==[^\n=]*==    at 0x\w+: ([^\n]*)(?:\n==[^\n=]*==    by 0x\w+: ([^\n]*))?)?"
)
_MARK = re.compile(r"== (?:Using Valgrind-|ERROR SUMMARY: \d+ errors from |   at 0x[0-9A-F]+: )")
_FATAL = re.compile(r"^(?:valgrind|vex \S+): +(\S[^\n]*)", re.MULTILINE)
_SUMMARY = re.compile(r"ERROR SUMMARY: ([\d,]{1,20}) errors from")
_PROFILER = re.compile(r"(?:Callgrind|Cachegrind|Massif|DHAT), a ")
_NOT_AN_ERROR = re.compile(
    r"Thread #\d+ was created|This conflicts with|Other segment|Allocation context|.* are still reachable"
)


def present(text: str) -> bool:
    return bool(_MARK.search(text)) or text.startswith("valgrind: ") or "\nvalgrind: " in text


def read(paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
    tally = Tally("valgrind")
    running: set[str] = set()
    totals: dict[str, int] = {}  # by process: with -v or -s the summary is printed twice
    seen, profiled = 0, False
    for text in (text for path in paths for text in chunks(path)):
        if fatal := _FATAL.search(text):
            tally.problem(f"valgrind could not run the program: {fatal[1]}")
        for pid, headline, top, caller in _HEADLINE.findall(text):
            if headline.startswith("Using Valgrind-"):
                running.add(pid)
            elif found := _SUMMARY.match(headline):
                totals[pid] = max(totals.get(pid, 0), int("0" + found[1].replace(",", "")))
                running.discard(pid)
            elif _PROFILER.match(headline):
                profiled = True
            elif headline.startswith(("Process terminating", "valgrind: ", "Valgrind: ")):
                tally.problem(f"the program did not finish, so only part of it was checked: {headline}")
            elif top and not _NOT_AN_ERROR.match(headline):
                seen += 1
                tally.finding(f"{headline} at {caller if caller and 'vgpreload' in top else top}")
    tally.errors = sum(totals.values())
    if not profiled and (running or not totals):
        tally.errors = max(tally.errors, seen)
        if running:
            tally.problem("the log is truncated: a process ends before valgrind's summary")
        elif not seen and not tally.problems:
            tally.problem("there is no summary from valgrind, so nothing shows that it checked the program")
    return tally.reading(returncode, "recorded" if profiled and not totals else "clean")
