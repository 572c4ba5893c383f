"""What Prefect adds to a campaign, beside a flow of five empty tasks, both against a running server."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

from benchseal.deployments.server import embedded_server

ROUNDS = 5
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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, embedded_server(Path(scratch, "home")) as server:
        folder = Path(scratch)
        for name, text in {"empty.py": EMPTY_FLOW, "tiny.toml": TINY}.items():
            (folder / name).write_text(text, encoding="utf-8")
        env = {**os.environ, "PREFECT_API_URL": server.api_url, "PREFECT_HOME": str(folder / "home")}
        env["PREFECT_API_AUTH_STRING"] = server.credentials.password
        env["BENCHSEAL_STORE"] = str(folder / "store")
        campaign_cost(folder, env)


if __name__ == "__main__":
    main()
