"""Run the benchmarks, and write each one's rows into results.md as soon as it ends.

Usage: run.py [SCRIPT…]. With no script it runs them all, or those that were left when it was stopped.
"""

import datetime
import os
import re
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

# These simulate, sleep or count verdicts, so they share the machine. The longest come first.
SIDE_BY_SIDE = [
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
    "time_to_verdict_asleep",
    "layouts",
]
ALONE = [
    "time_to_verdict",
    "drifting_load",
    "overhead",
    "lockstep",
    "lockstep_footprints",
    "bisection",
    "backfill",
    "explain",
    "suites",
    "pytest_suite",
    "function_times",
    "functions_under_load",
    "library_times",
    "ranking --seeds 0 --real 1",
    "optimisation_loop 6 1",
    "load_accuracy",
    "load_beside_aiperf",
    "load_chunks",
    "load_false_verdicts",
    "capacity 1",
    "prefect_cost",
    "remote_cost",
    "shards",
    "install_time",
    "verify_speed",
    "page_cache",
    "monitor_cost",
    "sanitizer_log",
    "spark_audit",
]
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
    listed = [each for each in sorted([*SIDE_BY_SIDE, *ALONE]) if each in sections]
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


def main(scripts: list[str]) -> None:
    everything = [*SIDE_BY_SIDE, *ALONE]
    if unknown := set(scripts) - {*everything, *map(script_of, everything)}:
        raise SystemExit(f"There is no benchmark {', '.join(sorted(unknown))}. results.md lists them.")
    FINISHED.parent.mkdir(exist_ok=True)
    FINISHED.touch()
    finished = FINISHED.read_text("utf-8").splitlines()
    if scripts:
        wanted = [each for each in everything if each in scripts or script_of(each) in scripts]
    else:
        wanted = [each for each in everything if each not in finished]
        if finished:
            print(f"Going on with {len(wanted)} of {len(everything)}. To start afresh, delete {FINISHED}.")
    install_peers(wanted)
    shared = [each for each in wanted if each in SIDE_BY_SIDE]
    with ThreadPoolExecutor((os.cpu_count() or 1) + 1) as pool:
        succeeded = dict(zip(shared, pool.map(run, shared), strict=True))
    succeeded |= {each: run(each) for each in wanted if each in ALONE}
    if failed := [each for each, ok in succeeded.items() if not ok]:
        raise SystemExit(f"These benchmarks failed: {', '.join(failed)}")
    if set(FINISHED.read_text("utf-8").splitlines()) >= set(everything):
        FINISHED.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
