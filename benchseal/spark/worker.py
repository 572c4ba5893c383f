"""Start, examine, query and stop one llama-server process, and account for its memory."""

import contextlib
import os
import re
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from benchseal.errors import InputError, OperationError
from benchseal.files import sha256_file, sha256_files, tail
from benchseal.messages import Message
from benchseal.process import Command, Outcome, Supervisor, free_port
from benchseal.process.service import await_ready
from benchseal.process.supervisor import find_program
from benchseal.spark.checks import MEMORY_POOL
from benchseal.spark.profile import DrillSettings, Question, Route
from benchseal.spark.server_log import ServerLog
from benchseal.text import duration, plain, size

GRACE_SECONDS = 5.0
POLL_SECONDS = 0.005
_LOG_LAG_SECONDS = 10.0  # the server writes its log from a thread of its own
_LIBRARY = re.compile(r"(lib)?(llama|ggml|mtmd).*\.(so(\.\d+)*|dll|dylib)", re.I)


class MemoryLedger:
    """Accounts for the memory that a drill has promised to its servers.

    A reservation is made before a server starts, and returned only once the server is seen to be gone.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity = capacity_bytes
        self._held: dict[str, int] = {}
        self._quarantined: set[str] = set()

    def reserve(self, owner: str, amount: int) -> None:
        free = self._capacity - sum(self._held.values())
        if amount > free:
            raise OperationError(
                f"The server needs {size(amount)} and {size(free)} is unreserved, so it was not started. "
                "Check memory_overhead_bytes and memory_capacity_bytes under [drill] in the profile."
            )
        self._held[owner] = amount

    def settle(self, owner: str, *, gone: bool) -> None:
        """Return the owner's memory, or quarantine it while any of its processes may still hold it."""
        if gone:
            self._held.pop(owner, None)
            self._quarantined.discard(owner)
        else:
            self._quarantined.add(owner)

    def snapshot(self) -> dict[str, object]:
        """Return the state as a report records it."""
        return {
            "capacities": {MEMORY_POOL: self._capacity},
            "reserved": {MEMORY_POOL: sum(self._held.values())},
            "owners": sorted(self._held),
            "quarantined": sorted(self._quarantined),
        }


@dataclass(frozen=True)
class ServerSetup:
    """The server program, the model, and the settings to serve it with."""

    server: Path
    model: Path
    route: Route
    settings: DrillSettings

    @classmethod
    def locate(cls, server: Path | str, model: Path, route: Route, settings: DrillSettings) -> Self:
        """Find the server and check that the model is a GGUF file, or raise InputError."""
        program = find_program(str(server), Path.cwd(), os.environ)
        if program is None:
            raise InputError(Message("no-llama-server", server=str(server)))
        try:
            with model.open("rb") as stream:
                magic = stream.read(4)
        except OSError as error:
            raise InputError(f"Cannot read the model {model}: {error.strerror}. Check the path.") from None
        if magic != b"GGUF":
            raise InputError(f"{model} is not a GGUF file. Download it again, or convert it.")
        return cls(program, model.absolute(), route, settings)

    @property
    def demand_bytes(self) -> int:
        return self.model.stat().st_size + self.settings.memory_overhead_bytes

    @property
    def capacity_bytes(self) -> int:
        return self.settings.memory_capacity_bytes or psutil.virtual_memory().total

    def argv(self, port: int) -> list[str]:
        on_cpu = self.route.device == "cpu"
        default_layers = 0 if on_cpu else 999
        layers = self.route.offloaded_layers[0] if self.route.offloaded_layers else default_layers
        return [
            *(str(self.server), "-m", str(self.model), "-c", str(self.settings.context_tokens)),
            *("--device", "none" if on_cpu else self.route.device, "-ngl", str(layers)),
            *self.settings.server_args,
            *self.route.server_args,
            *(
                "-np",
                "1",
                "--fit",
                "off",
                "-lv",
                "4",
                "--no-webui",
                "--host",
                "127.0.0.1",
                "--port",
                str(port),
            ),
        ]


@dataclass(frozen=True)
class Reply:
    """The model's answer, the seconds that the request took, and the server's `usage` object."""

    answer: str
    wall_seconds: float
    usage: object


class Worker:
    """A server that is ready inside the `with` block. After it, none of its processes is left."""

    def __init__(self, setup: ServerSetup, ledger: MemoryLedger, log_path: Path) -> None:
        self.generation = uuid.uuid4().hex
        self.log_path = log_path
        self._setup, self._ledger = setup, ledger
        self._log = ServerLog()
        self._processes: list[psutil.Process] = []
        self._sent = 0

    def __enter__(self) -> Self:
        setup = self._setup
        self._hashes = sha256_files([setup.model, setup.server])
        port = free_port()
        self._url, self._argv = f"http://127.0.0.1:{port}", setup.argv(port)
        # LLAMA_ARG_* and similar variables would change the server without a trace in the evidence.
        env = {name: value for name, value in os.environ.items() if not name.upper().startswith("LLAMA_")}
        command = Command(self._argv, env=env, stdout=self.log_path, stderr=self.log_path)
        with contextlib.ExitStack() as stack:
            self._ledger.reserve(self.generation, setup.demand_bytes)
            stack.callback(self._settle)
            self._supervisor = stack.enter_context(Supervisor())
            began = time.perf_counter()
            self._pid = self._supervisor.start(command)
            self._track_processes()
            await_ready(
                self._supervisor, f"{self._url}/health", setup.settings.startup_timeout, self.log_path
            )
            self.startup_seconds = time.perf_counter() - began
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._cleanup:
            if kind is None:
                self.stop()

    def log(self) -> ServerLog:
        """Read what the server has added to its log, and return the whole."""
        self._log.catch_up(self.log_path)
        return self._log

    def plan(self) -> dict[str, Any]:
        """Return the execution plan: what runs and where the model lies, by the process and its log."""
        self._await_log("where it put the model", lambda log: log.buffers)
        log, setup = self.log(), self._setup
        self._track_processes()
        resident = None
        with contextlib.suppress(psutil.Error):
            resident = sum(process.memory_info().rss for process in self._processes)
        return {
            "worker_generation": self.generation,
            "worker_pid": self._pid,
            "command": self._argv,
            "model_sha256": self._hashes[0],
            "server_sha256": self._hashes[1],
            "server_libraries": self._libraries(),
            "requested_device": setup.route.device,
            "expected_device_name": ", ".join(log.device_names.values()) or None,
            "offloaded_layers": list(max(log.offloads, default=())),
            "model_buffer_devices": log.buffer_devices,
            "all_model_buffers": sorted(log.buffers),
            "loaded_rss_bytes": resident,
            "reserved_bytes": self._ledger.snapshot()["reserved"],
            "memory_pool": MEMORY_POOL,
            "memory_overhead_bytes": setup.settings.memory_overhead_bytes,
            "context_tokens": setup.settings.context_tokens,
            "max_new_tokens": setup.settings.max_new_tokens,
        }

    def device(self) -> str:
        """Return where the model is, which need not be where it was asked to go."""
        log = self.log()
        return ",".join(log.device_names or log.buffer_devices) if log.buffer_devices else "cpu"

    def send(self, question: Question) -> Future[Reply]:
        """Ask in the background. The connection stays open until the server answers or goes."""
        future: Future[Reply] = Future()

        def deliver() -> None:
            try:
                future.set_result(self._post(question))
            except Exception as error:
                future.set_exception(error)

        self._sent += 1
        threading.Thread(target=deliver, daemon=True).start()
        return future

    def ask(self, case: str, question: Question) -> dict[str, Any]:
        """Ask, and return a report's row once the log has the task too."""
        future = self.send(question)
        while not future.done():  # Windows cannot interrupt a wait that has no limit
            time.sleep(POLL_SECONDS)
        reply = future.result()
        self._await_log("the request's task", lambda log: min(log.task_starts, log.task_ends) >= self._sent)
        return {
            "case": case,
            "answer": reply.answer,
            "expected": question.answer,
            "correct": question.accepts(reply.answer),
            "wall_s": reply.wall_seconds,
            "stage_event": {"request_id": f"{case}-{self._sent}", "worker_generation": self.generation},
            "metrics": {"usage": reply.usage},
        }

    def check_alive(self) -> None:
        if outcome := self._supervisor.wait(0):
            raise OperationError(f"The server {outcome.describe()} by itself. See {self.log_path}.")

    def stop(self) -> Outcome:
        """Terminate the server, kill it if that is not enough, and settle its reservation."""
        self._track_processes()
        outcome = self._supervisor.stop(GRACE_SECONDS)
        self._settle()
        return outcome

    def gone(self) -> bool:
        """Whether the operating system, and not merely the supervisor, knows none of its processes."""
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    return False
        return True

    def _settle(self) -> None:
        self._ledger.settle(self.generation, gone=self.gone())

    def _track_processes(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._processes = self._processes or [psutil.Process(self._pid)]
            children = self._processes[0].children(recursive=True)
            self._processes += [child for child in children if child not in self._processes]

    def _libraries(self) -> dict[str, str] | None:
        """Hash the loaded libraries, which hold most of llama-server.

        Return None if they cannot be listed.
        """
        try:
            maps = [entry for process in self._processes for entry in process.memory_maps()]
            paths = sorted({Path(entry.path) for entry in maps})
            return {path.name: sha256_file(path) for path in paths if _LIBRARY.fullmatch(path.name)}
        except (AttributeError, OSError, psutil.Error):  # macOS has no memory_maps
            return None

    def _await_log(self, what: str, shows: Callable[[ServerLog], object]) -> None:
        deadline = time.monotonic() + _LOG_LAG_SECONDS
        while not shows(self.log()):
            self.check_alive()
            if time.monotonic() >= deadline:
                raise OperationError(
                    f"{self.log_path} does not show {what}, so the drill cannot follow this server. "
                    "Use a llama-server that logs it at -lv 4."
                )
            time.sleep(POLL_SECONDS)

    def _post(self, question: Question) -> Reply:
        import httpx

        settings = self._setup.settings
        request = {
            "messages": [{"role": "user", "content": question.text()}],
            "temperature": 0,
            "max_tokens": settings.max_new_tokens,
            "cache_prompt": False,  # a cached prompt is over before it can be cancelled
            "chat_template_kwargs": {"enable_thinking": False},
        }
        try:
            with httpx.Client(timeout=settings.request_timeout, trust_env=False) as client:
                began = time.perf_counter()
                response = client.post(f"{self._url}/v1/chat/completions", json=request)
                wall = time.perf_counter() - began
        except httpx.TimeoutException:
            raise OperationError(
                f"The server gave no answer in {duration(settings.request_timeout)}. "
                "Raise request_timeout under [drill] in the profile."
            ) from None
        except httpx.HTTPError as error:
            raise OperationError(
                f"The server dropped a request ({error}). Its log ends:\n{tail(self.log_path, 600)}"
            ) from None
        try:
            body = response.json()
            answer = body["choices"][0]["message"]["content"] or ""
            return Reply(plain(answer.strip()), wall, body.get("usage"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise OperationError(
                f"The server refused a request with status {response.status_code}: {response.text[:300]}"
            ) from None
