"""Referee an optimisation loop: keep the edits that are confirmed gains, and seal the total.

The names in `__all__` are public; docs/guide/loop.md describes them.
"""

from benchseal.loop.records import Finish, Restored, Status
from benchseal.loop.referee import Loop, reopen
from benchseal.loop.starting import start
from benchseal.schemas.loop import Try

__all__ = ["Finish", "Loop", "Restored", "Status", "Try", "reopen", "start"]
