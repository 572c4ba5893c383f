"""The audit's memory and time on a 1 GB log, beside sha256sum and grep reading the same."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from figures import figure

from benchseal.process import Command, Outcome, Supervisor

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
from spark_evidence import write_evidence

ROUNDS = 3
LOG = "cpu_v4_server.log"
# One request's worth of log, with a colour code and a byte that is not UTF-8, as real logs have.
REQUEST = b"0.01.343.460 I slot launch_slot_: id  0 | task 5 | processing task, is_child = 0\r\n" + 30 * (
    b"0.01.343.512 \x1b[32mI\x1b[0m slot update_slots: id  0 | task 5 | progress = 0.83, piece = \xc4\r\n"
)


def evidence(folder: Path, megabytes: int) -> int:
    """Write passing evidence whose first log has about this size, and return its number of task starts."""
    per_megabyte = 10**6 // len(REQUEST)
    with (write_evidence(folder) / LOG).open("ab") as log:
        for _ in range(megabytes):
            log.write(REQUEST * per_megabyte)
    return 4 + megabytes * per_megabyte


def run(supervisor: Supervisor, *argv: object) -> Outcome:
    outcome = supervisor.run(Command([str(word) for word in argv]))
    if not outcome.ok:
        raise SystemExit(f"{argv[0]} {outcome.describe()}")
    return outcome


def main() -> None:
    audits, peer = [], []
    with tempfile.TemporaryDirectory() as scratch, Supervisor() as supervisor:
        starts = evidence(folder := Path(scratch, "evidence"), 1000)
        for _ in range(ROUNDS):
            argv = (sys.executable, "-m", "benchseal", "spark", "audit", "--evidence-dir", folder)
            audits.append(run(supervisor, *argv))
            route = json.loads((folder / "audit_report.json").read_bytes())["routes"]["cpu"]
            if route["first_server_task_starts"] != starts:
                raise SystemExit("The audit miscounted the task starts.")
            # grep stops at the first match when its output is /dev/null, hence the pipe.
            script = 'sha256sum "$0" && LC_ALL=C grep -ac "processing task" "$0" | cat'
            peer.append(run(supervisor, "sh", "-c", script, folder / LOG).wall)

    peak = max(one.peak_rss_bytes or 0 for one in audits)
    figure("Spark audit: peak memory on a 1 GB log", peak / 1e6, " MB", at_most=200)
    ours, theirs = statistics.median(one.wall for one in audits), statistics.median(peer)
    detail = f"{ours:.2f} s against {theirs:.2f} s on 1 GB"
    figure("Spark audit: time against sha256sum and one grep", ours / theirs, detail=detail)


if __name__ == "__main__":
    main()
