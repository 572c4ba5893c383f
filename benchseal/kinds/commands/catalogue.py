"""The entries of the message catalogue for trials that are commands."""

MESSAGES = {
    "measured-solo": "Lockstep is off{where}, since {cause}.",
    "self-timed": "{variant} prints a benchmark format, so every variant is judged by the figures that it "
    "prints. To time the whole commands instead, {@metric.wall}.",
    "output-limited": "{note}.",
    "failure-ignored.signalled": ", which is how a shell reports a crash",
    "failure-ignored": "{variant} exited with code {exit_code}{signalled}. That was ignored, as asked.",
}
