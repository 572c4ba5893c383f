"""The messages between benchseal and its child processes."""

import io
import marshal
import os
import threading

import pytest

from benchseal.process import _protocol


def test_messages_larger_than_a_pipe_arrive_whole_and_in_order():
    messages = [{"argv": os.urandom(1 << 20), "name": "\udcff"}, ("stop", 0.5), ""]
    reading, writing = os.pipe()

    def send_all():
        for message in messages:
            _protocol.send(writing, message)
        os.close(writing)

    sender = threading.Thread(target=send_all)
    sender.start()
    assert [_protocol.receive(reading) for _ in range(4)] == [*messages, None]
    sender.join()
    os.close(reading)


def test_a_message_may_come_a_byte_at_a_time_and_the_next_is_left_unread():
    stream = io.BytesIO(_protocol.encode([1, 2]) + b"next")
    assert marshal.loads(_protocol.read_body(lambda _: stream.read(1))) == [1, 2]
    assert stream.read() == b"next"


@pytest.mark.parametrize("length", [0, 3, 8, 10])
def test_a_message_that_is_cut_short_is_the_end(length):
    assert _protocol.read_body(io.BytesIO(_protocol.encode("some text")[:length]).read) is None


def test_a_false_length_reserves_no_memory():
    reading, writing = os.pipe()
    os.write(writing, b"\xff" * 20)
    os.close(writing)
    assert _protocol.receive(reading) is None
    os.close(reading)
