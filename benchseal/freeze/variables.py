"""Freezing and watching the variables that a run depends on, in a form that may be stored."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache

from benchseal.config.portable_paths import PortablePaths
from benchseal.config.project import Project
from benchseal.machine.host import SPEED_VARIABLES
from benchseal.masking import looks_secret
from benchseal.text import scalar

# These differ between machines, or shells, by their nature.
_LOCAL = frozenset([
    "CUDA_VISIBLE_DEVICES", "HOME", "HOSTNAME", "LD_LIBRARY_PATH", "OLDPWD", "PATH", "PWD", "SHELL", "SHLVL",
    "TEMP", "TMP", "TMPDIR", "USER", "_", "HYPERFINE_ITERATION",
])  # fmt: skip
_OF_THE_SESSION = re.compile(
    r"(SSH|XDG|BASH|TERM|GITHUB|RUNNER|CI|SLURM|CONDA|PREFECT|BENCHSEAL)(_\w+)?"
    r"|COLUMNS|LINES|DISPLAY|LOGNAME|VIRTUAL_ENV|CUDA_DEVICE_ORDER"
)
# These change speed too, and yet cron, ssh and a terminal seldom agree on them.
WATCHED = ("LANG", "LC_ALL", "LC_COLLATE", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
_TUNING = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|BLIS|MALLOC|MIMALLOC|TCMALLOC)_\w+|GODEBUG|GOMEMLIMIT|JAVA_TOOL_OPTIONS"
    r"|_JAVA_OPTIONS|JDK_JAVA_OPTIONS|NODE_OPTIONS|RUBYOPT|PYTHON_(GIL|JIT)|PYTHON(DEVMODE|TRACEMALLOC)"
    r"|JULIA_NUM_THREADS|NUMBA_(NUM_THREADS|DISABLE_JIT)|POLARS_MAX_THREADS|XLA_FLAGS|VLLM_ATTENTION_BACKEND"
)
_SEARCH_PATHS = ("CLASSPATH", "LD_PRELOAD", "NODE_PATH", "PERL5LIB", "PYTHONHOME", "PYTHONPATH", "RUBYLIB")
_LOOKED_UP = re.compile(
    r"""(?:environ(?:\.get)?|[gG]etenv|ENV(?:\.fetch)?|env(?:::var)?)\s*[(\[{]\s*["']([A-Za-z_]\w*)["']"""
    r"|(?:process\.env\.|\$\{?)([A-Z][A-Z\d_]+)"
)
_LARGEST_SCRIPT = 1 << 18


@cache
def _digest(value: str, salt: str) -> str:
    """Hash a value. The hash is slow, salted and short: it shows a change, and gives no secret away."""
    digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(value), salt.encode(), 100_000)
    return f"*** (pbkdf2 {digest.hex()[:8]})"


def is_same_value(one: str | None, other: str | None, project: Project) -> bool:
    """Whether two stored values agree. An earlier release may have stored openly what is now a digest."""
    if one is None or other is None or one == other:
        return one == other
    salt = project.campaign.name
    return one == _digest(other, salt) or other == _digest(one, salt)


def _sets_speed(name: str) -> bool:
    steady = not (name in _LOCAL or name in WATCHED or _OF_THE_SESSION.fullmatch(name))
    return steady and (name in SPEED_VARIABLES or bool(_TUNING.fullmatch(name)))


def _inherited(project: Project, name: str) -> bool:
    """Whether some command gets this process's value, for want of one in the campaign."""
    variants = project.campaign.variants or [None]
    return not all(any(name in each.env for each in project.settings_of(variant)) for variant in variants)


def frozen_values(project: Project) -> dict[str, str | None]:
    """Return the variables whose change stops the run.

    They are `[vars]`, what commands name as `$NAME`, and what is known to change speed or code.
    """
    values: dict[str, str | None] = {name: scalar(value) for name, value in project.campaign.vars.items()}
    values |= {f"${name}": os.environ.get(name) for name in project.named_variables() if name not in _LOCAL}
    places = PortablePaths(project.root)
    for name, given in sorted(os.environ.items()):
        if name in _SEARCH_PATHS and given and (_inherited(project, name) or f"${name}" in values):
            entries = (places.name(each) if os.path.isabs(each) else each for each in given.split(os.pathsep))
            values[f"${name}"] = os.pathsep.join(entries)
        elif _sets_speed(name) and _inherited(project, name):
            values[f"${name}"] = given
    for name, value in values.items():
        if value is not None and project.masker.variables({name: value})[name] != value:
            values[name] = _digest(value, project.campaign.name)
    return values


def looked_up_in(scripts: Iterable[str], project: Project) -> set[str]:
    """Return the environment variables that scripts spell out.

    No call shows which of them are really read.
    """
    names: set[str] = set()
    for script in scripts:
        try:
            with open(script, "rb") as stream:
                text = stream.read(_LARGEST_SCRIPT)
        except OSError:
            continue
        if b"\0" not in text:
            names.update(map("".join, _LOOKED_UP.findall(text.decode("latin-1"))))
    return {
        name
        for name in names
        if not (name in _LOCAL or _OF_THE_SESSION.fullmatch(name) or looks_secret(name))
        and project.masker.text(name) == name
    }


def watched_values(names: Iterable[str], project: Project) -> dict[str, str | None]:
    """Return the present values of variables whose change gives a warning.

    Apart from the locale and its like they are digests, since nobody chose to publish them.
    """
    values = {name: os.environ.get(name) for name in sorted(names) if _inherited(project, name)}
    return {
        name: value if value is None or name in WATCHED else _digest(value, project.campaign.name)
        for name, value in values.items()
    }
