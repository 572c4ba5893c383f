import os
import sys

import pytest
from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))  # for the simulated histories


@pytest.fixture
def repo(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"
