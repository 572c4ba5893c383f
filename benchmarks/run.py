"""Run the benchmarks, and write each one's rows into results.md as soon as it ends.

Usage: run.py [NAME…]. A name is a script, a command from the lists below, `simulations` or `others`. With no
name it runs the main list, or what was left of that when it was stopped.
"""

import datetime
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchseal.machine.host import snapshot

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results.md"
FINISHED = HERE.parent / "build" / "bench-finished.txt"  # the commands of an unfinished pass

# What `make bench` runs, within an hour: the chief real runs. Each has the machine to itself.
MAIN = [
    "time_to_verdict",
    "drifting_load",
    "overhead",
    "layouts",
    "function_times",
    "functions_under_load",
    "suites go",
    "bisection",
    "backfill 1 1",
    "capacity 1",
    "remote_cost",
]
# These are seeded, so they give the same on any machine, and may share one. The longest come first.
SIMULATIONS = [
    "suites_simulated",
    "stopping",
    "loop_simulated 1000 lockstep quiet solo",
    "capacity_simulated",
    "bisection_simulated",
    "backfill_simulated",
    "ranking --sizes=",
    "nightly_alerts",
    "slow_starts",
    "memory_verdicts",
    "leak_verdicts",
]
# Each measures one further part of the product, and is for whoever changes that part.
OTHERS = [
    "time_to_verdict_asleep",
    "lockstep",
    "lockstep_footprints",
    "explain",
    "suites google_benchmark",
    "suites criterion",
    "suites vitest",
    "pytest_suite",
    "library_times",
    "ranking --seeds 0 --real 1",
    "optimisation_loop 6 1",
    "load_accuracy",
    "load_beside_aiperf",
    "load_chunks",
    "load_false_verdicts",
    "prefect_cost",
    "shards",
    "install_time",
    "verify_speed",
    "page_cache",
    "monitor_cost",
    "sanitizer_log",
    "spark_audit",
]
ON_A_GPU = ["device_times"]
EVERYTHING = [*SIMULATIONS, *MAIN, *OTHERS, *ON_A_GPU]
GROUPS = {"simulations": SIMULATIONS, "others": OTHERS}
# These peers pin many packages, so each gets an environment of its own.
PEERS = {
    "otava": ("apache-otava==0.8.0", ["nightly_alerts"]),
    "asv": ("asv==0.6.6", ["bisection", "backfill"]),
    "aiperf": ("aiperf==0.13.0", ["load_chunks", "load_beside_aiperf"]),
}
HEADING = "# Every figure\n\n`make bench` writes this page. The [README](README.md) says how to read it.\n"
TABLE = "| Measure | Result | Target | | Detail |\n|---|---|---|---|---|\n"
_writing = threading.Lock()


def script_of(command: str) -> str:
    return command.split()[0]


def install_peers(commands: list[str]) -> None:
    """Install the peers that these commands need under .tools, and name each in a variable such as ASV."""
    if "suites go" in commands and not shutil.which("benchstat"):
        raise SystemExit("benchstat is not on PATH. Run: go install golang.org/x/perf/cmd/benchstat@latest")
    for name, (requirement, scripts) in PEERS.items():
        home = HERE.parent / ".tools" / name
        if name.upper() in os.environ or not any(script_of(each) in scripts for each in commands):
            continue
        if not (home / "bin" / name).exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin" / "pip", "install", "--quiet", requirement], check=True)
        os.environ[name.upper()] = str(home / "bin" / name)


def record(command: str, section: str) -> None:
    """Replace a command's section of the results, and keep those of the other commands."""
    parts = re.split(r"^## `(.*)`\n", RESULTS.read_text("utf-8") if RESULTS.exists() else "", flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {command: section}
    listed = [each for each in sorted(EVERYTHING) if each in sections]
    text = HEADING + "".join(f"\n## `{each}`\n\n{sections[each].strip()}\n" for each in listed)
    RESULTS.write_text(text, encoding="utf-8")


def run(command: str) -> bool:
    """Run one command and record its rows. Return whether it succeeded."""
    script, *arguments = command.split()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as locks:
        done = subprocess.run(
            [sys.executable, HERE / f"{script}.py", *arguments],
            env=os.environ | {"BENCHSEAL_LOCK_DIR": locks},
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=False,
        )
    seconds = time.monotonic() - began
    print(f"{command}, in {seconds:.0f} s:\n{done.stdout}", flush=True)
    if done.returncode:
        return False
    rows = "".join(line for line in done.stdout.splitlines(keepends=True) if line.startswith("|"))
    machine = f"{snapshot(None, None).cpu}, {os.cpu_count()} cores"
    with _writing:
        record(command, f"{machine}; {datetime.date.today()}; took {seconds:.0f} s.\n\n{TABLE}{rows}")
        with FINISHED.open("a", encoding="utf-8") as file:
            print(command, file=file)
    return True


def commands_named(name: str) -> list[str]:
    found = GROUPS.get(name) or [each for each in EVERYTHING if name in (each, script_of(each))]
    if not found:
        raise SystemExit(f"There is no benchmark {name}. results.md lists them.")
    return found


def main(names: list[str]) -> None:
    FINISHED.parent.mkdir(exist_ok=True)
    FINISHED.touch()
    if names:
        wanted = [each for name in names for each in commands_named(name)]
    else:
        wanted = [each for each in MAIN if each not in FINISHED.read_text("utf-8").splitlines()]
        if wanted != MAIN:
            print(f"Going on with {len(wanted)} of {len(MAIN)}. To start afresh, delete {FINISHED}.")
    install_peers(wanted)
    shared = [each for each in wanted if each in SIMULATIONS]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        succeeded = dict(zip(shared, pool.map(run, shared), strict=True))
    succeeded |= {each: run(each) for each in wanted if each not in shared}
    if failed := [each for each, ok in succeeded.items() if not ok]:
        raise SystemExit(f"These benchmarks failed: {', '.join(failed)}")
    if set(FINISHED.read_text("utf-8").splitlines()) >= set(MAIN):
        FINISHED.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
