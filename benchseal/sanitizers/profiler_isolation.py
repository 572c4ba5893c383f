"""Keeping secrets from nsys and ncu, which write what they see into profiles that cannot be masked."""

import dataclasses
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from benchseal.masking import ISOLATED_MARK, Masker
from benchseal.process import Command
from benchseal.process.supervisor import find_program

# What finds programs, libraries and caches, and what steers the GPU and the usual numeric runtimes.
_NEEDED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|TMPDIR|TMP|TEMP|CC|CXX|CPATH|LIBRARY_PATH"
    r"|VIRTUAL_ENV|CONDA_PREFIX|JAVA_HOME|GLIBC_TUNABLES|GOGC|GOMAXPROCS|XDG_\w+_(HOME|DIR)"
    r"|HF_HOME|HF_\w+_(CACHE|OFFLINE)|\w+_NUM_THREADS|PYTHON\w+"
    r"|RANK|LOCAL_RANK|WORLD_SIZE|MASTER_ADDR|MASTER_PORT"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|USERPROFILE|(LOCAL)?APPDATA|PROGRAM(DATA|FILES.*)"
    r"|(LC|LD|DYLD|MALLOC|OMP|GOMP|KMP|MKL|OPENBLAS|CUDA|CUBLAS|CUBLASLT|CUDNN|CUPTI|NCCL|NV|NVIDIA|NVTX|NSYS"
    r"|TORCH|TORCHINDUCTOR|PYTORCH|TRITON|TRANSFORMERS|JAX|XLA|TF|CUPY|NUMBA|VLLM|SGLANG|GGML)_\w+"
)
_PROGRAM = re.compile(r"""(?:^|[\s/\\;&|("'])(nsys|ncu|sudo)(?:\.exe)?(?=\s|$)""")
_VARIABLE = re.compile(r"(?:\$\{?|%)([A-Za-z_]\w*)")
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")


def hide_secrets(
    commands: Sequence[Command], masker: Masker, *, shared: Collection[str], own: Collection[str]
) -> list[Command]:
    """Return one item's commands, kept from what they need not see if the first names nsys or ncu.

    The evidence's `own` variables, and those that its command names, always pass. The ones that programs
    need, and the campaign's `shared` ones, pass unless they hold a secret.
    """
    first, whole = commands[0], commands[0].env or {}
    named = {name for word in first.argv for name in _PROGRAM.findall(word)}
    if not named & {"nsys", "ncu"}:
        return list(commands)
    asked = {*own, *(name for word in first.argv for name in _VARIABLE.findall(word))}
    masked = masker.variables(whole)
    env = {
        name: value
        for name, value in whole.items()
        if name in asked or ((name in shared or _NEEDED.fullmatch(name)) and masked[name] == value)
    }
    first, *later = (dataclasses.replace(command, env=env) for command in commands)
    # nsys also records the arguments and the environment of every other process that it can see.
    needs_hiding = "nsys" in named and "sudo" not in named  # sudo fails in a user namespace
    if needs_hiding and find_program(first.argv[0], first.cwd or Path(), env) and unshare_prefix():
        first = dataclasses.replace(
            first, argv=[*unshare_prefix(), *first.argv], env=env | {ISOLATED_MARK: "1"}
        )
    return [first, *later]


@cache
def unshare_prefix() -> tuple[str, ...]:
    """Return the start of a command line that hides all other processes, or nothing where that is not
    allowed.
    """
    if unshare := shutil.which("unshare"):
        for flags in (_OWN_PROCESSES, ("--map-current-user", *_OWN_PROCESSES)):
            if not subprocess.run([unshare, *flags, "true"], capture_output=True, check=False).returncode:
                return (unshare, *flags)
    return ()
