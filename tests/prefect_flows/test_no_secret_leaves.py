"""Planted secrets, looked for in all that leaves the machine. The Action's test is with the gate's."""

import base64
import json
import subprocess

import bundles
import planted
import pytest
from support import cli, cli_json, posix_only

import benchseal

pytestmark = [pytest.mark.slow, posix_only]


def published(folder, home):
    """Each default export, the report, Prefect's home and the results that it persisted."""
    found = {}
    for suffix in ("md", "xml", "csv", "json", "tar.gz"):
        cli("export", "latest", "-o", path := folder / f"run.{suffix}", cwd=folder)
        found[suffix] = path.read_bytes()
    assert benchseal.verify(path).problems == []
    found |= bundles.members(path)
    assert ((home / "prefect.db").is_file(), "data/report.html" in found) == (True, True)
    found |= {str(path): path.read_bytes() for path in home.rglob("*") if path.is_file()}
    for path in filter(lambda each: each.is_file(), (folder / ".benchseal/.prefect-results").rglob("*")):
        found[str(path)] = text = path.read_bytes()
        if json.loads(text)["metadata"]["serializer"]["type"] == "pickle":
            found[str(path)] = base64.b64decode(json.loads(text)["result"])
    return {name: leaked for name, data in found.items() if (leaked := planted.leaks(data))}


def test_the_script_prints_more_than_twenty_kinds(tmp_path, monkeypatch):
    done = subprocess.run(["sh", "-c", planted.plant(tmp_path, monkeypatch)], capture_output=True, check=True)
    assert len(planted.leaks(done.stdout)) >= planted.KINDS >= 25
    assert planted.leaks(done.stdout) - planted.leaks(done.stderr) == {planted.UNKNOWABLE}


@pytest.mark.parametrize("fails", [False, True])
def test_a_campaign_publishes_none(tmp_path, monkeypatch, fails):
    """Secrets come from a hook, the trials, a kept file and evidence. The failure quotes them too."""
    line = planted.plant(tmp_path, monkeypatch)
    quiet = json.dumps(f"QUIET={planted.MARK[0]} OUT={{out}} {line}")
    (tmp_path / "campaign.toml").write_text(f"""
        name = "spill"
        prepare = {json.dumps(line)}
        keep = "dump.txt"
        measure = {{ blocks = 6, warmup = 0 }}
        variants.old.command = {json.dumps(f"OUT={{out}} {line}")}
        variants.new.command = {json.dumps(f"OUT={{out}} FAIL={'1' * fails} {line}")}
        evidence = [{{ name = "proof", command = {quiet} }}]
    """)
    env = {"PREFECT_HOME": str(tmp_path / "home")}
    result = cli_json("run", cwd=tmp_path, env=env, expect=3 * fails)
    assert (result["status"], planted.leaks(json.dumps(result))) == (("complete", "failed")[fails], set())
    assert published(tmp_path, tmp_path / "home") == {}

    cli("export", "latest", "--with-output", "-o", "whole.tar.gz", cwd=tmp_path)
    whole = bundles.members(tmp_path / "whole.tar.gz")
    assert planted.leaks(*whole.values()) == {planted.UNKNOWABLE}
    assert b"-u admin:*** " in whole["data/campaign.json"]
    assert b"***" in whole["data/pilot/failure.txt" if fails else "data/evidence/proof.out/dump.txt"]
