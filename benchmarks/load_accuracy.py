"""The built-in load's times against a scripted server's known delays. Usage: load_accuracy.py [TRIALS]"""

import contextlib
import statistics
import sys

from figures import figure
from servers import scripted, send

from benchseal.core.load_metrics import figures
from benchseal.kinds.load.client import LoadClient
from benchseal.kinds.load.workload import Workload

TTFT, TPOT = 0.05, 0.01
SHAPES = {
    "4 at a time": ({"concurrency": 4}, 1),
    "40 a second": ({"rate": 40}, 1),
    "4 tokens a chunk": ({"concurrency": 4}, 4),
}


def main(trials: int) -> None:
    for name, (shape, chunk) in SHAPES.items():
        workload = Workload(**shape, requests=16, input_tokens=256, output_tokens=16, max_lag=60)  # type: ignore[arg-type]
        with scripted(ttft=TTFT, tpot=TPOT, chunk=chunk) as url, contextlib.closing(LoadClient()) as client:
            found = [
                figures(send(client, url, workload, seed), workload, ["ttft", "tpot"])
                for seed in range(trials)
            ]
        for place, truth in enumerate((TTFT + (chunk - 1) * TPOT, TPOT)):
            errors = [1000 * abs(each[place].value - truth) for each in found]
            figure(
                f"Error in `{found[0][place].metric}`, {name}",
                statistics.median(errors),
                " ms",
                at_most=max(2, 20 * truth),
                detail=f"of {1000 * truth:g} ms; the worst of {trials} trials was {max(errors):.2f} ms",
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
