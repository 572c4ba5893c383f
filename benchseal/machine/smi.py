"""Parse the saved output of `nvidia-smi -q`, as text or as XML (`-q -x`)."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring

from benchseal.errors import InputError
from benchseal.files import open_text
from benchseal.machine.devices import throttling_reasons
from benchseal.schemas.machine import Device, DeviceState, GpuProcess

_MAX_CHARS = 16 << 20  # a GPU takes under 100 KB
_BANNER = re.compile(r"^\s*=+NVSMI LOG=+", re.MULTILINE)
_GPU_HEADING = re.compile(r"GPU [0-9A-Fa-f]+:[0-9A-Fa-f:.]+")
# Text is turned into the XML's shape. These are the labels whose tag is not simply the label in snake case.
_TAGS = {
    "gpu_uuid": "uuid",
    "gpu_current_temp": "gpu_temp",
    "sm": "sm_clock",
    "memory": "mem_clock",
    "gpu": "gpu_util",
    "process_id": "pid",
    "name": "process_name",
    "used_gpu_memory": "used_memory",
}


def looks_like_smi(head: str) -> bool:
    """Whether a file that starts like this is the output of `nvidia-smi -q`."""
    return "<nvidia_smi_log" in head or bool(_BANNER.search(head.lstrip("\ufeff")))


def read_smi(path: Path) -> DeviceState:
    """Read the devices in a saved log. If it is cut short or holds no device, `problems` says so.

    Raises InputError for a file that cannot be read or is something else.
    """
    try:
        with open_text(path) as stream:
            content = stream.read(_MAX_CHARS)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if not looks_like_smi(content):
        raise InputError(f"{path} is not the output of `nvidia-smi -q`. Save that, with or without -x.")
    again = "Save the whole output of `nvidia-smi -q` again."
    problems = []
    if (start := content.find("<nvidia_smi_log")) >= 0:
        logs = content.count("<nvidia_smi_log")
        body, end, _ = content[start:].partition("</nvidia_smi_log>")  # leaves out any entity definitions
        try:
            root = fromstring(body + end)
        except ParseError as error:
            return DeviceState(problems=[f"{path} is cut short or damaged ({error}). {again}"])
    else:
        _, first, *later = _BANNER.split(content)
        logs = 1 + len(later)
        root = _from_text(first.splitlines())
    if logs > 1:
        problems.append(f"{path} holds {logs} logs, and only the first was read. Save one to a file.")

    gpus = root.findall("gpu")
    attached = _integer(root, "attached_gpus")
    devices = [_device(index, gpu) for index, gpu in enumerate(gpus)]
    if not gpus:
        problems.append(f"{path} lists no GPU: it is cut short, or nvidia-smi found none. {again}")
    elif gpus[-1].find("processes") is None:
        problems.append(f"{path} ends before its list of processes: it is cut short or filtered. {again}")
    elif devices[-1].processes is None and not (gpus[-1].findtext("processes") or "").strip():
        problems.append(f"{path} is cut short in its list of processes. {again}")
    elif attached and len(gpus) < attached:
        problems.append(
            f"{path} describes {len(gpus)} of {attached} GPUs: it is cut short or had -i. {again}"
        )
    driver = _text(root, "driver_version", "kmd_version")
    return DeviceState(driver=driver and driver.split()[0], devices=devices, problems=problems)


def _from_text(lines: Iterable[str]) -> Element:
    """Convert the text format into the tree that the XML format has."""
    root = Element("nvidia_smi_log")
    open_sections = [(-1, root)]
    for line in filter(str.strip, lines):
        depth = len(line) - len(line.lstrip())
        while open_sections[-1][0] >= depth:
            open_sections.pop()
        parent = open_sections[-1][1]
        label, _, value = line.strip().partition(": ")
        tag = "_".join(label.lower().split())
        tag = "gpu" if _GPU_HEADING.fullmatch(label) else _TAGS.get(tag, tag)
        if tag == "pid":  # the line that the process's details are indented under
            element = SubElement(parent, "process_info")
            SubElement(element, tag).text = value
        else:
            element = SubElement(parent, tag, {} if value else {"heading": "yes"})
            element.text = value
        open_sections.append((depth, element))
    return root


def _text(element: Element, *paths: str) -> str | None:
    values = ((element.findtext(path) or "").strip() for path in paths)
    return next((value for value in values if value and value.strip("[]") != "N/A"), None)


def _number(element: Element, *paths: str) -> float | None:
    matches = (re.match(r"-?\d+(\.\d+)?(?= |$)", _text(element, path) or "") for path in paths)
    return next((float(match[0]) for match in matches if match), None)


def _integer(element: Element, path: str) -> int | None:
    value = _number(element, path)
    return None if value is None else round(value)


def _active_reasons(gpu: Element) -> set[str] | None:
    answers = {
        re.sub(r"^clocks_(event|throttle)_reason_(gpu_)?", "", reason.tag): (reason.text or "").strip()
        for section in ("clocks_event_reasons", "clocks_throttle_reasons")
        for reason in gpu.iterfind(f"{section}//*")
    }
    if not {"Active", "Not Active"} & set(answers.values()):
        return None
    return {name for name, answer in answers.items() if answer == "Active"}


def _processes(gpu: Element) -> list[GpuProcess] | None:
    """Return a GPU's processes, or None if their list is missing or cut short."""
    section = gpu.find("processes")
    if section is None or (section.text or "").strip() not in ("", "None"):
        return None
    entries = section.findall("process_info")
    if len(section) and section[-1].find("used_memory") is None:
        return None
    if not len(section) and section.get("heading"):  # text says "None" when there are none
        return None
    return [
        GpuProcess(
            pid=pid,
            name=_text(entry, "process_name"),
            kind="graphics" if _text(entry, "type") == "G" else "compute",
            memory_mb=_integer(entry, "used_memory"),
        )
        for entry in entries
        if (pid := _integer(entry, "pid")) is not None
    ]


def _device(index: int, gpu: Element) -> Device:
    reasons = _active_reasons(gpu)
    return Device(
        index=index,
        uuid=_text(gpu, "uuid"),
        name=_text(gpu, "product_name"),
        sm_clock_mhz=_integer(gpu, "clocks/sm_clock"),
        max_sm_clock_mhz=_integer(gpu, "max_clocks/sm_clock"),
        memory_clock_mhz=_integer(gpu, "clocks/mem_clock"),
        temperature_c=_integer(gpu, "temperature/gpu_temp"),
        power_w=_number(
            gpu,
            "gpu_power_readings/average_power_draw",
            "gpu_power_readings/instantaneous_power_draw",
            "gpu_power_readings/instant_power_draw",
            "gpu_power_readings/power_draw",
            "power_readings/power_draw",
        ),
        utilization_pct=_integer(gpu, "utilization/gpu_util"),
        memory_used_mb=_integer(gpu, "fb_memory_usage/used"),
        memory_total_mb=_integer(gpu, "fb_memory_usage/total"),
        idle=None if reasons is None else "idle" in reasons,
        throttle_reasons=None if reasons is None else throttling_reasons(reasons),
        processes=_processes(gpu),
    )
