"""Each block has an environment of its own size, and a hash seed of its own."""

import pytest
from campaigns import python, run, trials

from benchseal.process import TIMER, Command, Supervisor
from benchseal.process.supervisor import Variation

SHOW = "import os; print(len(os.environ.get('BENCHSEAL_PADDING', '')), os.environ['PYTHONHASHSEED'], 'n=1')"


def printed(tmp_path, top=""):
    variants = "".join(f"[variants.{name}]\ncommand = {python('-c', SHOW)}\n" for name in ("old", "new"))
    (tmp_path / "campaign.toml").write_text(
        f"name = 'varied'\n{top}\n[measure]\nblocks = 4\nwarmup = 0\n{variants}"
    )
    job, _ = run(tmp_path / "campaign.toml")
    old, new = ((job.run.logs("measurement-a") / f"{name}.stdout").read_text() for name in ("old", "new"))
    assert old == new
    seeds = [each.seed for each in trials(job, "measurement-a") if each.variant == "old"]
    return [tuple(map(int, line.split()[:2])) for line in old.splitlines()], seeds


@pytest.fixture(autouse=True)
def _unset(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)


def test_both_come_from_the_blocks_seed(tmp_path):
    seen, seeds = printed(tmp_path)
    assert seen == [(seed % 4096, seed) for seed in seeds]


def test_the_users_hash_seed_stays(tmp_path):
    seen, seeds = printed(tmp_path, "env.PYTHONHASHSEED = 7")
    assert seen == [(seed % 4096, 7) for seed in seeds]


@pytest.mark.slow
def test_neither_varies_for_an_exact_metric(tmp_path):
    assert printed(tmp_path, "metrics.n = { pattern = 'n=(\\d+)', exact = true }")[0] == [(0, 0)] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"), [("HYPERFINE_' 'ITERATION", "000"), ("HYPERFINE_ITERATION", "024")]
)
def test_for_an_exact_metric_the_iteration_varies_only_if_a_command_names_it(tmp_path, name, expected):
    command = python("-c", f"import os; print(os.environ['{name}'], 'n=1')")
    (tmp_path / "campaign.toml").write_text(
        "name = 'exact'\nmetrics.n = { pattern = 'n=(\\d+)', exact = true }\n"
        "[measure]\nblocks = 3\nwarmup = 0\n"
        f"[variants.old]\ncommand = {command}\n[variants.new]\ncommand = {command}\n"
    )
    job, _ = run(tmp_path / "campaign.toml")
    assert (job.run.logs("measurement-a") / "new.stdout").read_text().split()[::2] == list(expected)


@pytest.mark.skipif(TIMER != "wait4", reason="only Linux runs commands back to back")
def test_commands_that_run_back_to_back_each_get_their_own(tmp_path):
    command = Command(
        ["sh", "-c", 'echo "${#BENCHSEAL_PADDING} $PYTHONHASHSEED $HYPERFINE_ITERATION" >> seen'],
        cwd=tmp_path,
    )
    with Supervisor() as supervisor:
        for seeds in ([Variation(5, "0"), Variation()], [Variation(4097), Variation(None, "warmup-1")]):
            done = len(supervisor.run_series([command] * 2, 60, print, seeds))
            supervisor.run_series([command] * (2 - done), 60, print, seeds[done:])
    assert (tmp_path / "seen").read_text().splitlines() == ["5 5 0", "0  ", "1 4097 ", "0  warmup-1"]
