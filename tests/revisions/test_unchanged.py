"""A gate measures nothing where both revisions use identical bytes, and everything otherwise."""

import campaigns
import pytest
from repositories import campaign, commit, costing, put
from support import linux_only, tool

from benchseal.bundle.export import export_text
from benchseal.output.terminal.results import print_result

pytestmark = [pytest.mark.slow, linux_only]
GATE = "[[claims]]\nvariant = 'new'\nno_worse_than = 0.05\n"
PROGRAM = '#include <stdio.h>\nint main(void) {{ return !puts("ms={}"); }}\n'


def test_a_change_to_the_docs_is_not_measured(tmp_path, capsys):
    commit(repo := tmp_path / "repo", {"cost.py": "print('ms=20')"})
    commit(repo, {"README.md": "new", "docs/a.md": "new"})
    job, result = campaigns.run(campaign(repo, "python -m cost", revs=("HEAD~", "HEAD"), tables=GATE))
    assert [each.verdict for each in result.comparisons] == ["unchanged"]
    assert (result.claims[0].status, result.exit_code(), result.measurements) == ("holds", 0, [])
    assert result.changed_files == {"new": ["README.md", "docs/a.md"]}
    assert campaigns.trials(job, "measurement-a") == campaigns.trials(job, "measurement-b") == []
    print_result(result, job.run, json=False)
    for text in (capsys.readouterr().out, *(export_text(job.run, each) for each in ("markdown", "junit"))):
        assert "new is unchanged" in text
        assert "README.md, docs/a.md" in text


@pytest.mark.parametrize(
    ("changes", "command", "tables"),
    [
        ({"README.md": "new"}, "sh cost.sh", ""),
        ({"README.md": "new"}, "sh cost.sh", "[[claims]]\nvariant = 'new'\nat_least = 1.0"),
        ({"README.md": "new"}, "sh cost.sh", "env.LEVEL = 2\n" + GATE),
        ({"lazy.sh": "new"}, "sh cost.sh", GATE),
        ({"requirements.txt": "new"}, "sh cost.sh", GATE),
        ({"files/added": "new"}, "ls files > /dev/null; sh cost.sh", GATE),
        ({"README.md": "new"}, "ssh -V; sh cost.sh", GATE),
    ],
)
def test_everything_else_is_measured(tmp_path, changes, command, tables):
    commit(repo := tmp_path / "repo", {"cost.sh": costing(20), "files/a": ""})
    put(repo, changes)
    result = campaigns.run(campaign(repo, command, tables=tables))[1]
    assert ([each.verdict for each in result.comparisons], result.changed_files) == (["equivalent"], {})


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"a.c": PROGRAM.format(20) + "/* a comment */", "other.c": "new"}, "unchanged"),
        ({"a.c": PROGRAM.format(40)}, "slower"),
    ],
)
def test_a_compiled_program_is_judged_by_its_bytes(tmp_path, changes, verdict):
    commit(repo := tmp_path / "repo", {"a.c": PROGRAM.format(20)})
    put(repo, changes)
    file = campaign(repo, "./a", top=f"build = '{tool('cc')} a.c -o a'", tables=GATE)
    file.write_text(file.read_text().replace("warmup = 0", "layouts = 0"))
    assert [each.verdict for each in campaigns.run(file)[1].comparisons] == [verdict]
