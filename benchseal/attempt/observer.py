"""How a running campaign tells its caller what is happening."""

from benchseal.messages import Message
from benchseal.records import Caveat
from benchseal.schemas.ledger import Entry


class Observer:
    """Receives a run's progress and messages, and by default ignores them.

    Override what you need. Only `waiting` and `pulse` are ever called while a timed command runs.
    """

    def show(self, message: Message, *, is_warning: bool = False) -> None:
        """Report a message that has a code. By default its terminal words go to `warn` or `note`."""
        if is_warning:
            self.warn(str(message))
        else:
            self.note(str(message))

    def note(self, message: str) -> None:
        """Report something worth a line, such as the commit that a variant is."""

    def frozen(self, sha256: str) -> None:
        """Report the freeze's hash, before anything is measured. By default this is a note."""
        self.note(f"Frozen: sha256 {sha256}")

    def machine_problem(self, finding: Caveat) -> None:
        """Report what is amiss with the machine before a run starts. By default this is a warning."""
        self.warn(finding.message)

    def queued(self, message: str) -> None:
        """Report that the run waits for another to leave the machine. By default this is a note."""
        self.note(message)

    def warn(self, message: str) -> None:
        """Report a warning, as soon as it is known."""

    def private(self, message: str) -> None:
        """Show something that quotes a command's answer. It is for a terminal, and belongs in no log."""

    def printed(self, text: str, *, is_stderr: bool) -> None:
        """Report what a trial's command or hook wrote, when the campaign asks to show that."""

    def phase_started(self, entry: Entry) -> None:
        """Report that an attempt has been written in the ledger."""

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        """Report progress, possibly thousands of times a second. `total` is 0 when unknown."""

    def phase_ended(self, entry: Entry) -> None:
        """Report that an attempt has been charged, however it ended."""

    def waiting(self, name: str, seconds: float) -> None:
        """Report, every five seconds of a long command, how long it has run."""

    def pulse(self) -> None:
        """Give the caller a chance to cancel, by raising KeyboardInterrupt.

        It is called between trials, and every five seconds of a long command.
        """
