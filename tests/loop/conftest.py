import os
import sys

import pytest
from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))  # for the simulated loops


@pytest.fixture
def project(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"
