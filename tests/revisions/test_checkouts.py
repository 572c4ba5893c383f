"""What a revision's checkout holds, and what it leaves alone."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import campaigns
import pytest
from repositories import campaign, commit, costing, git, medians, put, state
from support import BENCHSEAL, call, cli, cli_json, linux_only, tool, wait_until

import benchseal
from benchseal.errors import InputError


def measured(file):
    return medians(campaigns.run(file)[1])


@pytest.mark.slow
def test_compare_names_both_commits_everywhere_and_touches_nothing(repo, tmp_path):
    git(repo, "stash")
    put(repo, {"cost.sh": costing(15)})
    git(repo, "add", "cost.sh")
    put(repo, {"cost.sh": costing(10), "new file.txt": "new", "input.ignored": "data"})
    before, head, log = state(repo), git(repo, "rev-parse", "HEAD"), tmp_path / "log"
    result = cli_json(
        *("compare", "--rev", "main", "--rev", "WORKTREE", "-r", 6, "--build", "cp cost.sh built.sh"),
        f"echo $PWD $(sh built.sh) $(cat {{here}}/input.ignored) $(ls | wc -l) >> {log}",
        *("--export-markdown", tmp_path / "out.md"),
        cwd=repo,
    )
    assert state(repo) == before
    lines = {tuple(line.split()) for line in log.read_text().splitlines()}
    assert {line[1:] for line in lines} == {("ms=20", "data", "2"), ("ms=10", "data", "3")}
    assert len({len(line[0]) for line in lines}) == 1
    assert [each["variant"] for each in result["measurements"]] == ["main", "WORKTREE"]
    old, new = result["revisions"].values()
    assert (old["commit"], old["uncommitted_sha256"], new["commit"], new["uncommitted_files"]) == (
        head,
        None,
        head,
        2,
    )
    data = Path(result["path"], "data")
    for file in (data / "run.json", data / "report.html", tmp_path / "out.md"):
        assert all(each in file.read_text("utf-8") for each in (head, new["uncommitted_sha256"])), file
    cli("verify", result["path"])


def test_commands_run_at_the_same_subfolder_and_the_campaigns_build_in_each_checkout(tmp_path):
    repo = tmp_path / "a repo: quoted"
    commit(repo, {"lib.sh": costing(20), "bench/make.sh": "cp ../lib.sh made.sh"})
    git(repo, "tag", "-a", "v1", "-m", "One")
    commit(repo, {"lib.sh": costing(5)})
    put(repo, {"lib.sh": costing(1)})
    top = "build = 'sh make.sh && git describe > version && test -z \"$(git diff HEAD --stat -- make.sh)\"'"
    file = campaign(
        repo / "bench", "sh made.sh", top=top, revs=("{base}", "HEAD"), tables="[vars]\nbase = 'v1'"
    )
    assert measured(file) == [20, 5]
    assert not (repo / "bench" / "made.sh").exists()


@pytest.mark.slow
def test_a_campaigns_own_here_wins(repo):
    file = campaign(repo, "sh {here}", tables="[vars]\nhere = 'cost.sh'")
    assert measured(file) == [20, 10]
    assert measured(campaign(repo, "sh {here}", tables="[cases]\nhere = ['cost.sh']")) == [20, 10]


@pytest.mark.slow
def test_here_stays_literal_without_revisions(tmp_path):
    cli("compare", "-r", 6, "test {here} = '{'here'}'", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_worktree_has_the_edits_that_git_overlooks(repo, flag):
    git(repo, "update-index", flag, "cost.sh")
    assert measured(campaign(repo)) == [20, 10]


@pytest.mark.slow
def test_worktree_lacks_deleted_and_ignored_files(repo):
    git(repo, "stash")
    commit(repo, {"gone.txt": ""})
    (repo / "gone.txt").unlink()
    put(repo, {"a.ignored": "", "env/pyvenv.cfg": "", "b.txt": "", "c.txt": ""})
    assert measured(campaign(repo, "cat cost.sh > /dev/null; echo ms=$(ls | wc -l)")) == [2, 3]


@pytest.mark.slow
def test_make_does_not_trust_a_stale_product_of_the_users(repo):
    tool("make")
    git(repo, "stash")
    commit(repo, {"Makefile": "made.sh: cost.sh\n\tcp $(PWD)/cost.sh made.sh\n"})
    put(repo, {"made.sh": costing(99)})
    put(repo, {"cost.sh": costing(10)})
    assert measured(campaign(repo, "sh made.sh", top="build = 'make -s'")) == [20, 10]


@pytest.mark.slow
def test_a_hooks_variables_do_not_lead_a_build_to_the_users_index(repo, monkeypatch):
    file, before = campaign(repo, top="build = 'touch extra && git add extra'"), state(repo)
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo / ".git" / "index"))
    assert measured(file) == [20, 10]
    assert state(repo) == before


@pytest.mark.slow
def test_a_linked_worktree_with_a_split_index_works(repo, tmp_path):
    git(repo, "worktree", "add", "-b", "other", other := tmp_path / "other")
    git(other, "config", "core.splitIndex", "true")
    git(other, "update-index", "--split-index")
    put(other, {"cost.sh": costing(4)})
    file, before = campaign(other), state(repo)
    assert measured(file) == [20, 4]
    assert state(repo) == before


@pytest.fixture
def nested(tmp_path):
    """A submodule in a submodule, which costs 20 at `v1` and 10 on `main`."""
    inner, middle, repo = tmp_path / "inner", tmp_path / "middle", tmp_path / "outer"
    commit(inner, {"cost.sh": costing(20)})
    for parent, child in ((middle, inner), (repo, middle)):
        commit(parent, {"cost.sh": costing(1)})
        git(parent, "submodule", "add", child, "lib")
        commit(parent, {})
    git(repo, "submodule", "update", "--init", "--recursive")
    git(repo, "tag", "v1")
    commit(repo / "lib" / "lib", {"cost.sh": costing(10)})
    commit(repo / "lib", {})
    commit(repo, {})
    return repo


@pytest.mark.slow
def test_submodules_are_at_each_revisions_own_commit(nested):
    assert measured(campaign(nested, "sh lib/lib/cost.sh", revs=("v1", "main"))) == [20, 10]
    put(nested, {"lib/lib/cost.sh": costing(3)})
    file, before = campaign(nested, "sh lib/lib/cost.sh"), state(nested)
    assert measured(file) == [10, 3]
    assert state(nested) == before


@pytest.mark.slow
def test_a_submodule_that_has_since_been_removed_is_found(nested):
    git(nested, "rm", "lib")
    commit(nested, {"lib/lib/cost.sh": costing(2)})
    assert measured(campaign(nested, "sh lib/lib/cost.sh", revs=("v1", "main"))) == [20, 2]


def test_a_submodule_that_is_not_here_gets_its_next_step(nested, tmp_path):
    git(tmp_path, "clone", nested, clone := tmp_path / "clone")
    assert "empty-submodule" in campaigns.codes(campaigns.run(campaign(clone, revs=("v1", "main")))[1])
    git(clone, "clone", tmp_path / "middle", "lib")
    with pytest.raises(InputError, match=r"submodule lib, which this clone lacks\. Fetch it"):
        campaigns.start(clone / "campaign.toml")


def test_bad_revisions_are_refused_before_any_run_is_made(repo, tmp_path):
    def refusal(folder, *revs):
        return call("compare", *(f"--rev={rev}" for rev in revs), "sh cost.sh", cwd=folder, expect=2).stderr

    assert "did you mean 'main'" in refusal(repo, "mian", "WORKTREE")
    assert "is no commit" in refusal(repo, "--output=x", "HEAD^{tree}")
    assert "git repository" in refusal(tmp_path, "main", "WORKTREE")
    commit(repo, {})
    git(repo, "branch", "topic")
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", repo.as_uri(), shallow := tmp_path / "shallow")
    assert "--unshallow" in refusal(shallow, "HEAD~1", "HEAD")
    assert "'origin/topic'" in refusal(shallow, "topic", "HEAD")
    assert not list(tmp_path.rglob("run.json"))
    put(shallow, {"cost.sh": costing(5)})
    assert measured(campaign(shallow, top="build = 'git log'")) == [10, 5]


def test_a_failed_build_names_the_revision_its_cause_and_is_not_kept(repo):
    file = campaign(repo, top="build = 'grep -q 10 cost.sh || { echo no such header >&2; exit 4; }'")
    for _ in range(2):
        result = campaigns.run(file)[1]
        assert result.status == "failed"
        assert f"old (commit {git(repo, 'rev-parse', 'main')[:12]}) does not build" in result.error
        assert "no such header" in result.error


def test_a_program_that_git_ignores_gets_the_advice_to_build_it(repo):
    shutil.copy(tool("true"), repo / "tool.ignored")
    assert "not in the checkout of main" in campaigns.run(campaign(repo, "./tool.ignored"))[1].error


@pytest.mark.slow
def test_a_kill_in_the_build_touches_nothing_and_the_retry_builds_afresh(repo, tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    build = f"test ! -e half && touch half {began} && {{ test -e {go} || sleep 200; }}"
    file, before = campaign(repo, top=f"build = '{build}'"), state(repo)
    with subprocess.Popen([*BENCHSEAL, "run", file, "--direct"], cwd=repo) as process:
        wait_until(began.exists)
        os.kill(process.pid, signal.SIGKILL)
    assert state(repo) == before
    go.touch()
    commit(repo, {"cost.sh": costing(1)})
    job = benchseal.reopen("latest", store=repo / ".benchseal")
    assert medians(campaigns.drive(job, "killed")) == [20, 10]


@pytest.mark.slow
@linux_only
def test_close_native_builds_without_layouts_get_one_caveat_about_that(tmp_path):
    tool("cc")
    source = '#include <stdio.h>\nint main(void) {{ return !puts("ms={}"); }}\n'
    commit(repo := tmp_path / "repo", {"a.c": source.format(100)})
    file = campaign(repo, "./a", top="build = 'cc a.c -o a'", tables="[cases]\nn = [1, 2]")
    file.write_text(file.read_text().replace("exact = true", "").replace("warmup = 0", "layouts = 0"))
    for cost, expected in ((100, []), (104, ["code-layout"]), (200, [])):
        put(repo, {"a.c": source.format(cost)})
        codes = [each.code for each in campaigns.run(file)[1].warnings]
        assert [code for code in codes if code == "code-layout"] == expected


@pytest.mark.slow
def test_compare_takes_any_name_cases_and_a_build_for_each(repo):
    git(repo, "branch", "fix/cache")
    revs = ["HEAD^{commit}", "fix/cache", "fix/cache"]
    result = cli_json(
        *("compare", *(f"--rev={rev}" for rev in revs), *(f"--build=cp cost.sh {n}.made" for n in "abc")),
        *("-L", "n", "1,2", "-r", 6, "--no-worse-than", 0.99, "--fail-on", "refuted", "sh *.made {n}"),
        cwd=repo,
    )
    assert list(result["revisions"]) == ["HEAD^{commit}", "fix/cache", "fix/cache #3"]
    assert (len(result["comparisons"]), len(result["claims"])) == (4, 2)
    cli("verify", result["path"])
    assert "2 times" in cli("compare", "--rev=main", "--rev=HEAD", "a", "b", "c", cwd=repo, expect=2).stderr


@pytest.mark.slow
def test_a_variant_without_a_revision_runs_in_the_campaigns_folder(repo):
    put(repo, {"cost.sh": costing(7)})
    file = campaign(repo, "sh made.ignored", top="build = 'cp cost.sh made.ignored'")
    file.write_text(file.read_text().replace('rev = "WORKTREE"', ""))
    assert measured(file) == [20, 7]
    assert "cp cost.sh made.ignored" in cli("run", "--dry-run", cwd=repo).stdout
