"""`verify` of a 2 GiB run against `sha256sum -c`, both from the page cache.

`verify` hashes files in parallel, so its lead depends on the cores and on how `sha256sum` was built.
"""

import json
import sys
import tempfile
from pathlib import Path

from figures import figure
from peers import BENCHSEAL, paired, seconds

import benchseal
from benchseal.process import Command, Supervisor

TRACE = "import os, sys; open(sys.argv[1], 'wb').writelines([os.urandom(1 << 20)] * 256)"
CAMPAIGN = f"""
name = "large"
measure.blocks = 20
variants.a.command = "true"
variants.b.command = "true"

[[evidence]]
name = "trace"
matrix.part = [1, 2, 3, 4, 5, 6, 7, 8]
command = {json.dumps([sys.executable, "-c", TRACE, "{out}/trace.bin"])}
"""


def main(folder: Path) -> None:
    (folder / "campaign.toml").write_text(CAMPAIGN, encoding="utf-8")
    job = benchseal.start(folder, store=folder / "store")
    benchseal.drive(job)
    verify = [BENCHSEAL, "verify", str(job.run.folder)]
    with Supervisor() as supervisor:
        outcome = supervisor.run(Command(verify))
    if not outcome.ok:
        raise SystemExit(f"verify {outcome.describe()}")
    ratio, detail = paired(
        lambda: seconds(["sha256sum", "-c", "manifest-sha256.txt"], job.run.folder),
        lambda: seconds(verify, folder),
        blocks=6,
    )
    figure("`sha256sum -c` against `verify`, on 2 GiB in eight files", ratio, at_least=4, detail=detail)
    figure("Peak memory of that `verify`", (outcome.peak_rss_bytes or 0) / 1e6, " MB", at_most=200)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(Path(scratch))
