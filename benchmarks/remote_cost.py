"""What `--on` costs: the time that it adds to a run on a waiting worker, and sending unchanged weights again.

The server, MinIO and the workers are the tests' own, all on this host.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from figures import figure
from prefect_cost import RUN, TINY, timed

from benchseal.config.loader import load
from benchseal.remote.packing import make_package
from benchseal.remote.transfer import send
from benchseal.store.lookup import open_store

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
import remote_workers


def added_time(lab: remote_workers.Lab, folder: Path, rounds: int, *, plain: bool) -> None:
    """Time whole commands, with and without `--on`, after one run that deploys the flow."""
    worker, query_seconds = lab.worker("plain" if plain else "own", plain=plain), 10 if plain else 1
    which = "`prefect worker start` at its defaults" if plain else "`benchseal worker`"
    sender = os.environ | lab.env
    timed([*RUN, "--on", worker.pool], folder, sender)
    there, here = [], []
    for place in range(rounds):
        here.append(timed([*RUN, "--direct"], folder, dict(os.environ)))
        time.sleep(query_seconds * place / rounds)  # so that the runs meet the worker's polling evenly
        there.append(timed([*RUN, "--on", worker.pool], folder, sender))
    lab.kill(worker)
    figure(
        f"Time that `--on` adds to `--direct`, with {which}",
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
        for plain in (False, True) if options.runs else ():
            added_time(lab, folder, options.runs, plain=plain)
        sending_again(lab, folder, options.megabytes)


if __name__ == "__main__":
    main()
