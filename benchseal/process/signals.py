"""Handling the signals that ask benchseal to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Make SIGTERM and SIGHUP act as Ctrl-C, so that an attempt is charged its real time and sealed."""
    main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if main else ():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
