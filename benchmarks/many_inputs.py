"""What 50,000 small inputs add to the CPU time of a whole run.

BENCHSEAL_RELEASED may name a checkout of an earlier release, with its own .venv, to hold the times against.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

from benchseal.process import Command, Supervisor

FILES = 50_000
CAMPAIGN = """
name = "many"
inputs = {inputs}
budget = {{ total = 3000, pilot = 600, freeze = 300, measurement = 600, evidence = 300 }}
measure.blocks = 10
variants.a.command = "true"
variants.b.command = "true"
"""


def cpu_seconds(python: str, folder: Path, inputs: list[str]) -> float:
    (folder / "campaign.toml").write_text(CAMPAIGN.format(inputs=inputs), encoding="utf-8")
    with tempfile.TemporaryDirectory() as store, Supervisor() as supervisor:
        run = [python, "-m", "benchseal", "run", "campaign.toml", "--direct", "--store", store]
        outcome = supervisor.run(Command(run, cwd=folder))
    if not outcome.ok:
        raise SystemExit(f"{python} -m benchseal run {outcome.describe()}")
    return (outcome.user or 0) + (outcome.system or 0)


def main(folder: Path, other: str | None) -> None:
    for number in range(FILES):
        path = folder / "data" / f"{number % 100}" / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n" * 20, encoding="utf-8")
    time.sleep(2)  # a file that has only just been written is read at every check
    without = cpu_seconds(sys.executable, folder, [])
    for pattern in ("data", "data/**/*.txt"):
        own, name = cpu_seconds(sys.executable, folder, [pattern]), f'{FILES:,} inputs, as `"{pattern}"`'
        figure(f"CPU time of a run with {name}", own, " s", at_most=15, detail=f"{without:.1f} s with none")
        if other:
            theirs = cpu_seconds(other, folder, [pattern])
            detail = f"{theirs:.1f} s against {own:.1f} s"
            figure(
                f"The other checkout against this one, with {name}", theirs / own, at_least=5, detail=detail
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        released = os.environ.get("BENCHSEAL_RELEASED")
        main(Path(scratch), released and str(Path(released, ".venv", "bin", "python")))
