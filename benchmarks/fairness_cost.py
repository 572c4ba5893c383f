"""What the four fairness checks add to a default `compare --rev`, and what /dev/zero adds to `true`.

The checks' steps and extra runs are timed inside a real comparison, so both meet the same load. The second
revision does half the work. That settles in the fewest blocks even on a busy machine, where a close
comparison would run longer and make the share look smaller.
"""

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
from benchseal.fairness import trailers
from benchseal.kinds.commands.answers import AnswerRecorder
from benchseal.kinds.commands.executor import CommandExecutor
from benchseal.process import Command, Supervisor
from benchseal.revisions import build_record, builds
from benchseal.runner.phases import pilot

ANSWER, TIMESTAMP = "print(42)", "print(time.time_ns())"
# Each project's additions in a trial, what it prints, and its number of other files.
PROJECTS = {
    "one line of output": (2_000_000, ANSWER, 100),
    "10,000 files": (2_000_000, ANSWER, 10_000),
    "a timestamp": (2_000_000, f"{TIMESTAMP}\n{ANSWER}", 100),
    "a timestamp, and ten times the work": (20_000_000, f"{TIMESTAMP}\n{ANSWER}", 100),
    "a timestamp and 200,000 lines": (2_000_000, f"{TIMESTAMP}\nprint(*range(200_000), sep='\\n')", 100),
}
# Recording a build is counted whole, though keeping builds for later runs needs most of it too.
STEPS = {
    "code and input": [
        (pilot, "check_revisions"),
        (builds, "tracked_files"),
        (build_record, "record_build"),
        (trailers, "with_trailers"),
    ],
    "answer and timing": [(CommandExecutor, "check_answers")],
}


class Stopwatch:
    """Adds up the time inside the checks, by name. A step inside another is counted once."""

    def __init__(self) -> None:
        self.seconds, self.is_running = dict.fromkeys(STEPS, 0.0), False

    def timing(self, name, step, sign=1):
        """Wrap a function so that its time is added to `name`, or taken off if `sign` is -1."""

        def timed(*arguments, **options):
            was_running, self.is_running, began = self.is_running, sign > 0, time.perf_counter()
            try:
                return step(*arguments, **options)
            finally:
                if was_running != self.is_running:
                    self.seconds[name] += sign * (time.perf_counter() - began)
                self.is_running = was_running

        return timed

    def timing_recorder(self, run):
        """Wrap `AnswerRecorder.run` so that it counts, but not a trial that the pilot would take anyway."""

        def timed(recorder, begun, command, execute):
            trial = execute if self.is_running else self.timing("answer and timing", execute, -1)
            return self.timing("answer and timing", run)(recorder, begun, command, trial)

        return timed


def timed_comparison() -> tuple[dict[str, float], float]:
    """Run the comparison, and return the seconds of the checks and of the whole."""
    watch = Stopwatch()
    with contextlib.ExitStack() as stack:
        for name, steps in STEPS.items():
            for owner, step in steps:
                stack.enter_context(mock.patch.object(owner, step, watch.timing(name, getattr(owner, step))))
        stack.enter_context(
            mock.patch.object(AnswerRecorder, "run", watch.timing_recorder(AnswerRecorder.run))
        )
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        began = time.perf_counter()
        assert compare(f"{sys.executable} -S work.py", revs=("HEAD~1", "HEAD")) == 0
        whole = time.perf_counter() - began
    assert all(watch.seconds.values()), "a check was not timed"
    return watch.seconds, whole


def share_of_compare(folder: Path, name: str, additions: int, printing: str, files: int) -> None:
    """Make a project with two commits, compare them, and print what the checks added."""
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"]
    subprocess.run([*git, "init", "-q", folder], check=True)
    with contextlib.chdir(folder):
        for place in range(files):
            Path(f"package{place % 100}").mkdir(exist_ok=True)
            Path(f"package{place % 100}/module{place}.py").write_text(f"# {place}\n", encoding="utf-8")
        for work in (additions, additions // 2):
            Path("work.py").write_text(f"import time\nsum(range({work}))\n{printing}\n", encoding="utf-8")
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-qm", "Change"], check=True)
        seconds, whole = timed_comparison()
    checks, parts = sum(seconds.values()), ", ".join(f"{key} {each:.2f} s" for key, each in seconds.items())
    figure(
        f"What the checks add to a default `compare --rev`, with {name}",
        100 * checks / (whole - checks),
        "%",
        at_most=10,
        detail=f"{parts}, of {whole:.1f} s; one run",
    )


def sink() -> None:
    """Compare `true` with its output going to /dev/zero and to /dev/null."""
    zero, null = Command(["true"]), Command(["true"], stdout=Path(os.devnull), stderr=Path(os.devnull))
    with Supervisor() as supervisor:
        walls = [[supervisor.run(each).wall for each in (zero, null, null, zero)] for _ in range(1000)]
    ratio = statistics.median((a + d) / (b + c) for a, b, c, d in walls)
    figure("`true` writing to /dev/zero, against /dev/null", ratio, at_most=1.02, detail="2,000 runs of each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHSEAL_WORK_DIR"] = f"{scratch}/work"
        for place, (name, project) in enumerate(PROJECTS.items()):
            share_of_compare(Path(scratch, str(place)), name, *project)
    sink()
