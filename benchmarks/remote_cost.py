"""What `--on` costs: the time that it adds to a run on a waiting worker, and sending unchanged weights again.

The server, MinIO and the workers are the tests' own, all on this host.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

from benchseal.config.loader import load
from benchseal.remote.packing import make_package
from benchseal.remote.transfer import send
from benchseal.store.lookup import open_store

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
import remote_workers

RUN = [sys.executable, "-m", "benchseal", "run"]
TINY = """
name = "tiny"
[measure]
blocks = 6
[variants.a]
command = ["true"]
[variants.b]
command = ["true"]
"""


def timed(argv: list[str], folder: Path, env: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run(argv, cwd=folder, env={**os.environ, **env}, capture_output=True, check=True)
    return time.perf_counter() - began


def added_time(lab: remote_workers.Lab, folder: Path, rounds: int, query_seconds: int) -> None:
    """Time whole commands, with and without `--on`, after one run that deploys the flow."""
    worker = lab.worker(f"every-{query_seconds}", env={"PREFECT_WORKER_QUERY_SECONDS": str(query_seconds)})
    timed([*RUN, "--on", worker.pool], folder, lab.env)
    there, here = [], []
    for place in range(rounds):
        here.append(timed([*RUN, "--direct"], folder, {}))
        time.sleep(query_seconds * place / rounds)  # so that the runs meet the worker's polling evenly
        there.append(timed([*RUN, "--on", worker.pool], folder, lab.env))
    lab.kill(worker)
    figure(
        f"Time that `--on` adds to `--direct`, with a worker that looks for work every {query_seconds} s",
        statistics.median(there) - statistics.median(here),
        " s",
        at_most=10,
        detail=f"medians of {rounds}: {statistics.median(there):.1f} s ({min(there):.1f}–{max(there):.1f}) "
        f"against {statistics.median(here):.1f} s",
    )


def sending_again(lab: remote_workers.Lab, folder: Path, megabytes: int) -> None:
    """Time listing, hashing and uploading, before and after an edit to a small file."""
    with (folder / "weights.bin").open("wb") as stream:
        for _ in range(megabytes):
            stream.write(os.urandom(10**6))
    seconds = []
    for edit in range(2):
        (folder / "kernel.py").write_text(f"VERSION = {edit}\n", encoding="utf-8")
        began, store = time.perf_counter(), open_store(lab.store)
        send(make_package(load(folder, look=False), store.root), store)
        seconds.append(time.perf_counter() - began)
    figure(
        f"Sending again with {megabytes:,} MB of unchanged weights, against the first time",
        seconds[1] / seconds[0],
        at_most=0.1,
        detail=f"{seconds[1]:.2f} s against {seconds[0]:.1f} s, to MinIO on loopback",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="real runs for each worker")
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch, "project")
        folder.mkdir()
        (folder / "campaign.toml").write_text(TINY, encoding="utf-8")
        os.environ["BENCHSEAL_WORK_DIR"] = str(Path(scratch, "work"))
        os.environ["PREFECT_HOME"] = str(Path(scratch, "prefect"))
        lab = remote_workers.Lab(stack)
        os.environ |= lab.s3
        for query_seconds in (1, 10) if options.runs else ():
            added_time(lab, folder, options.runs, query_seconds)
        sending_again(lab, folder, options.megabytes)
        sys.stdout = sys.stderr  # the workers' logs, which are printed as they stop


if __name__ == "__main__":
    main()
