import campaigns
import pytest

import benchseal
from benchseal.config.loader import load


@pytest.mark.parametrize(("explain", "invocation"), [(True, "make bench"), (False, "./bench.sh --explain")])
def test_a_reopened_run_explains_if_it_began_so_however_it_was_invoked(tmp_path, explain, invocation):
    project = load(campaigns.write(tmp_path), explain=explain, look=False)
    job = benchseal.start(project, store=tmp_path / "store", invocation=invocation, local=False)
    assert benchseal.reopen(job.run.folder).project.campaign.explains == explain
