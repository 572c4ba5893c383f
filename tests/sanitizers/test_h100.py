"""What NVIDIA's tools wrote on a real H100."""

import pytest
from support import FIXTURES

from benchseal.machine.smi import read_smi
from benchseal.sanitizers import detect
from benchseal.sanitizers.presets import NCU_METRICS

H100 = FIXTURES / "tools" / "h100"


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_a_sound_kernel_is_clean(tool):
    assert detect([H100 / f"{tool}.log"], 0).status == "clean"


def test_an_overrun_is_a_finding_although_it_ends_the_program():
    reading = detect([H100 / "memcheck-overrun.log"], 99)
    assert (reading.status, reading.errors) == ("findings", 2)
    assert "cuda.cu:99" in repr(reading.findings[0])


def test_ncu_gives_every_metric_of_the_preset():
    reading = detect([H100 / "ncu.log"], 0)
    (kernel,) = reading.kernels
    assert (reading.status, kernel.launches, kernel.mean_ns) == ("recorded", 8, 131_352)
    assert set(kernel.metrics) == set(NCU_METRICS.values()) - {"duration_ns"}
    assert kernel.metrics["l2_bytes"] == 48_852_044


@pytest.mark.parametrize("name", ["nvidia-smi.txt", "nvidia-smi.xml"])
def test_an_idle_card_is_not_throttled(name):
    state = read_smi(H100 / name)
    (device,) = state.devices
    assert (state.driver, device.name) == ("580.178.04", "NVIDIA H100 80GB HBM3")
    assert (device.sm_clock_mhz, device.throttle_reasons, device.processes) == (345, [], [])
