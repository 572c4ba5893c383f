"""What Prefect costs: a trial's time under the flow, and a campaign's, both against a running server."""

import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from figures import figure

from benchseal.core.fixed_count_rules import estimate_speedup
from benchseal.deployments.server import embedded_server
from benchseal.schemas.samples import read_trials

ROUNDS = 5
TURN_SECONDS = 0.1
GROUP = 10
RUN = [sys.executable, "-m", "benchseal", "run", "--json"]
EMPTY_FLOW = """
from prefect import flow, task

@task
def empty(): ...

@flow
def five():
    for _ in range(5):
        empty()

five()
"""
TRIALS = """
name = "trial"
budget.total = 7200
[measure]
blocks = 8000
[variants.hash]
command = ["sha256sum", "data"]
[variants.sleep]
command = ["sleep", "0.002"]
"""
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
    subprocess.run(argv, cwd=folder, env=env, capture_output=True, check=True)
    return time.perf_counter() - began


def campaign_cost(folder: Path, env: dict[str, str]) -> None:
    """Whole processes, since importing Prefect is most of what either pays."""
    commands = {
        "flow": [*RUN, "tiny.toml"],
        "direct": [*RUN, "tiny.toml", "--direct"],
        "empty": [sys.executable, "empty.py"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name in random.sample(list(commands), len(commands)):
            seconds[name].append(timed(commands[name], folder, env))
    flow, direct, empty = (statistics.median(each) for each in seconds.values())
    figure(
        "Prefect's cost per campaign, against a flow of five empty tasks",
        (flow - direct) / empty,
        at_most=1.5,
        detail=f"flow {flow:.2f} s, --direct {direct:.2f} s, five empty tasks {empty:.2f} s",
    )


def take_turn(roots: list[psutil.Process], seconds: float) -> None:
    """Let these processes and their descendants run for a while, and stop them again."""
    for number, pause in ((signal.SIGCONT, seconds), (signal.SIGSTOP, 0)):
        for root in roots:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in [root, *root.children(recursive=True)]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
        time.sleep(pause)


def sample_files(store: Path) -> list[Path]:
    return sorted(store.glob("*/*/data/measurement-?/samples.jsonl"))


def in_step(folder: Path, env: dict[str, str], server: psutil.Process) -> None:
    """Run the campaign both ways by turns, so that both meet the same drift of the machine.

    The server runs only in the flow's turns. Timers keep wall time, so whatever Prefect and the monitor
    do periodically comes twice as often as it would.
    """
    runs, roots = {}, {}
    for way, flags in (("flow", []), ("direct", ["--direct"])):
        runs[way] = subprocess.Popen(
            [*RUN, "trials.toml", "--store", way, *flags],
            cwd=folder,
            env={**env, "BENCHSEAL_LOCK_DIR": str(folder / f"{way}-lock")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        roots[way] = [psutil.Process(runs[way].pid), *([server] if way == "flow" else [])]
        take_turn(roots[way], 0)
    try:
        while going := [way for way, run in runs.items() if run.poll() is None]:
            done = {
                way: sum(path.read_bytes().count(b"\n") for path in sample_files(folder / way))
                for way in going
            }
            take_turn(roots[min(done, key=done.__getitem__)], TURN_SECONDS)
    finally:
        for process in [server, *server.children(recursive=True)]:
            process.resume()
        for run in runs.values():
            run.kill()
    if any(run.returncode for run in runs.values()):
        raise SystemExit("A run of trials.toml failed.")


def trial_cost(folder: Path, env: dict[str, str], server: psutil.Process) -> None:
    in_step(folder, env, server)
    for variant in ("hash", "sleep"):
        medians = []  # of a few trials each, since a turn's end stretches the trial that it falls in
        for way in ("flow", "direct"):
            trials = (trial for path in sample_files(folder / way) for trial in read_trials(path))
            walls = [each.wall for each in trials if (each.variant, each.kind) == (variant, "trial")]
            medians.append([statistics.median(walls[at : at + GROUP]) for at in range(0, len(walls), GROUP)])
        flow, alone = medians
        ratio = estimate_speedup(flow, alone, better="lower", alpha=0.05, exact=True)
        assert ratio.low
        assert ratio.high
        figure(
            f"A trial ({variant}) under the flow against `--direct`, at the interval's far end",
            100 * max(ratio.high - 1, 1 - ratio.low),
            "%",
            at_most=1,
            detail=f"ratio {ratio.speedup:.4f} ({ratio.low:.4f}–{ratio.high:.4f}), "
            f"{len(flow)} blocks of {GROUP} trials of {statistics.median(alone) * 1e3:.1f} ms",
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, embedded_server(Path(scratch, "home")) as server:
        folder = Path(scratch)
        for name, text in {"empty.py": EMPTY_FLOW, "tiny.toml": TINY, "trials.toml": TRIALS}.items():
            (folder / name).write_text(text, encoding="utf-8")
        (folder / "data").write_bytes(os.urandom(1 << 20))
        env = {**os.environ, "PREFECT_API_URL": server.api_url, "PREFECT_HOME": str(folder / "home")}
        env["PREFECT_API_AUTH_STRING"] = server.credentials.password
        env["BENCHSEAL_STORE"] = str(folder / "store")
        campaign_cost(folder, env)
        trial_cost(folder, env, psutil.Process(server.service.pid))


if __name__ == "__main__":
    main()
