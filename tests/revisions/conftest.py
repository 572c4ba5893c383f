import os

import pytest
from repositories import commit, costing, put


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Where the checkouts go."""
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    return tmp_path / "work" / "checkouts"


@pytest.fixture
def repo(tmp_path):
    """`main` costs 20, and the uncommitted files 10."""
    commit(tmp_path / "repo", {"cost.sh": costing(20), ".gitignore": "*.ignored\n"})
    put(tmp_path / "repo", {"cost.sh": costing(10)})
    return tmp_path / "repo"
