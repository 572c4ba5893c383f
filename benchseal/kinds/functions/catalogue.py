"""The entries of the message catalogue for trials of Python code."""

MESSAGES = {
    "wrong-in-earlier-pilot": "{variants} gave a wrong answer in an earlier attempt at the pilot. Unless it "
    "has been mended since, it is right only some of the time.",
    "one-core": "{variants} works on other threads, and had one core for all of them, as every variant had. "
    "To compare them on more cores, set cpus.",
    "short-batches": "{variants} could be called only a few times between two readings of the clock, whose "
    "own cost is then part of its figure. Give it more work, or arguments that are quicker to make.",
    "near-device-floor": "{variants} takes less than ten times what launching and awaiting nothing takes. "
    "That cost is in every figure, and brings the speedup nearer to 1. Time such kernels in a harness.",
    "gpu-unwatched": "The functions ran on a GPU, which was recorded only after each phase. To have its "
    "clocks and its other users watched throughout, set gpu = true.",
    "test-unpaired": "Not every variant has the test {tests}, so it was left out.",
}
