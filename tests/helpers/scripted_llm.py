"""An OpenAI-compatible server on loopback whose delays, replies and faults are scripted.

Run it as `scripted_llm.py PORT [NAME=VALUE…]`, or use `running(**script)` in a test's own process. A
request's `script` field overrides the script for that request.
"""

import contextlib
import json
import mmap
import random
import socket
import socketserver
import sys
import threading
import time
import zlib

SCRIPT = {
    "ttft": 0.0,  # seconds to the first chunk of text
    "tpot": 0.0,  # seconds a token after that
    "noise": 0.0,  # standard deviation of the log of a request's delays
    "hiccup": 0.0,  # seconds more for every fourth request
    "start_noise": 0.0,  # likewise, of all the delays of one start
    "chunk": 1,  # tokens in each
    "reasoning": 0,  # tokens that come first, as reasoning
    "short": 0,  # tokens fewer than were asked for
    "finish": "length",  # the reason that ends a reply
    "strict": False,  # it rejects the fields that OpenAI's reasoning models do
    "sheds": False,  # it answers 429 when no slot is free
    "health": 0.0,  # seconds that a GET takes
    "voice": "",  # servers with the same one give the same replies
    "babble": None,  # the token from which on every reply is exclamation marks
    "drift": None,  # the token from which on replies differ from other servers'
    "fickle": 0.0,  # the share of replies that are new each time
    "cached": None,  # tokens of each prompt
    "slots": 1000,  # requests that are served at a time
    "key": None,
    "model": "scripted",
    "fault": None,  # status, echo, cut, stall, error, abort, no-usage or exit
    "fault_after": 0,  # requests
    "startup": 0.0,  # seconds
    "memory": 0,  # MiB
    "map": None,  # a file that stays mapped
    "log": None,  # a file that gets each request's body
}
REJECTED = {
    "ignore_eos": "Unknown parameter: 'ignore_eos'.",
    "continuous_usage_stats": "Unknown parameter: 'stream_options.continuous_usage_stats'.",
    "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
}


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            head = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
            fields = {name.lower(): value for name, _, value in (line.partition(": ") for line in head[1:])}
            if not head or head[0].startswith("GET"):
                time.sleep(self.server.script["health"])
                return self.whole(200, {})
            text = self.rfile.read(int(fields["content-length"]))
            arrived, body, server = self.client_address[-1], json.loads(text), self.server
            script = server.script | body.get("script", {})
            with server.lock:
                server.seen.append({"line": head[0], "fields": fields, "body": body})
                fault = script["fault"] if len(server.seen) > script["fault_after"] else None
                script["ttft"] += 0 if len(server.seen) % 4 else script["hiccup"]
                if script["log"]:
                    with open(script["log"], "ab") as log:
                        log.write(text + b"\n")
            if script["key"] and fields.get("authorization") != f"Bearer {script['key']}":
                return self.whole(401, {"error": {"message": f"bad key: {fields.get('authorization')}"}})
            if fault in ("status", "echo"):
                message = "overloaded" if fault == "status" else f"cannot take {text.decode()}"
                return self.whole(503, {"error": {"message": message}})
            for name, message in REJECTED.items():
                if script["strict"] and f'"{name}"' in text.decode():
                    return self.whole(400, {"error": {"message": message}})
            if not server.slots.acquire(blocking=False):
                if script["sheds"]:
                    return self.whole(429, {"error": {"message": "too many requests"}})
                server.slots.acquire()
                arrived = time.monotonic()
            try:
                self.stream(body, script, fault, arrived)
            finally:
                server.slots.release()
        return None

    def whole(self, status, document):
        content = json.dumps(document).encode()
        head = f"HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n"
        self.wfile.write(f"{head}Connection: close\r\n\r\n".encode() + content)

    def send(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def stream(self, body, script, fault, arrived):
        chat = "messages" in body
        prompt = body["messages"][0]["content"] if chat else body["prompt"]
        tokens = (body.get("max_tokens") or body["max_completion_tokens"]) - script["short"]
        voice = random.random() if random.random() < script["fickle"] else script["voice"]
        word = f" {zlib.crc32(f'{voice}{prompt}'.encode()):08x}"
        pace = self.server.pace * random.lognormvariate(0, script["noise"])
        frame = {"object": "chat.completion.chunk" if chat else "text_completion", "model": script["model"]}

        def choice(delta, finish=None):
            content = {"delta": delta} if chat else {"text": delta.get("content", "")}
            self.send(json.dumps({**frame, "choices": [{"index": 0, **content, "finish_reason": finish}]}))

        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
            b"Connection: close\r\n\r\n"
        )
        choice({"role": "assistant", "content": ""})
        for done in range(0, tokens, script["chunk"]):
            size = min(script["chunk"], tokens - done)
            due = arrived + pace * (script["ttft"] + (done + size - 1) * script["tpot"])
            time.sleep(max(0, due - time.monotonic()))
            word = word.upper()[::-1] if done == script["drift"] else word
            word = "!!!!" if done == script["babble"] else word
            choice({"reasoning_content" if done < script["reasoning"] else "content": word * size})
            if fault == "exit":
                threading.Thread(target=self.server.shutdown).start()
            while fault == "stall":
                self.wfile.write(b"8\r\n: ping\n\n\r\n")
                time.sleep(0.02)
            if fault in ("cut", "exit"):
                return
            if fault == "error":
                self.send(json.dumps({"error": {"message": "out of memory"}}))
        choice({}, "abort" if fault == "abort" else script["finish"])
        usage = {"prompt_tokens": len(str(prompt).split()), "completion_tokens": tokens}
        if script["cached"] is not None:
            usage["prompt_tokens_details"] = {"cached_tokens": script["cached"]}
        if fault != "no-usage":
            self.send(json.dumps({**frame, "choices": [], "usage": usage}))
        self.send("[DONE]")
        self.wfile.write(b"0\r\n\r\n")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, port, script):
        assert script.keys() <= SCRIPT.keys()
        self.script, self.seen, self.lock = SCRIPT | script, [], threading.Lock()
        self.slots = threading.Semaphore(self.script["slots"])
        self.pace = random.lognormvariate(0, self.script["start_noise"])
        self.held = [b"x" * (self.script["memory"] << 20)]
        if self.script["map"]:
            with open(self.script["map"], "rb") as file:
                self.held.append(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            zlib.crc32(mapped)
        time.sleep(self.script["startup"])
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def get_request(self):
        """Delays count from the connection, so that starting a thread is part of them."""
        connection, address = super().get_request()
        return connection, (*address, time.monotonic())


@contextlib.contextmanager
def running(tls=None, **script):
    with Server(0, script) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


if __name__ == "__main__":
    pairs = (each.partition("=") for each in sys.argv[2:])
    Server(int(sys.argv[1]), {name: _value(text) for name, _, text in pairs}).serve_forever(0.05)
