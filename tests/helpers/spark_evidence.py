"""Made-up evidence that passes the built-in Spark profile, and ways to spoil it."""

import json
from pathlib import Path

MODEL_SHA256 = "902bde2522394954ac17821b3e5fd0df02defbc6944f122253f2580acf0503f4"
SERVER_SHA256 = "9ffc5919acb4cb43c7be5f3053b59014cce70a87d3a801fcad49c4f459984f52"
RADEON = "AMD Radeon(TM) 890M Graphics"
PLACEMENTS = {
    "cpu": {
        "offloaded_layers": ["0", "29"],
        "model_buffer_devices": [],
        "all_model_buffers": ["CPU_Mapped", "CPU_REPACK"],
        "expected_device_name": None,
    },
    "radeon": {
        "offloaded_layers": ["29", "29"],
        "model_buffer_devices": ["Vulkan1"],
        "all_model_buffers": ["Vulkan1", "Vulkan_Host"],
        "expected_device_name": RADEON,
    },
}
DELETE = object()


def write_evidence(folder: Path) -> Path:
    """Fill `folder` with both routes' reports and logs, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    for route in PLACEMENTS:
        (folder / f"{route}_v4_report.json").write_bytes(json.dumps(report(route), indent=2).encode())
        (folder / f"{route}_v4_server.log").write_bytes(log(route, tasks=4).encode())
        (folder / f"{route}_v4_server_restart.log").write_bytes(log(route, tasks=1).encode())
    return folder


def change(folder: Path, route: str, field: str, value: object) -> None:
    """Set a report's field, named as findings name it (`checks[0].answer`), or DELETE it."""
    path = folder / f"{route}_v4_report.json"
    document = place = json.loads(path.read_bytes())
    *keys, last = (
        int(key) if key.isdigit() else key for key in field.replace("[", ".").replace("]", "").split(".")
    )
    for key in keys:
        place = place[key]
    if value is DELETE:
        del place[last]
    else:
        place[last] = value
    path.write_bytes(json.dumps(document).encode())


def report(route: str) -> dict:
    def plan(generation):
        hashes = {"model_sha256": MODEL_SHA256, "server_sha256": SERVER_SHA256}
        return {"worker_generation": generation, **hashes, **PLACEMENTS[route]}

    def row(answer, generation):
        return {"answer": answer, "correct": True, "stage_event": {"worker_generation": generation}}

    old, new = f"{route}-old", f"{route}-new"
    empty = {"reserved": {"host_ram": 0}, "owners": [], "quarantined": []}
    return {
        "status": "passed",
        "device": "cpu" if route == "cpu" else "Vulkan1",
        "execution_plan": plan(old),
        "checks": [row("Paris", old), row("1511", old)],
        "measured": [row("1511", old)],
        "abort_check": {
            "abort_case": "inventory_120",
            "server_tasks_before_abort_request": 3,
            "server_tasks_after_abort_request_start": 4,
            "stale_output": False,
            "worker_exited": True,
            "ledger_after_abort": empty,
        },
        "restart_check": {
            "first_runtime_ledger_after_shutdown": empty,
            "fresh_execution_plan": plan(new),
            "fresh_request": row("Paris", new),
            "late_output": False,
        },
        "ledger_after_shutdown": empty,
    }


def log(route: str, tasks: int) -> str:
    placement = PLACEMENTS[route]
    lines = (
        [f"load: using device Vulkan1 ({RADEON}) (unknown id) - 900 MiB free"] if route == "radeon" else []
    )
    lines.append(f"load_tensors: offloaded {'/'.join(placement['offloaded_layers'])} layers to GPU")
    lines += [
        f"load_tensors: {name:>12} model buffer size = 1.00 MiB" for name in placement["all_model_buffers"]
    ]
    lines.append("llama_kv_cache:      Other0 KV buffer size = 1.00 MiB")
    for task in range(tasks):
        lines.append("slot launch_slot_: id  0 | task -1 | sampler params:")
        lines.append(f"slot launch_slot_: id  0 | task {task * 5} | processing task, is_child = 0")
    return "".join(f"0.00.000.{number:03} I {line}\n" for number, line in enumerate(lines))
