"""Runs of different benchmarks are never mixed in one bisection."""

from pathlib import Path

import pytest
from lines import CAMPAIGN, line
from repositories import put
from support import linux_only

from benchseal.bisection.bisecting import bisect
from benchseal.bisection.template import Template
from benchseal.engine import driver
from benchseal.errors import OperationError

pytestmark = [pytest.mark.slow, linux_only]


def test_an_edit_to_a_shared_script_stops_the_search_and_the_next_begins_again(repo):
    commits = line(repo, [20, 30])
    put(repo, {"campaign.toml": CAMPAIGN.replace("cost.sh", f"{repo}/bench.sh"), "bench.sh": "sh cost.sh"})
    template = Template.of(None, Path("campaign.toml"))

    def edited(job):
        result = driver.drive(job)
        if job.run.info().labels["bisect"] != "ends":
            put(repo, {"bench.sh": "sh cost.sh > /dev/null; echo ms=20"})
        return result

    with pytest.raises(OperationError, match=r"bench\.sh changed during the bisection"):
        bisect(commits[0], "main", template, drive=edited)
    assert bisect(commits[0], "main", template).status == "none"
