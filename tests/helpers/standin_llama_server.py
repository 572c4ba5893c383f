"""Speaks as much of llama-server as the drill uses, and misbehaves as a real one cannot be made to."""

import argparse
import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("--host", "--port", "--device", "--fault"):
    parser.add_argument(flag)
options, _ = parser.parse_known_args()
tasks = count()
terminated = threading.Event()


def log(*lines):
    os.write(2, "".join(f"{line}\n" for line in lines).encode())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"status": "ok"})

    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        long, task = "\n" in prompt, next(tasks)
        started = f"slot launch_slot_: id  0 | task {task} | processing task"
        ended = f"slot      release: id  0 | task {task} | stop processing"
        if long and options.fault == "refuses":
            self.reply(400, {"error": {"message": "the request exceeds the context size"}})
            return
        if long and options.fault == "crashes":
            os._exit(7)
        if long and options.fault != "quick":
            log(started)
            terminated.wait()
        else:
            log(started, ended)
        answer = "Lyon" if options.fault == "wrong" else "It is Paris."
        self.reply(200, {"choices": [{"message": {"content": answer}}]})
        if terminated.is_set():
            os._exit(0)

    def reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


log(f"pid {os.getpid()}, setting {os.environ.get('LLAMA_ARG_TEMP')}")
if options.fault == "unloadable" or options.device == "Absent0":
    sys.exit("failed to load the model")
if options.fault == "answers-anyway" and not os.path.exists(marker := f"{sys.argv[2]}.started"):
    open(marker, "xb").close()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
if options.device == "none" or options.fault == "falls-back":
    log("load_tensors:   CPU_Mapped model buffer size = 1.00 MiB")
else:
    log(f"load: using device {options.device} (Made-up (TM) GPU) (0000:01:00.0) - 900 MiB free")
    log(
        "load_tensors: offloaded 3/3 layers to GPU",
        f"load_tensors: {options.device} model buffer size = 1 MiB",
    )
ThreadingHTTPServer((options.host, int(options.port)), Handler).serve_forever()
