"""The command lines behind `preset = "…"`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from benchseal.errors import InputError, suggest
from benchseal.sanitizers.detection import reader
from benchseal.schemas.evidence import EvidenceReading

FINDINGS_EXIT_CODE = 99
PROFILERS = {"py-spy": "py-spy", "perf": "perf", "callgrind": "valgrind"}  # with their programs, best first
NCU_METRICS = {
    "gpu__time_duration.sum": "duration_ns",
    "dram__bytes_read.sum": "dram_read_bytes",
    "dram__bytes_write.sum": "dram_write_bytes",
    "dram__bytes_op_read.sum": "dram_read_bytes",
    "dram__bytes_op_write.sum": "dram_write_bytes",
    "lts__t_bytes.sum": "l2_bytes",
    "launch__registers_per_thread": "registers_per_thread",
    "launch__shared_mem_per_block": "shared_bytes_per_block",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "achieved_occupancy_pct",
    "smsp__inst_executed.sum": "instructions",
    "smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio": "barrier_stalls",
    "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio": "long_scoreboard_stalls",
}
# Chips name their DRAM counters differently, and integrated ones have none. ncu fails on a name or a pattern
# that matches nothing, so they share one pattern with the L2 counter, which every chip has.
_BY_CHIP = [name for name in NCU_METRICS if name.startswith(("dram__", "lts__"))]
_NCU_REQUEST = [
    *(name for name in NCU_METRICS if name not in _BY_CHIP),
    f"regex:^({'|'.join(name.removesuffix('.sum') for name in _BY_CHIP)})[.]sum$",
]


@dataclass(frozen=True)
class PresetStep:
    """One run of one tool. `suffix` tells it from the preset's other steps."""

    suffix: str
    args: tuple[str, ...]

    preset: ClassVar[str]
    executable: ClassVar[str | None]
    needs_counters: ClassVar[bool] = False
    _tools: ClassVar[tuple[str, ...]] = ()
    _default_tools: ClassVar[tuple[str, ...]] = ("",)
    _reserved: ClassVar[tuple[str, ...]] = ()  # flags that would move the output out of the reader's sight
    _logs: ClassVar[str | None] = None

    def env(self, out: Path) -> dict[str, str]:
        """Return the variables that the step adds to the program's."""
        return {}

    def commands(self, program: Sequence[str], out: Path) -> list[list[str]]:
        """Return the commands to run in order until one fails, all appending to the same logs."""
        return [list(program)]

    def read(self, out: Path, stdout: Path, stderr: Path, returncode: int | None) -> EvidenceReading:
        """Read what the tool found.

        `returncode` is the last command's that ran; None when it timed out or did not start.
        """
        logs = sorted(out.glob(self._logs)) if self._logs else []
        return reader(self.preset).read([*logs, stdout, stderr], returncode)

    def _flags(self, *defaults: str, short: dict[str, str] | None = None) -> list[str]:
        """Return the defaults that `args` does not set, then `args`: these tools refuse a repeated flag."""
        given = {(short or {}).get(name, name) for name in map(_flag_name, self.args)}
        return [*(flag for flag in defaults if _flag_name(flag) not in given), *self.args]


def _flag_name(flag: str) -> str:
    return flag.partition("=")[0]


def _literal(path: Path) -> str:
    """Escape a path for a tool that expands % in file names."""
    return str(path.absolute()).replace("%", "%%")


class _ComputeSanitizer(PresetStep):
    preset = executable = "compute-sanitizer"
    _tools = _default_tools = ("memcheck", "racecheck", "synccheck", "initcheck")
    _reserved = ("--tool", "--log-file", "--prefix", "--xml", "--quiet", "-q")

    def commands(self, program: Sequence[str], out: Path) -> list[list[str]]:
        flags = self._flags(f"--error-exitcode={FINDINGS_EXIT_CODE}", "--target-processes=all")
        return [["compute-sanitizer", f"--tool={self.suffix}", *flags, *program]]


class _Profiler(PresetStep):
    def read(self, out: Path, stdout: Path, stderr: Path, returncode: int | None) -> EvidenceReading:
        reading = super().read(out, stdout, stderr, returncode)
        if not returncode:
            return reading
        hint = (
            "a profiler gets only some variables, and no secrets. If the program needs another, "
            'add it to this evidence: env = { NAME = "${NAME}" }'
        )
        return reading.model_copy(update={"problems": [*reading.problems, hint]})


class _Nsys(_Profiler):
    preset = executable = "nsys"
    _reserved = ("--output", "-o", "--stats")

    def commands(self, program: Sequence[str], out: Path) -> list[list[str]]:
        defaults = ["--trace=cuda", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none"]
        if not {"--capture-range", "-c"} & set(map(_flag_name, self.args)):
            # By default nsys kills the program when the range ends, which would hide a later failure.
            defaults += ["--capture-range=cudaProfilerApi", "--capture-range-end=stop"]
        flags = self._flags(*defaults, short={"-t": "--trace", "-s": "--sample"})
        report = str(out.absolute() / "profile.nsys-rep")
        return [
            ["nsys", "profile", *flags, f"--output={_literal(out / 'profile')}", *program],
            ["nsys", "stats", "--report=cuda_gpu_kern_sum", "--format=csv", report],
        ]


class _Ncu(_Profiler):
    preset = executable = "ncu"
    needs_counters = True
    _reserved = ("--export", "-o", "--log-file", "--import", "-i")

    def commands(self, program: Sequence[str], out: Path) -> list[list[str]]:
        flags = self._flags(
            "--profile-from-start=off",
            "--target-processes=all",
            "--replay-mode=application",
            "--cache-control=none",
            "--clock-control=none",
            f"--metrics={','.join(_NCU_REQUEST)}",
        )
        report = str(out.absolute() / "profile.ncu-rep")
        return [
            ["ncu", *flags, f"--export={_literal(out / 'profile')}", *program],
            ["ncu", "--import", report, "--csv", "--page=raw", "--print-units=base"],
        ]


class _Valgrind(PresetStep):
    preset = executable = "valgrind"
    _tools = ("memcheck", "helgrind", "drd")
    _reserved = ("--tool", "--log-file", "--log-fd", "--log-socket", "--xml", "--quiet", "-q")
    _logs = "valgrind.*.log"

    def commands(self, program: Sequence[str], out: Path) -> list[list[str]]:
        tool = self.suffix or "memcheck"
        # Without --trace-children, a command that needs a shell would have only the shell checked.
        defaults = [f"--error-exitcode={FINDINGS_EXIT_CODE}", "--trace-children=yes"]
        if tool == "memcheck":
            defaults += [
                "--leak-check=full",
                "--show-leak-kinds=definite",
                "--errors-for-leak-kinds=definite",
            ]
        log = f"--log-file={_literal(out / 'valgrind')}.%p.log"
        return [["valgrind", f"--tool={tool}", *self._flags(*defaults), log, *program]]


class _Sanitizer(PresetStep):
    preset = "sanitizer"
    executable = None
    _reserved = ("log_path", "verbosity")
    _logs = "sanitizer.*"

    def env(self, out: Path) -> dict[str, str]:
        # At verbosity 1 the runtime announces itself: the only proof that the program was instrumented.
        ours = [*self.args, "verbosity=1", f'log_path="{out.absolute() / "sanitizer"}"']
        names = [f"{runtime}SAN_OPTIONS" for runtime in ("A", "HWA", "M", "T", "UB")]
        return {name: ":".join(filter(None, [os.environ.get(name), *ours])) for name in names}


class _Profile(PresetStep):
    """One step, whatever its tools: the first of them that works runs the variants' own commands."""

    preset = "profile"
    executable = None
    _tools = tuple(PROFILERS)


_PRESETS = {step.preset: step for step in (_ComputeSanitizer, _Nsys, _Ncu, _Valgrind, _Sanitizer, _Profile)}


def preset_names() -> list[str]:
    """Return the values that `preset` may have."""
    return list(_PRESETS)


def steps(preset: str, *, tools: Sequence[str] = (), args: Sequence[str] = ()) -> list[PresetStep]:
    """Return a preset's steps, one a tool. A flag in `args` replaces the default of the same name."""
    if preset not in _PRESETS:
        raise InputError(f"There is no evidence preset {preset!r}: {suggest(preset, _PRESETS)}")
    step = _PRESETS[preset]
    for tool in tools:
        if not step._tools:
            raise InputError(f"The {preset} preset has no tools to choose from. Remove `tools`.")
        if tool not in step._tools:
            raise InputError(f"The {preset} preset has no tool {tool!r}: {suggest(tool, step._tools)}")
    if step is _Profile:
        if args:
            raise InputError("The profile preset sets its profilers' flags itself. Remove `args`.")
        return [step("", ())]
    for flag in map(_flag_name, args):
        if flag in step._reserved:
            advice = (
                "Use `tools`" if flag == "--tool" else "Remove it, or write the whole command with no preset"
            )
            raise InputError(f"The {preset} preset cannot read its results with {flag} in `args`. {advice}.")
    return [step(tool, tuple(args)) for tool in dict.fromkeys(tools or step._default_tools)]
