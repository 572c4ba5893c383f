"""Benchmark campaigns that are tuned on a pilot, frozen, measured twice and sealed.

The names in `__all__` are the Python interface to campaigns; docs/reference/python.md describes them.
They are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchseal.attempt.observer import Observer
    from benchseal.bundle.verify import Verification, verify
    from benchseal.callables.comparison import compare
    from benchseal.errors import BenchsealError, InputError, OperationError
    from benchseal.runner.attempts import PhaseFailedError, run_phase
    from benchseal.runner.driver import drive, finish, reopen, review, start
    from benchseal.runner.job import Job
    from benchseal.schemas.ledger import PHASES, RefusedError
    from benchseal.schemas.result import Result

__version__ = "0.3.0"
__all__ = [
    "PHASES",
    "BenchsealError",
    "InputError",
    "Job",
    "Observer",
    "OperationError",
    "PhaseFailedError",
    "RefusedError",
    "Result",
    "Verification",
    "compare",
    "drive",
    "finish",
    "reopen",
    "review",
    "run_phase",
    "start",
    "verify",
]

_HOMES = {
    "schemas.result": ("Result",),
    "bundle.verify": ("Verification", "verify"),
    "callables.comparison": ("compare",),
    "errors": ("BenchsealError", "InputError", "OperationError"),
    "runner.driver": ("drive", "finish", "reopen", "review", "start"),
    "runner.job": ("Job",),
    "runner.attempts": ("PhaseFailedError", "run_phase"),
    "attempt.observer": ("Observer",),
    "schemas.ledger": ("PHASES", "RefusedError"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"benchseal.{module}"), name)
    raise AttributeError(f"module 'benchseal' has no attribute {name!r}")
