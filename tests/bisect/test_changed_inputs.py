"""Runs of different benchmarks are never mixed in one bisection."""

from pathlib import Path

import pytest
from git_histories import CAMPAIGN, line
from repositories import put
from support import linux_only

from benchseal.bisect.driver import bisect
from benchseal.bisect.run_cache import InputHashes
from benchseal.bisect.template import CampaignTemplate
from benchseal.errors import OperationError
from benchseal.files import sha256_file
from benchseal.runner import driver

pytestmark = [pytest.mark.slow, linux_only]


def test_an_edit_to_a_shared_script_stops_the_search_and_the_next_begins_again(repo):
    commits = line(repo, [20, 30])
    put(repo, {"campaign.toml": CAMPAIGN.replace("cost.sh", f"{repo}/bench.sh"), "bench.sh": "sh cost.sh"})
    template = CampaignTemplate.from_arguments(None, Path("campaign.toml"))

    def edited(job):
        result = driver.drive(job)
        if job.run.info().labels["bisect"] != "ends":
            put(repo, {"bench.sh": "sh cost.sh > /dev/null; echo ms=20"})
        return result

    with pytest.raises(OperationError, match=r"bench\.sh changed during the search"):
        bisect(commits[0], "main", template, drive=edited)
    assert bisect(commits[0], "main", template).status == "none"


def test_a_large_input_is_read_again_only_after_a_write(tmp_path, monkeypatch):
    (data := tmp_path / "data").write_bytes(bytes(5 << 20))
    frozen, inputs = {str(data): sha256_file(data)}, InputHashes()
    assert inputs.first_changed(frozen) is None
    with monkeypatch.context() as patch:
        patch.setattr("benchseal.freeze.hashes.sha256_files", lambda paths: ["read again"] * len(paths))
        assert inputs.first_changed(frozen) is None
    with data.open("r+b") as stream:
        stream.write(b"1")
    assert inputs.first_changed(frozen) == str(data)
    data.unlink()
    assert inputs.first_changed(frozen) == str(data)
