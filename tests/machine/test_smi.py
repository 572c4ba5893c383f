import pytest
from support import sample

from benchseal.errors import InputError
from benchseal.machine.smi import looks_like_smi, read_smi

HEAD = "\n==============NVSMI LOG==============\n\nDriver Version : 550.1\nAttached GPUs : 2\n"
GPU = r"""GPU 00000000:0{0}:00.0
    Product Name                : Test {0}
    GPU UUID                    : GPU-{0}
    Clocks Throttle Reasons
        Idle                    : Not Active
        HW Slowdown             : Active
            HW Thermal Slowdown : Active
    Temperature
        GPU Current Temp        : N/A
    Clocks
        SM                      : 900 MHz
    Max Clocks
        SM                      : 1800 MHz
    Processes
        Process ID              : 4{0}
            Type                : C+G
            Name                : C:\Apps\game: two.exe
            Used GPU Memory     : Not available in WDDM driver model
"""
TEXT = HEAD + GPU.format(1) + GPU.format(2)
XML = """<?xml version="1.0" ?>
<nvidia_smi_log><driver_version>550.1</driver_version><gpu><uuid>GPU-1</uuid>
<clocks_event_reasons><clocks_event_reason_sw_power_cap>Active</clocks_event_reason_sw_power_cap>
</clocks_event_reasons><processes>
</processes></gpu></nvidia_smi_log>"""


def read(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "log"
    path.write_bytes(content.encode(encoding))
    return read_smi(path)


@pytest.mark.parametrize(
    ("name", "driver", "clock", "temperature", "idle", "processes"),
    [
        ("h100-idle.txt", "590.48.01", 345, 41, True, 0),
        ("h100-load.txt", "590.48.01", 1980, 59, False, 3),
        ("rtx2080-driver-610.txt", "610.57.04", 2070, 38, False, 4),
        ("tesla-t4.xml", "515.105.01", 585, 40, False, 2),
        ("rtx4000-ada.xml", "595.84", 210, 38, True, 4),
    ],
)
def test_real_logs(name, driver, clock, temperature, idle, processes):
    path = sample(f"nvidia-smi/{name}")
    assert looks_like_smi(path.read_text(encoding="utf-8")[:200])
    state = read_smi(path)
    (device,) = state.devices
    assert (state.driver, state.problems, device.throttle_reasons) == (driver, [], [])
    assert (device.sm_clock_mhz, device.temperature_c, device.idle) == (clock, temperature, idle)
    assert len(device.processes) == processes


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\n", "utf-8-sig")])
def test_text_with_two_throttled_devices(tmp_path, newline, encoding):
    state = read(tmp_path, TEXT.replace("\n", newline), encoding)
    assert (state.used_uuids(), state.problems) == (["GPU-1", "GPU-2"], [])
    device = state.devices[1]
    assert (device.sm_clock_mhz, device.max_sm_clock_mhz, device.temperature_c) == (900, 1800, None)
    assert device.throttle_reasons == ["hw_slowdown", "hw_thermal_slowdown"]
    assert [(p.pid, p.name, p.memory_mb) for p in device.processes] == [(42, r"C:\Apps\game: two.exe", None)]


def test_xml(tmp_path):
    (device,) = read(tmp_path, XML).devices
    assert (device.uuid, device.throttle_reasons, device.processes) == ("GPU-1", ["sw_power_cap"], [])


@pytest.mark.parametrize(
    "content",
    [
        HEAD,
        HEAD + GPU.format(1),
        TEXT[: TEXT.rindex("    Max Clocks")],
        TEXT[: TEXT.rindex("        Process ID")],
        TEXT[: TEXT.rindex("            Name")],
        XML[:-30],
        TEXT + TEXT,
    ],
)
def test_a_log_that_is_not_one_whole_log_says_so(tmp_path, content):
    (problem,) = read(tmp_path, content).problems
    assert str(tmp_path / "log") in problem


def test_other_files_are_refused(tmp_path):
    assert not looks_like_smi("| NVIDIA-SMI 550.1   Driver Version: 550.1 |")
    with pytest.raises(InputError, match="nvidia-smi -q"):
        read(tmp_path, "hello")
    with pytest.raises(InputError, match="cannot be read"):
        read_smi(tmp_path / "absent")


def test_a_clock_reason_that_is_new_keeps_its_name(tmp_path):
    reasons = ("Applications Clocks Setting", "Display Clock Setting", "Board Limit", "SW Power Cap")
    log = "=====NVSMI LOG=====\nGPU 00000000:01:00.0\n    Clocks Event Reasons\n"
    (tmp_path / "log").write_text(log + "".join(f"        {each} : Active\n" for each in reasons), "utf-8")
    assert read_smi(tmp_path / "log").devices[0].throttle_reasons == ["sw_power_cap", "board_limit"]
