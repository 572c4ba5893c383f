"""Warnings about the machine: its load, memory, disks and GPUs."""

MESSAGES = {
    "gpu-unknown-reason": "The driver limited the clocks of {device} {when}, for a reason that benchseal "
    "does not know: {reasons}. It may have slowed the work. See `nvidia-smi -q`.",
    "gpu-throttled": "{device} was slowed by {causes} {when}. Its clocks moved, so timings may differ on "
    "another day. Let it cool, or lock lower clocks with `nvidia-smi --lock-gpu-clocks`.",
    "gpu-neighbour": "{device} was shared with {others} {when}. Other work on a GPU slows trials unevenly. "
    "Stop it, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
    "gpu-driver-changed": "The GPU driver changed during the run: {history}. Kernels may be compiled and "
    "scheduled differently, so the phases may not agree. Run again on one driver.",
    "gpu-not-seen.phases": "No usable GPU was seen in {phases}. {cause} Nothing shows which device ran the "
    "work, or its state. Check `benchseal doctor --gpu`.",
    "gpu-unchecked": "The driver does not say {questions}, so the lack of such a warning proves nothing. "
    "Check with `nvidia-smi -q` on the host.",
    "missing-tool": "{tool} is not on PATH, so its commands cannot run. Install it or extend PATH.{hint}",
    "not-writable": "{existing} is not a folder that you may write in, so nothing can be saved in {folder}. "
    "Change its permissions or choose another place.",
    "little-disk": "Only {free:size} is free for {folder}. A full disk fails a phase after its time is "
    "spent. Free some space or choose another place.",
    "busy-machine": "Other work keeps about {busy} of {cores} cores busy{culprits}. It widens the intervals "
    "and can hide a real difference. Stop it or wait for it.",
    "swapping": "The machine swapped {pages:,} pages in {seconds:g} s. A trial that waits for swap times "
    "the disk. Close programs that hold memory, or run `sudo swapoff -a`.",
    "power-saving": "The CPU governor is '{governor}', so clocks follow the load and short trials run "
    "slowly. Run `sudo cpupower frequency-set --governor performance`.",
    "on-battery": "The machine runs on its battery, which lowers and varies its clocks. Plug it in.",
    "swap": "{swapped:size} of swap is in use, with {available:size} of memory available. A trial that "
    "waits for swap times the disk. Close programs that hold memory, or run `sudo swapoff -a`.",
    "little-memory": "Only {available:size} of {total:size} of memory is available. Trials may swap, lose "
    "their cached files or be killed. Close programs that hold memory.",
    "gpu-not-seen.check": "{cause} The device's state cannot be recorded. Check that `nvidia-smi` works "
    "here; a container needs `--gpus all`.",
    "counters-denied.not-root": "Run as root, since another user does not hold what `--cap-add` grants",
    "counters-denied.no-capability": "Start the container with `--cap-add SYS_ADMIN --user root`",
    "counters-denied": "The driver keeps GPU performance counters for administrators, so ncu would fail "
    "with ERR_NVGPUCTRPERM. {advice}, or have the host load the driver with "
    "NVreg_RestrictProfilingToAdminUsers=0.",
    "outside-load.steady": "{busy} of {cores} cores on average over {seconds:duration}",
    "outside-load.bursts": "{busy} of {cores} cores for {burst_seconds:duration} out of {seconds:duration}",
    "outside-load.virtual-machines": "Other virtual machines took {amount}. That slows trials and widens "
    "the intervals. Measure on dedicated cores.",
    "outside-load.programs": "Other programs took {amount}. That slows trials and widens the intervals. "
    "Stop them, or measure on a quiet machine.",
    "not-monitored": "Outside load could not be watched throughout ({cause}), so other work may have "
    "disturbed the timings unseen. Check the machine with `benchseal doctor`.",
    "monitor-cost.cpus": "Leave it a core that the commands do not use, with `cpus`.",
    "monitor-cost": "The monitor itself used {share:percent} of a core, which can slow what it watches. Its "
    "cost grows with the number of processes. {advice}",
    "monitor-cost.interval": "Sample less often.",
}
