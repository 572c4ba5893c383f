"""What the load's benchmarks share: loopback servers, benchseal's client, and AIPerf."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchseal.core.load_metrics import Request, due_times
from benchseal.kinds.load.client import LoadClient, Server
from benchseal.kinds.load.workload import Workload, make_prompts
from benchseal.process import Command, Service, free_port

ROOT = Path(__file__).resolve().parent.parent
SCRIPTED = ROOT / "tests" / "helpers" / "scripted_llm.py"
# AIPerf insists on a tokenizer, though it is told to use the server's counts.
_TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"},
}


@contextlib.contextmanager
def started(argv: Callable[[int], Sequence[object]]) -> Iterator[str]:
    """The URL of a server that listens on the port that `argv` is given."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Service(Command([*map(str, argv(port))]), f"{url}/health", 120, grace=1):
        yield url


def scripted(**script: object) -> contextlib.AbstractContextManager[str]:
    settings = [f"{name}={value}" for name, value in script.items()]
    return started(lambda port: [sys.executable, "-S", SCRIPTED, port, *settings])


def send(client: LoadClient, url: str, workload: Workload, seed: int) -> list[Request]:
    asked = make_prompts(workload, seed, "")
    return client.send(Server(url), workload, asked, due_times(workload, seed), 600).requests


def find_aiperf() -> str:
    found = os.environ.get("AIPERF") or shutil.which("aiperf")
    if not found:
        raise SystemExit("Install aiperf in an environment of its own, and put it on PATH or in $AIPERF.")
    return found


def aiperf(
    url: str, workload: Workload, seed: int, on_start: Callable[[int], None] = lambda _: None
) -> tuple[Any, float]:
    """Its summary of the same requests, and the seconds that it took in all. `on_start` gets its pid."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = [json.dumps({"text": each.prompt[0]["content"]}) for each in make_prompts(workload, seed, "")]  # type: ignore[index]
        (folder / "prompts.jsonl").write_text("\n".join(lines))
        snapshot = folder / "hub" / "models--local--words" / "snapshots" / ("0" * 40)
        snapshot.mkdir(parents=True)
        (refs := snapshot.parent.with_name("refs")).mkdir()
        (refs / "main").write_text(snapshot.name)
        (snapshot / "tokenizer.json").write_text(json.dumps(_TOKENIZER))
        (snapshot / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
        extra = {"ignore_eos": True, "temperature": 0, "max_tokens": workload.output_tokens, **workload.body}
        flags = (
            f"profile --url {url} --model m --tokenizer local/words --endpoint-type chat --streaming "
            "--ui none --no-gpu-telemetry --no-server-metrics --use-server-token-count --artifact-dir out "
            "--input-file prompts.jsonl --custom-dataset-type single_turn --workers-max 1 "
            f"--record-processors 1 --concurrency {workload.concurrency} --request-count {workload.requests}"
        )
        env = {**os.environ, "HF_HOME": scratch, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        argv, began = [find_aiperf(), *flags.split(), "--extra-inputs", json.dumps(extra)], time.monotonic()
        with subprocess.Popen(
            argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as peer:
            on_start(peer.pid)
            printed = peer.communicate()[0].decode(errors="replace")
        seconds, path = time.monotonic() - began, folder / "out" / "profile_export_aiperf.json"
        summary = json.loads(path.read_text()) if path.exists() else {}
    if summary.get("request_count", {}).get("avg") != workload.requests:  # it exits 0 when requests fail
        raise SystemExit(f"AIPerf did not complete every request:\n{printed[-3000:]}")
    return summary, seconds
