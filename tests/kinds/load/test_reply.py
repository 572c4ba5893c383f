"""Reading a stream, at times that the test chooses."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.kinds.load._reply import Reply, StreamError

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(delta=None, finish=None, **rest):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return b"data: %s\n\n" % json.dumps({"choices": choices, **rest}, ensure_ascii=False).encode()


def ending(tokens, **usage):
    counts = {"prompt_tokens": 10, "completion_tokens": tokens, **usage}
    return event({}, "length") + event(usage=counts) + b"data: [DONE]\n\n"


def chunked(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read(*arrivals):
    """The n-th arrival comes at n seconds."""
    reply = Reply()
    reply.feed(HEAD, 0.0)
    for now, data in enumerate(arrivals, 1):
        reply.feed(chunked(data), float(now))
    return reply


@pytest.mark.parametrize("empty", [{"role": "assistant", "content": ""}, {"content": None}, {}])
def test_a_first_chunk_with_no_text_is_no_first_token(empty):
    reply = read(event(empty), b": ping\n\n", event({"content": "a"}), event({"content": "b"}) + ending(2))
    assert (reply.first, reply.last, reply.done) == (3, 4, True)


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "hm"},
        {"reasoning": "hm"},
        {"reasoning": "hm", "reasoning_content": "hm"},
        {"tool_calls": [{"index": 0, "function": {"name": "h", "arguments": "m"}}]},
    ],
)
def test_reasoning_and_tool_calls_are_tokens(delta):
    reply = read(event(delta), event({"content": "a"}) + ending(2))
    assert (reply.first, reply.pieces) == (1, ["hm", "a"])


def test_reasoning_that_only_the_total_includes_is_counted():
    assert read(event({"content": "a"}), ending(2, total_tokens=42)).counts()["output_tokens"] == 32


def test_tokens_without_text_at_the_end_take_their_time():
    assert read(event({"content": "a"}), event({"content": "b"}), event({}), ending(4)).last == 4


def test_the_first_chunks_tokens_are_the_servers_count_or_its_share_of_the_text():
    def first(*arrivals):
        return read(*arrivals).counts()["first_tokens"]

    one, four = event({"content": "abc"}), event({"content": "abc" * 4})
    assert first(four, four, ending(8)) == 4
    assert first(one, four, four, ending(9)) == 1
    assert first(four, one, one, ending(3)) == 1  # a long word
    assert first(one * 3, one, ending(4)) == 3
    assert first(event({"content": "a"}, usage={"completion_tokens": 5}), four, ending(8)) == 5


def test_cache_hits_are_none_unless_reported():
    text = event({"content": "a"})
    assert read(text, ending(1, prompt_tokens_details=None)).counts()["cached_tokens"] is None
    assert read(text, ending(1, prompt_tokens_details={"cached_tokens": 7})).counts()["cached_tokens"] == 7


@given(st.lists(st.integers(1, 40), min_size=1), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 300))
def test_any_division_into_packets_reads_the_same(sizes, newline, frame):
    body = event({"content": "é\u2028data: [DONE]\n\n"}) + event({"content": "🙂"}) + ending(2)
    body = body.replace(b"\n", newline)
    frames = b"".join(chunked(body[at : at + frame]) for at in range(0, len(body), frame))
    rest, reply, step = b"HTTP/1.1 100 Continue\r\n\r\n" + HEAD + frames + b"0\r\n\r\n", Reply(), 0
    while rest:
        size, step = sizes[step % len(sizes)], step + 1
        reply.feed(rest[:size], step)
        rest = rest[size:]
    assert (reply.done, reply.pieces) == (True, ["é\u2028data: [DONE]\n\n", "🙂"])


def test_a_body_that_ends_with_its_connection_is_read_too():
    reply = Reply()
    reply.feed(b"HTTP/1.0 200 OK\r\n\r\n" + event({"content": "a"}) + ending(1), 1.0)
    assert reply.done


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        (b"", "cut off after 1 chunks"),
        (event({}, "length"), "cut off"),
        (b"data: [DONE]\n\n", "without a finish_reason"),
        (event({}, "length") + b"data: [DONE]\n\n", "include_usage"),
        (ending(0), "without a single token"),
        (event({}, "abort") + ending(1), "'abort'"),
        (event({}, "cancelled") + ending(1), "'cancelled'"),
        (event({}, "timeout") + ending(1), "'timeout'"),
        (b'data: {"error": {"message": "boom"}}\n\n' + ending(1), "boom"),
        (b'data: {"object": "error", "message": "boom"}\n\n' + ending(1), "boom"),
        (b'error: {"message": "boom"}\n\n' + ending(1), "boom"),
        (b'data: {"choices": [{"delta": {"content": 5}}]}\n\n', "not a chunk"),
        (b"data: {\n\n", "not a chunk"),
    ],
)
def test_a_stream_that_does_not_end_well_fails(rest, complaint):
    with pytest.raises(StreamError, match=complaint):
        read(event({"content": "a"}) + rest).close()


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b'HTTP/1.1 404 No\r\nContent-Length: 14\r\n\r\n{"error":"no"}', "status 404: no"),
        (b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", "status 307"),
        (b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}", "not a stream"),
        (b"SSH-2.0\r\n", "not HTTP"),
        (HEAD + b"-5\r\n", "malformed"),
    ],
)
def test_an_answer_that_is_no_stream_fails_at_once(answer, complaint):
    with pytest.raises(StreamError, match=complaint):
        Reply().feed(answer, 1.0)


@pytest.mark.parametrize(("status", "overload"), [(429, "refused"), (504, "timed-out"), (500, None)])
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_error_that_means_overload_is_told_from_others(status, overload, in_stream):
    streamed = HEAD + chunked(event(error={"message": "no", "code": status}))
    reply = Reply()
    with pytest.raises(StreamError):
        reply.feed(streamed if in_stream else b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status, 0.0)
    assert reply.overload == overload
