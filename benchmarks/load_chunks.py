"""How many chunks a second one core reads from 256 streams, beside AIPerf.

Usage: load_chunks.py [RUNS]. It needs aiperf on PATH or in $AIPERF.
"""

import contextlib
import dataclasses
import json
import socket
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
from figures import figure
from servers import aiperf, find_aiperf, send

from benchseal.kinds.load.client import LoadClient
from benchseal.kinds.load.workload import Workload

STREAMS, SECONDS = 256, 1
RATES = [6_400 << step for step in range(7)]
MOST_LAG = 0.01  # as load.max_lag
_MOST_STEPS_DOWN = 3
LOAD = Workload(concurrency=STREAMS, requests=STREAMS, input_tokens=8, output_tokens=1)
HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
    b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
)


def chunk(*choices: object, **rest: object) -> bytes:
    frame = {"id": "chatcmpl-" + "0" * 32, "object": "chat.completion.chunk", "created": 1, "model": "m"}
    event = f"data: {json.dumps({**frame, 'choices': choices, **rest})}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


class Reading(NamedTuple):
    rate: float  # chunks a second, as they were sent
    lag: float  # by which the client's mean latency exceeds the server's
    per_cpu_second: float

    def __str__(self) -> str:
        return f"lag {self.lag * 1000:.1f} ms at {self.rate:,.0f}/s, {self.per_cpu_second:,.0f} a CPU second"


def stream(listener: socket.socket, tokens: int, cpu: Callable[[], float]) -> tuple[float, float, float]:
    """Serve every stream a token at a time. Returns the rate, the mean latency, and the reader's `cpu`."""
    word = chunk({"index": 0, "delta": {"content": " word"}, "finish_reason": None})
    usage = {"prompt_tokens": 8, "completion_tokens": tokens, "total_tokens": tokens + 8}
    last = word + chunk({"index": 0, "delta": {}, "finish_reason": "length"}) + chunk(usage=usage)
    with contextlib.ExitStack() as stack:
        peers = {stack.enter_context(listener.accept()[0]): time.monotonic() for _ in range(STREAMS)}
        time.sleep(0.5)  # a prefill, in which the requests arrive
        for peer in peers:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.recv(1 << 16)
            peer.sendall(HEAD)
        used, began, latencies = cpu(), time.monotonic(), []
        for token in range(1, tokens):
            for peer in peers:
                peer.sendall(word)
            time.sleep(max(0, began + token * SECONDS / tokens - time.monotonic()))
        for peer, arrived in peers.items():
            latencies.append(time.monotonic() - arrived)
            peer.sendall(last)
        seconds = max(SECONDS, time.monotonic() - began)
        time.sleep(0.2)
        used = cpu() - used
        for peer in peers:
            peer.sendall(b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n")
    return STREAMS * tokens / seconds, statistics.fmean(latencies), used


def trial(rate: int, client: LoadClient | None) -> Reading:
    """Without a client, AIPerf reads."""
    workload, pids = dataclasses.replace(LOAD, output_tokens=rate * SECONDS // STREAMS), list[int]()

    def cpu() -> float:
        """Of AIPerf, only the worker counts. Another of its processes parses what that has read."""
        mark = "_client.py" if client else "aiperf worker_"
        family = {" ".join(each.cmdline()): each for each in psutil.Process(*pids).children(recursive=True)}
        (reader,) = (each for name, each in family.items() if mark in name and "manager" not in name)
        return float(sum(reader.cpu_times()[:2]))

    with (
        socket.create_server(("127.0.0.1", 0), backlog=2 * STREAMS) as listener,
        ThreadPoolExecutor(1) as pool,
    ):
        listener.settimeout(180)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        served = pool.submit(stream, listener, workload.output_tokens, cpu)
        if client:
            requests = send(client, url, workload, 0)
            assert [each.chunks for each in requests] == [workload.output_tokens] * STREAMS
            latency = statistics.fmean(each.last - each.sent for each in requests)
        else:
            latency = aiperf(url, workload, 0, pids.append)[0]["request_latency"]["avg"] / 1000
        sent, truth, used = served.result()
    return Reading(sent, latency - truth, STREAMS * workload.output_tokens / used)


def typical(rate: int, client: LoadClient | None, runs: int) -> Reading:
    return sorted((trial(rate, client) for _ in range(runs)), key=lambda each: each.lag)[runs // 2]


def main(runs: int) -> None:
    """benchseal climbs the rates until it lags. AIPerf, which is slow to start, comes down from there."""
    with contextlib.closing(LoadClient()) as client:
        passed: dict[int, Reading] = {}
        for rate in RATES:
            if (reading := typical(rate, client, 3 * runs)).lag > MOST_LAG:
                break
            passed[rate] = reading
            if reading.rate < 0.9 * rate:
                break
    ours = max(passed.values(), default=Reading(0, 0, 0))
    limit = f"then {reading}" if reading.lag > MOST_LAG else "the server could send no more"
    figure(f"Chunks a second with no lag, {STREAMS} streams", ours.rate, "/s", detail=f"{ours}; {limit}")
    for rate in [*reversed(passed)][:_MOST_STEPS_DOWN]:
        if (theirs := typical(rate, None, runs)).lag <= MOST_LAG:
            break
    if passed and theirs.lag <= MOST_LAG and rate == max(passed):
        name = "AIPerf kept up with that too. Chunks a CPU second, against its worker's"
        figure(name, ours.per_cpu_second / theirs.per_cpu_second, at_least=1, detail=str(theirs))
    elif passed:
        name = "The same, against AIPerf" + (" (at least)" if theirs.lag > MOST_LAG else "")
        figure(name, ours.rate / theirs.rate, at_least=1, detail=f"its worker alone: {theirs}")


if __name__ == "__main__":
    find_aiperf()
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
