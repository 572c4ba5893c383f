"""Runs a command with py-spy on its Python, and exits as the command did: OUT RATE COMMAND…

py-spy must be the command's ancestor, or most systems would not let it read the command's memory. So a child
of this process starts the command and then becomes py-spy, and this process inherits the command from it.
"""

import ctypes
import os
import signal
import sys
import time

assert sys.platform == "linux"

PR_SET_CHILD_SUBREAPER = 36


def become_py_spy(out: str, rate: str, command: list[str], report: int) -> None:
    """Start the command, wait until its Python is at the gate, and then execute py-spy."""
    ready = os.path.join(out, "ready")
    os.mkfifo(ready)
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    os.write(report, str(child).encode())
    while True:
        try:
            gate = os.open(ready, os.O_WRONLY | os.O_NONBLOCK)  # succeeds once a Python waits there
            break
        except OSError:
            if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return
            time.sleep(0.002)
    # py-spy's first line opens the gate, and so does its death. Its later lines need a reader.
    os.dup2(gate, 1)
    os.set_inheritable(os.open(ready, os.O_RDONLY | os.O_NONBLOCK), True)
    with open(os.path.join(out, "pid"), encoding="ascii") as claim:
        flags = [f"--pid={claim.read()}", f"--rate={rate}", f"--output={os.path.join(out, 'profile.json')}"]
    fixed = ["--format=speedscope", "--nonblocking", "--subprocesses", "--nolineno", "--full-filenames"]
    os.execvp("py-spy", ["py-spy", "record", *fixed, *flags])


def main(out: str, rate: str, *command: str) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    began, (heard, report) = time.monotonic(), os.pipe()
    if not (spy := os.fork()):
        try:
            become_py_spy(out, rate, list(command), report)
        except OSError as error:
            print(error, file=sys.stderr, flush=True)
        os._exit(0)
    os.close(report)
    child = os.read(heard, 32)
    os.waitpid(spy, 0)
    if not child:
        return 127
    _, status, usage = os.wait4(int(child), 0)
    wall = time.monotonic() - began
    with open(os.path.join(out, "usage"), "w", encoding="ascii") as note:
        note.write(f"{usage.ru_utime + usage.ru_stime} {wall}")
    if os.WIFSIGNALED(status):  # an exit code might be one that the campaign allows
        print("The command was ended by:", signal.strsignal(os.WTERMSIG(status)), file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return os.WEXITSTATUS(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
