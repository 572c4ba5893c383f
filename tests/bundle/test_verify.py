import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import bagit
import campaigns
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import FIXTURES, call, cli_json, posix_only, tool

import benchseal
from benchseal.bundle import archive, seal
from benchseal.bundle.result_checks import mismatches
from benchseal.files import sha256_file
from benchseal.records import NewerFormatError

RELEASED = sorted((FIXTURES / "runs").glob("*/*/bagit.txt"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A run with a failed attempt, a review, and evidence files with awkward names."""
    folder = tmp_path_factory.mktemp("sealed")
    odd = campaigns.python(
        "-c", "import sys; [open(sys.argv[1] + '/' + name, 'w') for name in ('50% é.txt', 'a b')]", "{out}"
    )
    (folder / "fail-measurement-b").touch()
    job, _ = campaigns.run(
        campaigns.write(folder, tables=f"{campaigns.CLAIM}[[evidence]]\nname = 'odd'\ncommand = {odd}")
    )
    (folder / "fail-measurement-b").unlink()
    campaigns.drive(job, "a flaky disk")
    return job.run.folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy of run")


def edit(path, change):
    document = json.loads(path.read_text(encoding="utf-8"))
    change(document)
    path.write_text(json.dumps(document), encoding="utf-8")


def edit_samples(run, change):
    path = run / "data" / "measurement-a" / "samples.jsonl"
    rows = change([json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def forge(run):
    """Regenerate every hash that lies outside the freeze, as a careful forger would."""

    def rehash(entries):
        for entry in entries:
            if entry["status"] == "complete":
                entry["outputs"] = {name: sha256_file(run / "data" / name) for name in entry["outputs"]}

    edit(run / "data" / "gpu-ledger.json", rehash)
    rewrite_manifests(run)


def rewrite_manifests(run):
    payload = [name for name in seal.entries(run) if name.startswith("data/")]
    for manifest, names in ((seal.MANIFEST, payload), ("tagmanifest-sha256.txt", seal.TAGS)):
        (run / manifest).write_bytes(
            "".join(f"{sha256_file(run / name)}  {name}\n" for name in names).encode()
        )


def problems(path, **options):
    return "\n".join(benchseal.verify(path, **options).problems)


def test_other_tools_accept_the_bag(original):
    assert bagit.Bag(str(original)).validate()
    if shutil.which("sha256sum"):
        subprocess.run(
            ["sha256sum", "--strict", "--quiet", "-c", seal.MANIFEST, "tagmanifest-sha256.txt"],
            cwd=original,
            check=True,
        )


def test_changed_missing_and_added_files_are_each_named(run):
    (run / "data" / "report.html").write_text("better news")
    (run / "data" / "pilot" / "samples.jsonl").unlink()
    (run / "data" / "extra").touch()
    found = cli_json("verify", run, expect=1)
    assert {
        "data/report.html was changed",
        "data/pilot/samples.jsonl is missing",
        "data/extra was added",
    } <= set(found["problems"])


def halve(rows):
    for row in rows:
        row["values"][0]["value"] /= 1 + (row["variant"] == "new")
    return rows


def hide_failure(run):
    edit(run / "data" / "gpu-ledger.json", lambda entries: entries.pop(3))


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (
            lambda run: edit(run / "data/result.json", lambda it: it["comparisons"][0].update(speedup=3.0)),
            "comparisons[0].speedup is 3.0",
        ),
        (lambda run: edit(run / "data/result.json", lambda it: it["claims"].clear()), "the number of claims"),
        (
            lambda run: edit(run / "data/result.json", lambda it: it["warnings"].clear()),
            "the warning retried is absent",
        ),
        (
            lambda run: edit(run / "data/result.json", lambda it: it["budget"].update(spent_seconds=0.1)),
            "budget.spent_seconds",
        ),
        (lambda run: edit_samples(run, lambda rows: rows[:-2]), "trials were removed"),
        (
            lambda run: edit_samples(run, lambda rows: rows[2:] + rows[:2]),
            "trials were removed, added or reordered",
        ),
        (lambda run: edit_samples(run, lambda rows: rows + rows[:2]), "were not planned"),
        (lambda run: edit_samples(run, halve), "replicates.a.speedup"),
        (
            lambda run: edit(
                run / "data/campaign.json", lambda it: it["campaign"]["measure"].update(margin=0.5)
            ),
            "campaign.json is not the one that was frozen",
        ),
        (
            lambda run: edit(
                run / "data/frozen-manifest.json", lambda it: it["claims"][0].update(at_least=1.1)
            ),
            "frozen claims are not the campaign's",
        ),
        (
            lambda run: edit(run / "data/gpu-ledger.json", lambda it: it[2].update(elapsed_seconds=0.0)),
            "its trials alone took",
        ),
        (
            lambda run: edit(run / "data/gpu-ledger.json", lambda it: it.insert(1, it.pop(2))),
            "cannot start before freeze",
        ),
        (
            lambda run: edit(run / "data/gpu-ledger.json", lambda it: it[3].update(reviews=[])),
            "attempted once",
        ),
        (
            lambda run: edit(run / "data/evidence/phase-status.json", lambda it: it["evidence"].clear()),
            "not the planned evidence",
        ),
        (
            lambda run: edit(run / "data/result.json", lambda it: it.update(speedup=50)),
            "result.json is not the one that was written with verdicts.json",
        ),
        (
            lambda run: edit(run / "data/verdicts.json", lambda it: it["claims"][0].update(status="refuted")),
            "verdicts.json: claims[0].status is 'refuted'",
        ),
        (
            lambda run: edit(
                run / "data/verdicts.json", lambda it: it["claims"][0]["reason"].update(found=9)
            ),
            "verdicts.json: claims[0].reason.found is 9",
        ),
        (lambda run: (run / "data/verdicts.json").unlink(), "verdicts.json cannot be read"),
        (
            lambda run: edit(run / "data/frozen-manifest.json", lambda it: it["study"].update(margin=0.5)),
            "the frozen study does not have the campaign's margin",
        ),
        (
            lambda run: edit(run / "data/frozen-manifest.json", lambda it: it.update(rules=1)),
            "names rules 1, which never measured a run of its schema",
        ),
        (
            lambda run: edit(run / "data/result.json", lambda it: it.update(wording_id="x", warnings=[])),
            "the warning retried",
        ),
        (lambda run: shutil.rmtree(run / "data/earlier-seals"), "not the ones that bag-info.txt names"),
        (
            lambda run: (run / "data/earlier-seals/001/result.json").write_text("{}"),
            "which earlier-seals/001 sealed",
        ),
        (
            lambda run: (run / "data/attempts/measurement-b-1/samples.jsonl").unlink(),
            "samples.jsonl holds fewer",
        ),
        (hide_failure, "holds an attempt that is not in the ledger"),
    ],
)
def test_an_edit_is_caught_under_regenerated_manifests(run, tamper, message):
    tamper(run)
    forge(run)
    found = benchseal.verify(run)
    assert (found.ok, found.checks["files"]) == (False, "passed")
    assert message in "\n".join(found.problems)


@posix_only
@pytest.mark.parametrize("field", ["user", "system"])
def test_the_cpu_metric_must_be_the_sum_of_user_and_system(tmp_path, field):
    command = campaigns.python("-S", "-c", "sum(range(10**6))")
    (tmp_path / "campaign.toml").write_text(
        f"name = 'cpu'\nmeasure.blocks = 3\n[metrics.cpu]\n[variants.only]\ncommand = {command}"
    )
    run = campaigns.run(tmp_path / "campaign.toml")[0].run.folder
    assert problems(run) == ""
    edit_samples(run, lambda rows: [*rows[:-1], rows[-1] | {field: rows[-1][field] + 0.001}])
    forge(run)
    assert "line 4 counts as a success, but its exit code, times and values disagree" in problems(run)


def rebind(run):
    """Also make verdicts.json name the edited result, as the most careful forger would."""
    digest = sha256_file(run / "data/result.json")
    edit(run / "data/verdicts.json", lambda it: it.update(result_sha256=digest))
    forge(run)


def test_an_edited_sentence_fails_or_is_called_unchecked_and_is_never_shown(run):
    assert "wording" not in benchseal.verify(run).checks
    edit(run / "data/result.json", lambda it: it.update(summary="in other words"))
    forge(run)
    assert problems(run) == "result.json is not the one that was written with verdicts.json"
    rebind(run)
    assert (problems(run), benchseal.verify(run).checks["wording"]) == ("", "not checked")
    printed = call("verify", run).stdout
    assert ("in other words" in printed, "are unchecked" in printed) == (False, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it["comparisons"][0].update(verdict="slower"), "comparisons[0].verdict is 'slower'"),
        (lambda it: it["comparisons"][0]["case"].update(size="huge"), "comparisons[0].case.size is 'huge'"),
        (lambda it: it["claims"][0].pop("status"), "claims[0].status is None"),
        (lambda it: it["attempts"].pop(3), "the number of attempts"),
        (lambda it: it["machine"].update(cpu="Z80"), "machine.cpu is 'Z80'"),
        (lambda it: it.update(reproduces={"outcome": "confirmed"}), "reproduces is {"),
        (lambda it: it.update(warnings=[]), "the warning retried is absent"),
    ],
)
def test_an_edited_figure_or_fact_in_the_result_always_fails(run, change, message):
    edit(run / "data/result.json", change)
    rebind(run)
    assert message in problems(run)


@pytest.mark.parametrize("stored", ["schema-1/variants", "schema-2/lockstep"])
def test_so_does_one_in_an_earlier_schema(tmp_path, stored):
    run = shutil.copytree(FIXTURES / "runs" / stored, tmp_path / "run")
    edit(run / "data/result.json", lambda it: it["comparisons"][0].update(low=9.0))
    forge(run)
    assert "result.json: comparisons[0].low is 9.0" in problems(run)


def test_the_verdicts_have_the_results_figures_and_none_of_its_sentences(original):
    verdicts, result = ((original / "data" / name).read_text() for name in ("verdicts.json", "result.json"))
    found, shown = json.loads(verdicts), json.loads(result)
    # The rules give some keys only where they apply.
    measurements = [{"bound": None} | each for each in found["measurements"]]
    assert (found["rules"], measurements) == (3, shown["measurements"])
    claim = {"slowdown_accepted": False, "at_most": None, "no_less_than": None} | found["claims"][0]
    assert claim == shown["claims"][0] | {"reason": {"code": "clears", "found": 1}}
    sentences = [shown["summary"], shown["comparisons"][0]["reason"], shown["claims"][0]["reason"]]
    assert not any(json.dumps(each)[1:-1] in verdicts for each in sentences)


def test_rules_of_a_later_release_ask_for_an_upgrade(run):
    edit(run / "data" / "frozen-manifest.json", lambda it: it.update(rules=99))
    with pytest.raises(NewerFormatError, match="Upgrade benchseal"):
        benchseal.verify(run)


def test_a_published_freeze_must_be_the_runs(original):
    assert problems(original, freeze=sha256_file(original / "data" / "frozen-manifest.json")) == ""
    assert "not the published" in problems(original, freeze="0" * 64)


def test_a_signature_binds_the_seal_to_a_key(tmp_path, original):
    for name in ("mine", "theirs"):
        subprocess.run(
            [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", tmp_path / name], check=True
        )
    run = campaigns.run(campaigns.write(tmp_path / "c"), sign=tmp_path / "mine")[0].run.folder
    (tmp_path / "signers").write_text("me " + (tmp_path / "mine.pub").read_text())
    by_hand = [
        "ssh-keygen",
        "-Y",
        "verify",
        "-f",
        tmp_path / "signers",
        "-I",
        "me",
        "-n",
        "benchseal",
        "-s",
        run / seal.SIGNATURE,
    ]
    subprocess.run(by_hand, input=(run / "tagmanifest-sha256.txt").read_bytes(), check=True)
    assert bagit.Bag(str(run)).validate()
    assert [
        benchseal.verify(run, key=key and tmp_path / key).signature
        for key in (None, "mine.pub", "signers", "theirs.pub")
    ] == ["not checked", "valid", "valid", "invalid"]
    assert "not signed" in problems(original, key=tmp_path / "mine.pub")
    (run / "data" / "report.html").write_text("better news")
    rewrite_manifests(run)
    assert "signature does not match" in problems(run, key=tmp_path / "mine.pub")
    with pytest.raises(benchseal.InputError, match="Cannot sign"):
        campaigns.start(tmp_path / "c" / "campaign.toml", sign=tmp_path / "signers")


@pytest.mark.parametrize("name", ["run.tar.gz", "run.zip"])
def test_an_archive_verifies_and_a_truncated_one_does_not(original, tmp_path, name):
    archive.pack(original.name, seal.entries(original), tmp_path / name)
    assert benchseal.verify(tmp_path / name).seal_sha256 == benchseal.verify(original).seal_sha256
    assert problems(tmp_path / name) == ""
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:3000])
    assert "truncated or corrupt" in problems(tmp_path / name)


@pytest.mark.parametrize("kind", ["parent", "backslashes", "absolute", "link"])
def test_an_archive_cannot_write_outside(tmp_path, kind):
    target = tmp_path / "escaped"
    member = tarfile.TarInfo(
        {
            "parent": "../" * 20 + target.as_posix(),
            "absolute": str(target),
            "backslashes": "run\\..\\..\\escaped",
            "link": "run/bagit.txt",
        }[kind]
    )
    if kind == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(target)
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.addfile(member, io.BytesIO())
    assert "leads outside" in problems(tmp_path / "bad.tar")
    assert not target.exists()


@posix_only
def test_a_link_in_a_folder_is_not_followed(run, original):
    (run / "data" / "result.json").unlink()
    (run / "data" / "result.json").symlink_to(original / "data" / "result.json")
    assert problems(run) == "data/result.json is not a regular file"


def test_a_newer_schema_asks_for_an_upgrade(run):
    edit(run / "data" / "run.json", lambda it: it.update(schema=it["schema"] + 1))
    with pytest.raises(NewerFormatError, match="Upgrade benchseal"):
        benchseal.verify(run)


def test_what_is_not_a_run_is_bad_input(tmp_path):
    assert "not a run's folder" in call("verify", tmp_path, expect=2).stderr


def test_every_released_format_still_verifies():
    assert len(RELEASED) >= 2
    for declaration in RELEASED:
        found = benchseal.verify(declaration.parent)
        assert (found.problems, found.result.status) == ([], "complete")
        assert (
            found.seal_sha256
            == hashlib.sha256((declaration.parent / "tagmanifest-sha256.txt").read_bytes()).hexdigest()
        )


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["schema-2/out-of-time", "schema-1/variants"])
@given(data=st.data())
def test_any_edit_under_regenerated_manifests_is_a_finding_or_changes_no_figure(
    tmp_path_factory, stored, data
):
    """Of stored runs, since a fresh one has other warnings each time, and so would get other edits."""
    original, run = FIXTURES / "runs" / stored, tmp_path_factory.getbasetemp() / "fuzzed" / stored
    shutil.copytree(original, run, dirs_exist_ok=True)
    path = run / data.draw(
        st.sampled_from(sorted(name for name in seal.entries(run) if name.endswith((".json", ".jsonl"))))
    )
    first, _, rest = (
        path.read_text(encoding="utf-8").partition("\n")
        if path.suffix == ".jsonl"
        else (path.read_text(encoding="utf-8"), "", "")
    )
    node, key = (holder := [json.loads(first)]), 0
    while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 7)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    node[key] = data.draw(
        st.sampled_from([None, 0, -1, 1e308, 10**30, float("nan"), "", "../x", "\0", [], {}, [{}], True])
    )
    assume(holder[0] != json.loads(first))
    path.write_text(json.dumps(holder[0]) + "\n" + rest, encoding="utf-8")
    # The ledger holds hashes too. Rewriting those as well leaves only the freeze and the arithmetic.
    thorough = path.name != "gpu-ledger.json" and data.draw(st.booleans())
    (forge if thorough else rewrite_manifests)(run)
    try:
        found = benchseal.verify(run)
    except NewerFormatError:
        assert key == "schema"
        return
    assert "was changed" not in "\n".join(found.problems)
    if found.ok:
        sealed = json.loads((original / "data" / "result.json").read_bytes())
        shown = json.loads((run / "data" / "result.json").read_bytes())
        parts = ("status", "margin", "measurements", "comparisons", "claims", "freeze_sha256")
        unedited = benchseal.verify(original).result.document()
        assert [found.result.document()[part] for part in parts] == [unedited[part] for part in parts]
        # A sentence may differ, and an empty value may be left out.
        changed = mismatches("", *({part: each[part] for part in parts} for each in (shown, sealed)))
        for key, _, _ in changed:
            assert (key.endswith("reason"), found.checks.get("wording")) == (True, "not checked")
