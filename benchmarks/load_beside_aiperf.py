"""The built-in load beside AIPerf: times on a real llama-server, and what a trial costs beyond its requests.

Usage: load_beside_aiperf.py [RUNS]. It needs `make tools`, and aiperf on PATH or in $AIPERF.
"""

import contextlib
import http.client
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import figure
from servers import ROOT, aiperf, find_aiperf, scripted, send, started

import benchseal
from benchseal.core import load_metrics
from benchseal.kinds.load.client import LoadClient
from benchseal.kinds.load.workload import Workload
from benchseal.store.reader import RunReader
from benchseal.text import duration

LOAD = Workload(concurrency=1, requests=8, input_tokens=8, output_tokens=12, body={"cache_prompt": False})
THEIRS = {"ttft": "time_to_first_token", "tpot": "inter_token_latency"}


@contextlib.contextmanager
def own_clock(url: str, times: dict[str, float]) -> Iterator[None]:
    """Fills in the server's own mean times for the requests inside the block."""

    def totals() -> list[float]:
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
            connection.request("GET", "/metrics")
            found = dict(re.findall(r"^llamacpp:(\w+) (\S+)", connection.getresponse().read().decode(), re.M))
        return [float(found[f"{name}_seconds_total"]) for name in ("prompt", "tokens_predicted")]

    before = totals()
    yield
    prompt, rest = ((after - start) / LOAD.requests for start, after in zip(before, totals(), strict=True))
    times |= {"ttft": prompt, "tpot": rest / (LOAD.output_tokens - 1)}


def on_llama(runs: int) -> float:
    """Each of AIPerf's runs lies between two of benchseal's. Returns AIPerf's overhead."""
    tools, overheads = ROOT / ".tools", []
    flags = ["-m", tools / "smollm2.gguf", "-t", 1, "-c", 512, "-np", 1, "--metrics", "--host", "127.0.0.1"]
    seen: dict[str, list[tuple[dict[str, float], dict[str, float]]]] = {"ours": [], "theirs": []}
    with (
        started(lambda port: [tools / "bin" / "llama-server", *flags, "--port", port]) as url,
        contextlib.closing(LoadClient()) as client,
    ):
        send(client, url, Workload(concurrency=1, requests=1, input_tokens=8, output_tokens=2), -1)
        for who in ["ours", *["theirs", "ours"] * runs]:
            server: dict[str, float] = {}
            with own_clock(url, server):
                if who == "ours":
                    requests = send(client, url, LOAD, 0)
                    means = {name: statistics.fmean(load_metrics.times(name, requests)) for name in THEIRS}
                else:
                    summary, seconds = aiperf(url, LOAD, 0)
                    means = {name: summary[key]["avg"] / 1000 for name, key in THEIRS.items()}
                    overheads.append(seconds - summary["benchmark_duration"]["avg"])
            seen[who].append((means, server))
    for name in THEIRS:
        (ours, our_server), (theirs, their_server) = (
            [statistics.fmean(pair[side][name] for pair in seen[who]) for side in (0, 1)] for who in seen
        )
        figure(
            f"Mean `{name}` on llama-server, apart from AIPerf's",
            100 * abs(ours / theirs - 1),
            "%",
            at_most=5,
            detail=f"{duration(ours)} against {duration(theirs)}; in those same requests the server's own "
            f"clock gave {duration(our_server)} and {duration(their_server)}",
        )
        steady = 100 * abs(ours / our_server / (theirs / their_server) - 1)
        figure(f"The same for `{name}`, each over the server's own clock", steady, "%", at_most=5)
    return statistics.median(overheads)


def our_overhead() -> float:
    """All of a replicate's time but its requests', for each timed trial: checks and records included."""
    with scripted() as old, scripted() as new, tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHSEAL_LOCK_DIR"] = scratch
        (file := Path(scratch, "campaign.toml")).write_text(
            f'name = "overhead"\nvariants.a.url = "{old}"\nvariants.b.url = "{new}"\nmetrics.latency = {{}}\n'
            "load = { concurrency = 4, output_tokens = 12, max_lag = 60 }\n"
            "measure = { blocks = 6, warmup = 0 }"
        )
        job = benchseal.start(file, store=Path(scratch, "store"))
        benchseal.drive(job)
        attempt = RunReader(job.run.folder).completed("measurement-a")
        assert attempt is not None
        sending = sum(load_metrics.span(each.requests) for each in attempt.batches)
        return (attempt.entry.charge - sending) / len(attempt.trials)


if __name__ == "__main__":
    find_aiperf()
    mine, peer = our_overhead(), on_llama(int(sys.argv[1]) if sys.argv[1:] else 1)
    detail = f"{duration(mine)} against {duration(peer)}"
    figure("A trial's overhead, against AIPerf's", mine / peer, at_most=1 / 50, detail=detail)
