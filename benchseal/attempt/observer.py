"""How a running campaign tells its caller what is happening."""

from benchseal.schemas.ledger import Entry


class Observer:
    """Override what you need. Only `waiting` and `pulse` are ever called while a timed command runs."""

    def note(self, message: str) -> None:
        """Something worth a line, such as the freeze's hash."""

    def queued(self, message: str) -> None:
        """Report that the run waits for another to leave the machine. By default this is a note."""
        self.note(message)

    def warn(self, message: str) -> None:
        """A caveat, as soon as it is known."""

    def printed(self, text: str, *, is_stderr: bool) -> None:
        """What a trial's command or hook wrote, when the campaign asks to show that."""

    def phase_started(self, entry: Entry) -> None:
        """An attempt has been written in the ledger."""

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        """Between trials or commands, possibly thousands of times a second. `total` is 0 when unknown."""

    def phase_ended(self, entry: Entry) -> None:
        """An attempt has been charged, however it ended."""

    def waiting(self, name: str, seconds: float) -> None:
        """Every five seconds of a long command, with how long it has run."""

    def pulse(self) -> None:
        """Between trials, and every five seconds of a long command. Raise KeyboardInterrupt to cancel."""
