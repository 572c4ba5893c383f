"""Everything that `verify` recomputes, as pure functions: what to run next, and what the samples mean.

Nothing here reads a file or a clock, or imports the rest of benchseal, so no change elsewhere can alter what
a sealed run meant. `rules` is the table of released rules, and `verdicts` computes verdicts.json.
"""
