"""The commands' raw output: sealed, and yet left out of an export unless it is asked for."""

import shutil
import subprocess

import bagit
import bundles
import campaigns
import pytest
from support import FIXTURES, cli, posix_only

import benchseal
from benchseal.bundle import raw_output, seal
from benchseal.bundle.export import export_run
from benchseal.bundle.opening import open_run
from benchseal.schemas.ledger import RefusedError

LOG = "output/measurement-a/new.stdout"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A run with evidence, whose second replicate failed once."""
    folder = tmp_path_factory.mktemp("printing")
    evidence = f"[[evidence]]\nname = 'proof'\ncommand = {campaigns.python('-c', 'print(1234)')}"
    file = campaigns.write(folder, tables=evidence)
    (folder / "fail-measurement-b").touch()
    job, _ = campaigns.run(file)
    (folder / "fail-measurement-b").unlink()
    assert campaigns.drive(job, "it was told to fail").status == "complete"
    return job


def exported(run, folder, **options):
    export_run(run, "archive", folder / "run.tar.gz", **options)
    return bundles.unpacked(folder / "run.tar.gz", folder / "run")


def test_each_attempt_has_its_own_logs(job):
    logs = job.run.folder / "output"
    assert "told to fail" in "".join(path.read_text() for path in logs.glob("attempts/measurement-b-1/*"))
    assert "told to fail" not in "".join(path.read_text() for path in logs.glob("measurement-b/*"))
    assert {path.parent.name for path in job.run.data.rglob("*.std*")} == {"evidence"}


@posix_only
@pytest.mark.parametrize("with_output", [False, True])
def test_an_export_is_a_valid_bag_of_sealed_bytes(job, tmp_path, with_output):
    run = exported(job.run, tmp_path, with_output=with_output)
    assert ((run / LOG).exists(), (run / "data/evidence/proof.stdout").read_text()) == (with_output, "1234\n")
    for name, path in seal.entries(run).items():
        assert path.read_bytes() == (job.run.folder / name).read_bytes()
    assert bagit.Bag(str(run)).validate()
    lists = [seal.MANIFEST, "tagmanifest-sha256.txt", *[raw_output.CHECKSUMS] * with_output]
    subprocess.run([shutil.which("sha256sum"), "--strict", "--quiet", "-c", *lists], cwd=run, check=True)
    found = benchseal.verify(tmp_path / "run.tar.gz")
    assert (found.problems, found.missing_output) == ([], [] if with_output else ["output/"])
    assert found.seal_sha256 == benchseal.verify(job.run.folder).seal_sha256


def rewrite_log_and_checksum(run):
    old = seal.sha256_file(run / LOG)
    (run / LOG).write_text("ms=1\n")
    checksums = run / raw_output.CHECKSUMS
    checksums.write_bytes(checksums.read_bytes().replace(old.encode(), seal.sha256_file(run / LOG).encode()))


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda run: (run / LOG).write_text("ms=1\n"), f"{LOG} was changed"),
        (lambda run: (run / LOG).unlink(), f"{LOG} is missing"),
        (lambda run: (run / "output/extra").touch(), "output/extra was added"),
        (lambda run: (run / raw_output.CHECKSUMS).unlink(), f"{LOG} was added"),
        (rewrite_log_and_checksum, f"{raw_output.CHECKSUMS} was changed"),
        (lambda run: (run / "data/evidence/proof.stdout").unlink(), "data/evidence/proof.stdout is missing"),
    ],
)
def test_the_seal_vouches_for_output_that_is_present(job, tmp_path, tamper, problem):
    tamper(run := exported(job.run, tmp_path, with_output=True))
    assert problem in benchseal.verify(run).problems
    assert problem in benchseal.verify(shutil.make_archive(tmp_path / "again", "zip", run)).problems


def test_the_seal_gives_no_way_to_test_a_guess_at_the_output(job, tmp_path):
    run = exported(job.run, tmp_path, with_output=True)
    published = b"".join(
        path.read_bytes() for name, path in seal.entries(run).items() if "output/" not in name
    )
    assert seal.sha256_file(run / LOG).encode() not in published
    before = raw_output.sealed_digest(run)
    seal.seal(run, benchseal.verify(run).result)
    assert raw_output.sealed_digest(run) != before


def test_a_run_whose_output_was_altered_is_not_reopened(job, tmp_path):
    run = exported(job.run, tmp_path, with_output=True)
    (run / LOG).write_text("ms=1\n")
    with pytest.raises(RefusedError, match="was changed"):
        seal.unseal(run)


@pytest.mark.parametrize("stored", ["schema-1/cases", "schema-2/setups"])
def test_an_older_run_may_lack_its_logs_and_nothing_else(tmp_path, stored):
    original = FIXTURES / "runs" / stored
    logs = sorted(path.relative_to(original).as_posix() for path in original.glob("data/[pm]*/*.std*"))
    with open_run(original) as opened:
        run = exported(opened.run, tmp_path)
        export_run(opened.run, "archive", tmp_path / "whole.tar.gz", with_output=True)
    assert sorted(seal.entries(original).keys() - seal.entries(run).keys()) == logs != []
    assert benchseal.verify(tmp_path / "whole.tar.gz").missing_output == []
    found = benchseal.verify(tmp_path / "run.tar.gz")
    assert (found.problems, sorted(found.missing_output)) == ([], logs)
    assert logs[0] in cli("verify", tmp_path / "run.tar.gz").stdout
    (run / "data/pilot/commands.json").unlink()
    assert benchseal.verify(run).problems == ["data/pilot/commands.json is missing"]
