"""`compare` leaves out the warm-ups of slow commands, unless they are asked for or a setup may need them."""

from pathlib import Path

import pytest
from support import cli, cli_json

from benchseal.schemas.samples import read_trials

SLOW = ("sleep 0.7", "sleep 0.35")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "warmups"),
    [(SLOW, 0), (("-w", "1", *SLOW), 2), (("--setup", "true", *SLOW), 2), (("sleep 0.02", "sleep 0.01"), 2)],
    ids=["slow", "asked", "setup", "quick"],
)
def test_warmups_of_a_replicate(tmp_path, arguments, warmups):
    result = cli_json("compare", "-r", 6, *arguments, cwd=tmp_path)
    trials = read_trials(Path(result["path"], "data/measurement-a/samples.jsonl"))
    assert sum(each.kind == "warmup" for each in trials) == warmups
    cli("verify", "latest", cwd=tmp_path)
