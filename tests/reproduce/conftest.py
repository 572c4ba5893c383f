import os

import bundles
import pytest
from repositories import commit, costing, git, put

EXACT = "[measure]\nblocks = 3\nwarmup = 0\n[metrics.cost]\npattern = 'ms=(\\S+)'\nexact = true\n"


@pytest.fixture(autouse=True)
def reader(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")
    return bundles.become(monkeypatch, tmp_path / "reader")


@pytest.fixture(scope="session")
def write():
    """`old` runs old.sh and `new` runs new.sh, unless the files or the tables say otherwise."""

    def written(project, files=(), top="", old="command = 'sh old.sh'", new="command = 'sh new.sh'"):
        text = f"name = 'tiny'\n{top}\n{EXACT}[variants.old]\n{old}\n[variants.new]\n{new}\n"
        put(project, {"old.sh": costing(20), "new.sh": costing(10), **dict(files), "campaign.toml": text})
        return project / "campaign.toml"

    return written


@pytest.fixture(scope="session")
def plain(tmp_path_factory, write):
    """`new` is tuned, reads a file by its full path, and costs more once there is a file `slower`."""

    def project(folder):
        slower = folder.parent.parent / "slower"
        files = {
            "new.sh": f'read n < "$1"; [ -e {slower} ] && n=$((n * 4)); echo ms=$((n * $2))\n',
            "data/cost.txt": "5\n",
            "notes.txt": "private",
        }
        new = f"command = 'sh new.sh {folder}/data/cost.txt {{factor}}'\ntune = {{ factor = [3, 2, 4] }}"
        return write(folder, files, "claims = [{ variant = 'new', at_least = 1.5 }]", new=new)

    return bundles.published(tmp_path_factory.mktemp("plain"), project)


@pytest.fixture(scope="session")
def revisions(tmp_path_factory, write):
    """In a subfolder. Uncommitted: files new and gone, a mode, a link, a key, and a submodule's edit."""

    def project(repo):
        commit(library := repo.parent / "library", {"factor": "4\n"})
        files = {"bench/cost": "5\n", "gone": "", "deploy/server.pem": "x", "run.sh": "", "was-a-file": ""}
        commit(repo, {**files, ".gitignore": "campaign.toml\n*.sh\n!run.sh\n"})
        git(repo, "submodule", "add", library, "vendor/library")
        commit(repo, {})
        put(repo, {"vendor/library/factor": "2\n", "bench/new é": "", ".env": "PASSWORD=hunter22"})
        (repo / "gone").unlink()
        (repo / "run.sh").chmod(0o755)
        (repo / "was-a-file").unlink()
        (repo / "was-a-file").symlink_to("run.sh")
        build = "build = 'git rev-parse HEAD && cp ../vendor/library/factor made'"
        own = {"go.sh": "read a < cost; read b < made; echo ms=$((a * b))\n"}
        old, new = (f"rev = '{rev}'\ncommand = 'sh {{here}}/go.sh'" for rev in ("main~0", "WORKTREE"))
        return write(repo / "bench", own, build, old, new)

    folder = tmp_path_factory.mktemp("revisions")
    archive = bundles.published(folder, project, keep=True)
    (folder / "author").rename(folder / "moved")
    return archive
