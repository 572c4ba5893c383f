"""Planted keys must not reach a sealed profile, where `nsys export` would find them."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import campaigns
import pytest
from namespaces import alone
from nsight import put_nsys_on_path
from support import BENCHSEAL, linux_only

import benchseal
from benchseal.masking import Masker
from benchseal.process import Command
from benchseal.sanitizers.profiler_isolation import hide_secrets

KEY, UNNAMED, NEIGHBOURS = "sk-7Qf3Zp9LmX2vRt8Kd4Hw", "Jb6Ns1Yc5Ue0Ga", "Wq8Tn2Vx6Ro4Pi"
NSYS = "nsys profile --trace=cuda --sample=none --cpuctxsw=none"
PRESET = ("preset = 'nsys'", "args = ['--capture-range=none']")


def variables(argv, env, **options):
    commands = hide_secrets([Command(argv, env=env)], Masker([KEY]), **{"shared": [], "own": [], **options})
    return commands[0].env


def test_a_profiler_gets_what_programs_need_and_what_the_evidence_asks_for():
    passed = {"PATH": "/bin", "CUDA_VISIBLE_DEVICES": "1", "MODE": "fast", "OWN_TOKEN": KEY, "DATA": "/data"}
    withheld = {"HF_TOKEN": KEY, "VLLM_API_KEY": "abc", "NCCL_NOTE": f"x{KEY}", "OTHER": UNNAMED}
    argv = ["ncu", "sh", "-c", "./b ${DATA}"]
    assert variables(argv, passed | withheld, shared=["MODE", "HF_TOKEN"], own=["OWN_TOKEN"]) == passed


@pytest.mark.parametrize(
    ("argv", "is_profiler"),
    [
        (["/opt/nvidia/bin/ncu", "./b"], True),
        (["taskset", "1", "nsys", "profile"], True),
        (["sh", "-c", "cd x&&nsys profile ./b"], True),
        (["./ncurses-demo", "--out=nsys.txt"], False),
        (["valgrind", "./b"], False),
    ],
)
def test_a_profiler_is_recognised_in_a_command_written_by_hand(argv, is_profiler):
    assert ("OTHER" not in variables(argv, {"OTHER": UNNAMED})) is is_profiler


@linux_only
@pytest.mark.parametrize(
    ("line", "isolated"), [("nsys profile x", True), ("sudo nsys profile x", False), ("ncu x", False)]
)
def test_only_nsys_is_isolated_and_never_where_that_would_break_sudo(line, isolated):
    (command,) = hide_secrets([Command(["sh", "-c", line], env=os.environ)], Masker([]), shared=[], own=[])
    assert list(command.argv) == [*(alone() if isolated else []), "sh", "-c", line]


def test_a_profile_with_nowhere_to_go_still_leaves_the_run_and_other_databases_stay(tmp_path, monkeypatch):
    for name in ("file", "p.ncu-rep", "mine.sqlite"):
        (tmp_path / name).write_text(f"key {KEY}", encoding="utf-8")
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "file"))
    for name in ("p.ncu-rep", "mine.sqlite"):
        Masker([KEY]).file(tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == ["file", "mine.sqlite", "p.ncu-rep.withheld.txt"]
    assert "could not be kept" in (tmp_path / "p.ncu-rep.withheld.txt").read_text(encoding="utf-8")
    assert KEY not in (tmp_path / "mine.sqlite").read_text(encoding="utf-8")


def evidence(name, command, *lines):
    return "\n".join(
        ["[[evidence]]", f"name = '{name}'", f"command = '{command}'", "required = false", *lines, ""]
    )


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)


@pytest.fixture
def sealed(tmp_path, monkeypatch):
    """Runs a campaign with keys in benchseal's own process and in a neighbour. Gives its evidence folder."""
    put_nsys_on_path(monkeypatch, tmp_path)

    def run(*tables):
        file = campaigns.write(tmp_path / "c", tables="".join(tables))
        env = {name: os.environ[name] for name in ("PATH", "TMPDIR", "BENCHSEAL_LOCK_DIR")}
        env |= {"HOME": str(tmp_path), "HF_TOKEN": KEY, "INNOCENT": UNNAMED, "OMP_NUM_THREADS": "7"}
        beside = ["sh", "-c", f'THEIRS={NEIGHBOURS} sleep 600 & "$@"', "sh"]
        subprocess.run(
            [*alone(), *beside, *BENCHSEAL, "run", "--direct"], cwd=file.parent, env=env, check=True
        )
        (folder,) = file.parent.glob(".benchseal/tiny/2*")
        assert benchseal.verify(folder).problems == []
        stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        assert [key for key in (KEY, UNNAMED, NEIGHBOURS) if key.encode() in stored] == []
        return folder / "data" / "evidence"

    return run


def exported(report, folder):
    """All that nsys itself can recover from a profile."""
    database = folder / f"{report.parent.name}.sqlite"
    subprocess.run(
        ["nsys", "export", "-t", "sqlite", "-o", database, report], check=True, capture_output=True
    )
    with closing(sqlite3.connect(database)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return repr([connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables])


def set_aside(out):
    note = (out / "profile.nsys-rep.withheld.txt").read_text(encoding="utf-8")
    assert [name for name in os.listdir(out) if not name.endswith(".withheld.txt")] == []
    return Path(note.rpartition(", as ")[2].strip())


@linux_only
@pytest.mark.slow
def test_no_planted_key_can_be_exported_from_a_sealed_run(sealed, tmp_path):
    script(tmp_path / "c" / "needs-key", 'test -n "$HF_TOKEN"')
    script(tmp_path / "c" / "profile", f'{NSYS} --export=sqlite,hdf,arrow -o "$1/profile" true')
    folder = sealed(
        "[env]\nMODE = 'fast'\nSHARED = 'Bearer ${HF_TOKEN}'\n",
        evidence("preset", "true", *PRESET),
        evidence("by-hand", f"{NSYS} -o {{out}}/profile true"),
        evidence("not-asked", "./needs-key", *PRESET),
        evidence("asked", "./needs-key", *PRESET, "env = { HF_TOKEN = '${HF_TOKEN}' }"),
        evidence("argument", f"true --api-key {KEY}", *PRESET),
        evidence("script", "./profile {out}"),
    )
    reports = sorted(folder.rglob("*.nsys-rep"))
    assert [path.parent.stem for path in reports] == ["by-hand", "not-asked", "preset"]
    planted = [KEY, UNNAMED, NEIGHBOURS, "OMP_NUM_THREADS=7", "MODE=fast"]
    for report in reports:
        recovered = exported(report, tmp_path)
        assert [text for text in planted if text in recovered] == ["OMP_NUM_THREADS=7", "MODE=fast"]
    assert all(set_aside(folder / f"{name}.out").is_file() for name in ("asked", "argument"))
    unconfined = exported(set_aside(folder / "script.out"), tmp_path)
    assert [text for text in planted if text in unconfined] == planted

    details = {each.name: each.detail for each in benchseal.verify(folder.parent.parent).result.evidence}
    assert "gets only some variables" in details["not-asked"]
    assert "gets only some variables" not in details["asked"]


@linux_only
@pytest.mark.slow
def test_where_nsys_cannot_be_isolated_its_profile_stays_out_of_the_run(sealed, tmp_path, monkeypatch):
    alone()
    script(tmp_path / "bin" / "unshare", "echo Operation not permitted >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    profile = set_aside(sealed(evidence("preset", "true", *PRESET)) / "preset.out")
    assert profile.parent.stat().st_mode & 0o077 == 0
    assert KEY in exported(profile, tmp_path)


@pytest.mark.slow
def test_a_missing_nsys_is_named_and_not_unshare(tmp_path):
    if shutil.which("nsys"):
        pytest.skip("nsys is on PATH")
    _, result = campaigns.run(campaigns.write(tmp_path, tables=evidence("profile", "true", *PRESET)))
    assert "nsys is not installed" in result.evidence[0].detail
