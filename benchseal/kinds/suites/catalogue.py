"""The warnings that only suites give."""

MESSAGES = {
    "limit-unused": "The limit for {pattern} matches no benchmark. Correct it, or remove it.",
    "suite-without-layouts": "Code layout cannot be varied for {names}: {cause}. So a small difference there "
    "gets no verdict, and a large one holds only for the programs as they were built.",
}
