import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from support import ROOT

from benchseal.output.terminal import console

# A shell's background job ignores Ctrl-C, and so would the processes to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# `python` in a campaign means this interpreter, and `make tools` links its programs into .tools/bin.
os.environ["PATH"] = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools" / "bin"), os.environ["PATH"]]
)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["DO_NOT_TRACK"] = "1"
for name in (
    "BENCHSEAL_STORE",
    "BENCHSEAL_SIGNING_KEY",
    "PYTHONDONTWRITEBYTECODE",
    "PREFECT_API_URL",
    "PREFECT_API_KEY",
):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def _fresh_console(monkeypatch):
    """Keep the flags of a command that one test ran in this process from reaching the next test."""
    monkeypatch.setattr(console, "manner", console.ConsoleSettings())


@pytest.fixture(autouse=True, scope="session")
def _private_machine(tmp_path_factory):
    """Keep the tests away from the user's Prefect history and from real runs' machine lock."""
    home = tmp_path_factory.mktemp("home")
    os.environ["BENCHSEAL_LOCK_DIR"] = str(home / "locks")
    os.environ["BENCHSEAL_WORK_DIR"] = str(home / "work")
    os.environ["PREFECT_HOME"] = str(home / "prefect")


# Property tests are seeded and quick by default. `make stress` selects the long profile.
settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=5000, derandomize=False)
settings.load_profile("quick")

# The longest files, which start first, so that no worker is left alone with one at the end. Those that
# run many servers at once are kept apart.
LONG = (
    "prefect_flows/test_serve.py",
    "remote/test_job.py",
    "kinds/suites/test_real_tools.py",
    "test_packaging.py",
    "kinds/load/test_capacity.py",
    "rank/test_rank_command.py",
    "store/test_s3.py",
    "examples/test_gate.py",
    "kinds/commands/test_wrong_wins.py",
    "bisect/test_bisect.py",
    "prefect_flows/test_run_command.py",
    "examples/test_examples.py",
    "loop/test_loop.py",
    "remote/",
    "cli/test_faults.py",
    "prefect_flows/test_workers.py",
    "cli/test_streams.py",
    "prefect_flows/",
    "revisions/",
)


def pytest_collection_modifyitems(items):
    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return next((place for place, start in enumerate(LONG) if name.startswith(start)), len(LONG))

    items.sort(key=place)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """A Prefect server takes longer to start than the quick tests of the flows take, so they share one."""
    from xdist.scheduler import LoadFileScheduling

    class FlowsTogether(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "flows" if "prefect_flows/" in nodeid else super()._split_scope(nodeid)

    is_quick = (config.getoption("markexpr"), config.getoption("dist")) == ("not slow", "loadfile")
    return FlowsTogether(config, log) if is_quick else None


def pytest_configure(config):
    """Hypothesis also draws the literals of whichever of our modules are loaded. That depends on what a
    worker has run before, so even a seeded search would differ from run to run."""
    if config.getoption("hypothesis_profile") != "long":
        none = providers._local_constants
        providers._get_local_constants = lambda: none
