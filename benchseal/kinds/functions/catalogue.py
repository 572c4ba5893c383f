"""The entries of the message catalogue for trials of Python code."""

MESSAGES = {
    "wrong-in-earlier-pilot": "{variants} gave a wrong answer in an earlier attempt at the pilot. Unless it "
    "has been mended since, it is right only some of the time.",
    "gpu-unwatched": "The functions ran on a GPU, which was recorded only after each phase. To have its "
    "clocks and its other users watched throughout, set gpu = true.",
    "test-unpaired": "Not every variant has the test {tests}, so it was left out.",
}
