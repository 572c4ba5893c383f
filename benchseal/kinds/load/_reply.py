"""One streamed reply, read as its bytes arrive: HTTP/1.1, then server-sent events, then OpenAI's chunks.

The client loads this file by its bare name, since it starts without site-packages. It takes the place of
an HTTP library because every microsecond spent on a chunk delays the clock reading of the next.
"""

import json
import re
from typing import Any

_LONGEST_LINE = 1 << 22
_LONGEST_ERROR = 1 << 16
# SGLang, TensorRT-LLM and others end a stream that they gave up like any other, but for its reason.
_NOT_FINISHED = ("abort", "cancelled", "timeout", "not_finished", "error", "content_filter")
_OVERLOAD = {429: "refused", 503: "refused", 408: "timed-out", 504: "timed-out"}  # by HTTP status
_ONE_EVENT = re.compile(rb"([0-9a-fA-F]{1,4})\r\n(?=data: \{)")
_decode = json.JSONDecoder().raw_decode


class StreamError(Exception):
    """A request has failed. The message ends a sentence that begins with the request."""


def _text(choice: Any) -> str:
    """Return the text of one chunk's choice.

    Reasoning is `reasoning_content` to llama.cpp and SGLang, and `reasoning`, or both, to vLLM.
    """
    if (delta := choice.get("delta")) is None:
        return "" + (choice.get("text") or "")
    text: str = (delta.get("reasoning_content") or delta.get("reasoning") or "") + (
        delta.get("content") or ""
    )
    for call in delta.get("tool_calls") or ():
        function = call.get("function") or {}
        text += (function.get("name") or "") + (function.get("arguments") or "")
    return text


def _count(table: Any, key: str) -> int | None:
    """Return a whole number from a table, such as a count of tokens, if it is a plausible one."""
    value = table.get(key) if isinstance(table, dict) else None
    return value if type(value) is int and 0 <= value < 1 << 40 else None


def _error_message(body: bytes) -> str:
    """Return the message of an error's body, or the whole body if it is not JSON."""
    try:
        found = json.loads(body)
        found = found.get("error", found)
        return str(found if isinstance(found, str) else found.get("message", found))
    except (ValueError, AttributeError, RecursionError):
        return body.decode("utf-8", "replace")


class Reply:
    """Parses one streamed reply, and notes when its text came."""

    def __init__(self) -> None:
        self.first: float | None = None  # when text first came
        self.last: float | None = None  # when text last came, or word that there is no more
        self.done = False
        self.stopped = False  # by the model, and not at the length that was asked for
        self.pieces: list[str] = []
        self.model: str | None = None
        self.overload: str | None = None  # the request's fault, if its error says that the server is too busy
        self._status = 0
        self._streamed = self._chunked = self._finished = False
        self._in_step = False  # the next byte begins an HTTP chunk, and a line
        self._left: int | None = None  # bytes of the body, or of the current HTTP chunk
        self._raw = self._line = b""
        self._usage: Any = None
        self._first_pieces = 0
        self._first_tokens: int | None = None

    def feed(self, data: bytes, now: float) -> None:
        """Parse bytes that arrived at `now`. Raises StreamError as soon as the request has failed."""
        # Nearly every read is one HTTP chunk that holds one event.
        if (
            self._in_step
            and (whole := _ONE_EVENT.match(data))
            and int(whole[1], 16) + (start := whole.end()) + 2 == len(data)
            and data.find(b"\n", start) == len(data) - 4
            and data.endswith(b"\n\n\r\n")
        ):
            self._read_event(data[start + 6 : -4], now)
            return
        data, self._raw = self._raw + data, b""
        while not self._status:
            head, parted, rest = data.partition(b"\r\n\r\n")
            if not b"HTTP/1.".startswith(data[:7]) or (not parted and len(data) > _LONGEST_ERROR):
                raise StreamError("got an answer that is not HTTP/1.1; check the URL's scheme and port")
            if not parted:
                self._raw = data
                return
            self._read_head(head.decode("latin-1"))
            data = rest
        if self._chunked:
            data, ended = self._unchunked(data)
        elif self._left is None:
            ended = False
        else:
            self._left -= len(data)
            ended = self._left <= 0
        if self._streamed:
            self._read_lines(data + b"\n" * ended, now)
        else:
            self._line += data
        if not self.done and (ended or (not self._streamed and len(self._line) > _LONGEST_ERROR)):
            self._end()
        self._in_step = self._chunked and self._streamed and not (self._raw or self._line or self._left)

    def close(self) -> None:
        """Take note that the connection has ended. Raises StreamError unless the reply is whole."""
        if self._status and not self._streamed:
            self._end()
        if not self.done:
            raise StreamError(f"was cut off after {len(self.pieces)} chunks of text")

    def counts(self) -> dict[str, int | None]:
        """Return a finished reply's token counts.

        Some servers leave reasoning out of `completion_tokens` alone.
        """
        usage = self._usage
        prompt, total = _count(usage, "prompt_tokens"), _count(usage, "total_tokens")
        output = max(_count(usage, "completion_tokens") or 0, total - prompt if total and prompt else 0)
        return {
            "input_tokens": prompt,
            "output_tokens": output,
            "first_tokens": self._tokens_at_first(output),
            "cached_tokens": _count(usage.get("prompt_tokens_details"), "cached_tokens"),
        }

    def _tokens_at_first(self, output: int) -> int:
        """Count the tokens that arrived first, as the server did or else by their share of the text.

        A piece is at least one token.
        """
        if self._first_tokens or not self.pieces:
            return min(self._first_tokens or output, output)
        early, lengths = self._first_pieces, list(map(len, self.pieces))
        share = round(output * sum(lengths[:early]) / sum(lengths))
        return max(1, min(max(share, early), output - (len(lengths) - early)))

    def _read_head(self, head: str) -> None:
        """Parse the HTTP status and headers."""
        first, *lines = head.lower().split("\r\n")
        fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        try:
            status = int(first.split()[1])
            self._chunked = "chunked" in fields.get("transfer-encoding", "")
            length = fields.get("content-length")
            self._left = 0 if self._chunked else None if length is None else int(length)
        except (ValueError, IndexError):
            raise StreamError("got a malformed HTTP header") from None
        self._status = status if status >= 200 else 0
        self._streamed = status == 200 and "json" not in fields.get("content-type", "")

    def _unchunked(self, data: bytes) -> tuple[bytes, bool]:
        """Decode HTTP chunked encoding. Return the body's bytes in `data`, and whether the body ended."""
        parts, at, left = [], 0, self._left or 0
        while at < len(data):
            if left:
                parts.append(part := data[at : at + left])
                at, left = at + len(part), left - len(part)
                continue
            end = data.find(b"\r\n", at)
            if end < 0 and len(data) - at < _LONGEST_ERROR:
                self._raw = data[at:]
                break
            if end != at:  # an empty line closes the chunk before
                size = data[at:end].partition(b";")[0].strip()
                if end < 0 or not size or size.strip(b"0123456789abcdefABCDEF"):
                    raise StreamError("got a malformed HTTP chunk")
                if not (left := int(size, 16)):
                    return b"".join(parts), True
            at = end + 2
        self._left = left
        return b"".join(parts), False

    def _read_lines(self, data: bytes, now: float) -> None:
        """Split the body into lines, and parse each event."""
        *lines, self._line = (self._line + data).split(b"\n")
        if len(self._line) > _LONGEST_LINE:
            raise StreamError("got a line that does not end, so the reply is no stream of events")
        for line in lines:
            if line.startswith(b"data:") and not self.done:
                self._read_event(line[5:].strip(), now)
            elif line.startswith(b"error:"):
                raise StreamError(f"got an error in its stream: {_error_message(line[6:])}")

    def _read_event(self, data: bytes, now: float) -> None:
        """Parse one event's text, usage and finish reason."""
        if data in (b"[DONE]", b""):
            return self._end() if data else None
        try:
            event = _decode(data.decode("utf-8", "replace"))[0]
            if event.get("error") or event.get("object") == "error":
                self.overload = _OVERLOAD.get(_count(event.get("error") or event, "code") or 0)
                raise StreamError(f"got an error in its stream: {_error_message(data)}")
            usage = event.get("usage")
            for choice in event.get("choices") or ():
                if text := _text(choice):
                    self._add(text, now, usage, event)
                if reason := choice.get("finish_reason"):
                    if reason in _NOT_FINISHED:
                        raise StreamError(f"was ended by the server, with the reason {reason!r}")
                    self._finished, self.last = True, now  # the last tokens may have had no text
                    self.stopped = reason != "length"
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise StreamError("got an event that is not a chunk of OpenAI's protocol") from None
        if isinstance(usage, dict):
            self._usage = usage
        return None

    def _add(self, text: str, now: float, usage: Any, event: Any) -> None:
        """Keep a piece of text, and the time at which it came."""
        self.pieces.append(text)
        self.last = now
        if self.first is None:
            self.first, self.model = now, str(event.get("model") or "")[:200] or None
        if self.first == now:
            self._first_pieces, self._first_tokens = len(self.pieces), _count(usage, "completion_tokens")

    def _end(self) -> None:
        """Mark the reply as done, or raise StreamError if it is not a whole, counted stream."""
        if self._status != 200:
            self.overload = _OVERLOAD.get(self._status)
            raise StreamError(f"got HTTP status {self._status}: {_error_message(self._line)}")
        if not self._streamed:
            raise StreamError("got one JSON document, and not a stream")
        if not self._finished:
            raise StreamError(f"ended without a finish_reason, after {len(self.pieces)} chunks of text")
        if _count(self._usage, "completion_tokens") is None:
            raise StreamError(
                "ended without a count of its tokens; the server must honour stream_options.include_usage"
            )
        if not self.counts()["output_tokens"]:
            raise StreamError("ended without a single token")
        self.done = True
