"""The time of a campaign in three shards on three workers, against that of the whole on one of them.

Its trials sleep, so the workers can share one host. The server, MinIO and the workers are the tests' own.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
import remote_workers

SHARDS = 3
CAMPAIGN = """
name = "asleep"
[cases]
number = {numbers}
[variants.old]
command = ["sleep", "0.6"]
env = {{ CASE = "{{number}}" }}
[variants.new]
command = ["sleep", "0.3"]
env = {{ CASE = "{{number}}" }}
[[claims]]
variant = "new"
at_least = 1.5
"""


def timed_run(folder: Path, env: dict[str, str], *flags: str) -> float:
    """Time a whole `benchseal run --on`, which must find that the claim holds."""
    argv = [sys.executable, "-m", "benchseal", "run", "--on", "shards", "--json", *flags]
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=folder, env={**os.environ, **env}, capture_output=True, check=True)
    assert [each["status"] for each in json.loads(done.stdout)["claims"]] == ["holds"]
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="real runs of each")
    parser.add_argument("--cases", type=int, default=18)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch, "project")
        folder.mkdir()
        text = CAMPAIGN.format(numbers=list(range(options.cases)))
        (folder / "campaign.toml").write_text(text, encoding="utf-8")
        os.environ["BENCHSEAL_WORK_DIR"] = str(Path(scratch, "work"))
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        lab = remote_workers.Lab(stack)
        for number in range(SHARDS):
            lab.worker(f"worker-{number}", pool="shards")
        split, whole = [], []
        for _ in range(options.runs):
            split.append(timed_run(folder, lab.env, "--shards", str(SHARDS)))
            whole.append(timed_run(folder, lab.env))
        figure(
            f"Time of {SHARDS} shards of sleeping trials, against one run",
            statistics.median(split) / statistics.median(whole),
            at_most=0.45,
            detail=f"{statistics.median(split):.0f} s against {statistics.median(whole):.0f} s, whole "
            f"commands with `--on`, {options.cases} cases at default settings, medians of {options.runs}",
        )


if __name__ == "__main__":
    main()
