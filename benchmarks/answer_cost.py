"""What the answer and timing checks add to a default `compare --rev`, and what /dev/zero adds to `true`."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from figures import figure

from benchseal.cli.compare import compare
from benchseal.kinds.commands.answers import AnswerRecorder
from benchseal.kinds.commands.executor import CommandExecutor
from benchseal.process import Command, Supervisor

WORK = "import time\ntotal = sum(range(2_000_000))\n"
OUTPUTS = {
    "one line": "print(total)",
    "a timestamp too": "print(time.time_ns())\nprint(total)",
    "a timestamp and 200,000 lines": "print(time.time_ns())\nprint(*range(200_000), sep='\\n')",
}


def checks_seconds() -> tuple[float, float]:
    """Run the comparison, and return the seconds of the checks and of the whole."""
    spent, check, run = [], CommandExecutor.check_answers, AnswerRecorder.run

    def timed_check(executor, rehearsed):
        began, earlier = time.perf_counter(), len(spent)
        check(executor, rehearsed)
        spent[earlier:] = [time.perf_counter() - began]

    def timed_run(recorder, begun, command, execute):
        def untimed(given):
            began, found = time.perf_counter(), execute(given)
            spent.append(began - time.perf_counter())
            return found

        began, found = time.perf_counter(), run(recorder, begun, command, untimed)
        spent.append(time.perf_counter() - began)
        return found

    with (
        mock.patch.object(CommandExecutor, "check_answers", timed_check),
        mock.patch.object(AnswerRecorder, "run", timed_run),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        began = time.perf_counter()
        assert compare(f"{sys.executable} -S work.py", revs=("HEAD~1", "HEAD")) == 0
    return sum(spent), time.perf_counter() - began


def share_of_compare(folder: Path, name: str, printing: str) -> None:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org"]
    subprocess.run([*git, "init", "-q", folder], check=True)
    with contextlib.chdir(folder):
        for version in (1, 2):
            Path("work.py").write_text(f"{WORK}{printing}\n# {version}\n", encoding="utf-8")
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-qm", "Change"], check=True)
        checks, whole = checks_seconds()
    figure(
        f"The answer and timing checks in a default `compare --rev` that prints {name}",
        100 * checks / (whole - checks),
        "%",
        at_most=10,
        detail=f"{checks:.2f} s of {whole:.1f} s; one run",
    )


def sink() -> None:
    zero, null = Command(["true"]), Command(["true"], stdout=Path(os.devnull), stderr=Path(os.devnull))
    with Supervisor() as supervisor:
        walls = [[supervisor.run(each).wall for each in (zero, null, null, zero)] for _ in range(1000)]
    ratio = statistics.median((a + d) / (b + c) for a, b, c, d in walls)
    figure("`true` writing to /dev/zero, against /dev/null", ratio, at_most=1.02, detail="2,000 runs of each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHSEAL_WORK_DIR"] = f"{scratch}/work"
        for place, (name, printing) in enumerate(OUTPUTS.items()):
            share_of_compare(Path(scratch, str(place)), name, printing)
    sink()
