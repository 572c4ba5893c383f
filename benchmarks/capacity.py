"""Whole runs of `rate = "max"`, at its defaults, on scripted servers whose capacity is known.

Usage: capacity.py [RUNS]. The servers are those of the first simulated scenario, four times as fast.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from capacity_simulated import SCENARIOS, TOKENS
from figures import figure
from servers import scripted

import benchseal

_QUICKER = 4


def main(runs: int) -> None:
    """Measure two servers so many times, and print the errors against their steady state."""
    *pair, limit, _ = SCENARIOS["a faster server"]
    old, new = (each.capacity(TOKENS, limit) * _QUICKER for each in pair)
    errors, covered, requests = [], 0, []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            lines = ['name = "capacity"', 'load.rate = "max"', f"load.limits.ttft = {limit / _QUICKER}"]
            lines += ["load.input_tokens = 8", f"load.output_tokens = {TOKENS}"]
            for name, each in zip(("old", "new"), pair, strict=True):
                script = each._replace(ttft=each.ttft / _QUICKER, tpot=each.tpot / _QUICKER)._asdict()
                url = stack.enter_context(scripted(**script, log=Path(scratch, "requests.log")))
                lines.append(f'variants.{name}.url = "{url}"')
            (file := Path(scratch, "campaign.toml")).write_text("\n".join(lines))
            job = benchseal.start(file, store=Path(scratch, "store"))
            result = benchseal.drive(job)
            print(result.summary, file=sys.stderr)
            assert not benchseal.verify(job.run.folder).problems
            requests.append(Path(scratch, "requests.log").read_bytes().count(b"\n"))
        (row,) = result.comparisons
        found = (*(each.median for each in result.measurements), row.speedup or 0)
        errors += [abs(one / true - 1) for one, true in zip(found, (old, new, new / old), strict=True)]
        covered += (row.low or 0) <= new / old <= (row.high or 0)
    detail = f"truly {old:.3g} and {new:.3g} a second; the interval covered the ratio in {covered} of {runs}"
    figure("Capacity on scripted servers: largest error", 100 * max(errors), "%", at_most=5, detail=detail)
    figure("Capacity on scripted servers: requests for both", max(requests), "", at_most=12_999)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
