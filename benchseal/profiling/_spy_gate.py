"""Holds a Python at its start until py-spy is sampling it, and notes its main thread's CPU time.

benchseal copies this file to `sitecustomize.py` on the command's PYTHONPATH. It runs in the user's Python,
which may be old, and imports only what is built in.
"""

import atexit
import os
import sys
import time


def _wait_for_py_spy(out: str) -> None:
    process = os.getpid()

    def note_clock() -> None:
        if os.getpid() == process:  # a fork inherits the exit handler
            with open(os.path.join(out, "clock"), "a") as clock:
                clock.write(repr(time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)) + "\n")

    try:
        with open(os.path.join(out, "pid"), "x") as claim:
            claim.write(str(process))
    except FileExistsError:
        open(os.path.join(out, "others"), "w").close()
        return
    with open(os.path.join(out, "ready"), "rb", buffering=0) as ready:
        ready.read(1)
    note_clock()
    atexit.register(note_clock)


def _start() -> None:
    """Wait for py-spy, and give the program and its children the path that they would have had."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if each != here]
    rest = [each for each in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if each != here]
    if rest:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    _wait_for_py_spy(os.path.dirname(here))
    mine = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the one that this one hides
    except ImportError:
        sys.modules[__name__] = mine


if __name__ == "sitecustomize":
    _start()
