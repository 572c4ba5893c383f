"""Run benchseal, and SIGKILL it just before its Nth change to a file under the current folder.

    kill_at_change.py N ARGUMENT...

With N = 0 it runs to the end, and prints the number of changes as the last line of stderr.
"""

import atexit
import os
import runpy
import signal
import sys

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.symlink", "os.link")


def main():
    last, top, changes = int(sys.argv.pop(1)), os.getcwd(), 0

    def count(event, arguments):
        nonlocal changes
        is_change = arguments[2] & (os.O_WRONLY | os.O_RDWR) if event == "open" else event in CHANGES
        if is_change and not isinstance(path := arguments[0], int):
            changes += os.path.abspath(os.fsdecode(path)).startswith(top)
            if last and changes == last:
                os.kill(os.getpid(), signal.SIGKILL)

    atexit.register(lambda: print(changes, file=sys.stderr))
    sys.addaudithook(count)
    del sys.path[0]  # the other helpers must not hide any module
    runpy.run_module("benchseal", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
