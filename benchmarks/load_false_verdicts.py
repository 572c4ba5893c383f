"""How often two identical, noisy servers are called different, in whole runs under the stopping rule.

Usage: load_false_verdicts.py [RUNS] [url|service]. With `service`, each start has a speed of its own and
serves three blocks. Several runs share the machine, which adds its noise to the scripted one.
"""

import contextlib
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from figures import count
from servers import SCRIPTED, scripted

import benchseal

SCRIPT = {"ttft": 0.02, "tpot": 0.005, "noise": 0.2}
LOAD = "load = { concurrency = 4, requests = 4, input_tokens = 16, output_tokens = 4, max_lag = 60 }"
_AT_ONCE = {"url": 6, "service": 3}


def one_run(kind: str) -> list[str]:
    """Its verdicts, or nothing if a trial failed, since that would hide a false one."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as servers:
        os.environ["BENCHSEAL_LOCK_DIR"] = scratch
        lines = ['name = "same"', LOAD, "measure.warmup = 0", "budget.reserve = 0"]
        if kind == "url":
            lines += [f'variants.{name}.url = "{servers.enter_context(scripted(**SCRIPT))}"' for name in "ab"]
            lines += ["budget.measurement = 3"]
        else:
            script = [f"{name}={value}" for name, value in (SCRIPT | {"start_noise": 0.1}).items()]
            command = json.dumps([sys.executable, "-S", str(SCRIPTED), "{port}", *script])
            service = f'{{ command = {command}, ready = "tcp://127.0.0.1:{{port}}", grace = 0 }}'
            lines += [f"variants.{name}.service = {service}" for name in "ab"]
            lines += ["budget.measurement = 6", "measure.blocks_per_start = 3"]
        (file := Path(scratch, "campaign.toml")).write_text("\n".join(lines))
        job = benchseal.start(file, store=Path(scratch, "store"))
        result = benchseal.drive(job)
        assert not benchseal.verify(job.run.folder).problems
    sound = all(each.low and "failed" not in each.reason_code for each in result.comparisons)
    return [each.verdict for each in result.comparisons] if sound else []


def main(runs: int, kind: str) -> None:
    with ProcessPoolExecutor(_AT_ONCE[kind]) as pool:
        judged = [verdicts for verdicts in pool.map(one_run, [kind] * runs) if verdicts]
    count(
        f"Identical servers ({kind}) called different in any of three metrics",
        sum(bool({"faster", "slower"} & {*verdicts}) for verdicts in judged),
        len(judged),
        detail=f"{runs - len(judged)} more had no interval",
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2] if sys.argv[2:] else "url")
