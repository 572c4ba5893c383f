"""How a call on a CUDA device is timed, on a stand-in with a clock of its own. The unit is a microsecond."""

import importlib.util

import pytest
from support import FIXTURES

from benchseal.kinds.functions.worker import devices

FLUSH = 90


class Device:
    def __init__(self, monkeypatch):
        path = FIXTURES / "functions" / "standin_torch.py"
        spec = importlib.util.spec_from_file_location("standin_torch", path)
        self.torch, self.now = importlib.util.module_from_spec(spec), 0
        spec.loader.exec_module(self.torch)
        vars(self.torch).update(_now=self.clock, _sleep=self.work, _log=str, FLUSH_SECONDS=FLUSH)
        monkeypatch.setattr(devices.driver, "hold_streams", self.hold_streams)
        self.cuda = devices.Cuda(self.torch)

    def clock(self):
        return self.now

    def work(self, time):
        self.now += time

    def hold_streams(self, event):
        self.torch.side.busy_until = event.at
        return True

    def time(self, host, kernel, stream="main", waits=False):
        def call():
            self.work(host)
            getattr(self.torch, stream).launch("kernel", kernel)
            if waits:
                self.torch.cuda.synchronize()

        return self.cuda.timed(call, [0], self.clock, queued=self.cuda.only_queues(call, [0]))[0]


@pytest.fixture
def device(monkeypatch):
    return Device(monkeypatch)


@pytest.mark.parametrize("stream", ["main", "side"])
def test_a_launch_overlaps_the_flush_on_any_stream_and_its_kernel_does_not(device, stream):
    assert device.time(host=20, kernel=50, stream=stream) == pytest.approx(50)


def test_a_call_takes_as_long_as_the_host_if_that_is_slower(device):
    assert device.time(host=70, kernel=5) == pytest.approx(70)


def test_a_call_that_waits_for_the_device_is_not_charged_for_the_flush(device):
    assert device.time(host=20, kernel=50, waits=True) == pytest.approx(70)


def test_the_launch_counts_where_the_driver_cannot_hold_every_stream(device, monkeypatch):
    monkeypatch.setattr(devices.driver, "hold_streams", lambda event: False)
    assert device.time(host=20, kernel=50, stream="side") == pytest.approx(70)


def test_the_launch_counts_where_a_second_device_could_start_early(device):
    device.torch.second.launch("kernel", 1)
    assert device.time(host=20, kernel=50, stream="second") == pytest.approx(70)
