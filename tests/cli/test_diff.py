"""Two runs side by side."""

import campaigns
from support import FIXTURES, call, call_json


def lines(found, part):
    return {each["name"]: (each["first"], each["second"]) for each in found[part]}


def test_it_names_what_differed_between_an_archive_and_a_run_and_judges_nothing(tmp_path, monkeypatch):
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM)
    campaigns.run(file)
    call("export", "latest", "-o", "before.tar.gz", cwd=tmp_path)
    campaigns.write(
        tmp_path, new=f"command = {campaigns.emit(40)}", tables=campaigns.CLAIM, measure="blocks = 6"
    )
    (tmp_path / "emit.py").write_text(campaigns.EMIT + "# other\n")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    campaigns.run(file)
    found = call_json("diff", "before.tar.gz", "latest", cwd=tmp_path)
    verdicts = lines(found, "verdicts")
    assert [each.split()[1].rstrip(",") for each in verdicts["new (latency)"]] == ["faster", "slower"]
    assert verdicts["claim: new is at least 1.5× faster (latency)"] == ("holds", "refuted")
    assert set(lines(found, "inputs")) == {"campaign.toml", "emit.py"}
    assert lines(found, "settings")["measure.warmup"] == ("0", "1")
    assert lines(found, "machine")["environment.OMP_NUM_THREADS"][1] == "3"
    assert "neither is called faster" in call("diff", "before.tar.gz", cwd=tmp_path).stdout


def test_an_old_run_and_one_that_never_started_say_what_cannot_be_compared():
    old, unstarted = FIXTURES / "runs/schema-1/cases", FIXTURES / "unfinished/schema-1/unstarted"
    printed = call("diff", old, unstarted).stdout
    assert "The second run had not hashed its inputs" in printed
    assert "Nothing that was recorded differs" not in printed
    assert "differs in: inputs, settings, machine." in call("diff", old, old).stdout


def test_a_run_that_is_not_there_is_bad_input(tmp_path):
    assert (
        "holds no runs"
        in call("diff", FIXTURES / "runs/schema-1/ties", "absent", cwd=tmp_path, expect=2).stderr
    )
