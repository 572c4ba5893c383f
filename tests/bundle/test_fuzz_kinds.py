"""Any edit to a sealed run of any kind is a finding or changes no figure, and never gives a traceback."""

import contextlib
import json
import shutil
from functools import cache
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st
from json_edits import ODD, documents, edit, paths
from support import FIXTURES, call

import benchseal
from benchseal.bundle import seal
from benchseal.bundle.export import KINDS, export_text, write_report
from benchseal.bundle.opening import open_run
from benchseal.files import sha256_file
from benchseal.records import NewerFormatError
from benchseal.reproduce.prepare import prepare
from benchseal.reproduce.preview import preview_sections
from benchseal.schemas.documents import SEAL

RUNS = FIXTURES / "runs"
OLD = ["explained", "functions", "layouts", "load", "lockstep", "reproduction", "setups", "with-sources"]
NAMES = {"schema-2": OLD, "schema-3": sorted(each.name for each in RUNS.glob("schema-3/*"))}
FIGURES = ("status", "measurements", "comparisons", "claims", "explanations", "ranking", "memory")


@cache
def places(run):
    """Each file's keys. Of a list, and of a file of lines, only the first and the last item have any."""
    files = {each: path for each, path in seal.entries(run).items() if ".json" in path.suffix}
    found = {each: list(paths(documents(path), ()))[1:] for each, path in sorted(files.items())}
    return {each: keys for each, keys in found.items() if keys}


def figures(result):
    """Why a case was measured solo is the pilot's own sentence, which nothing can be checked against."""
    document = result.document()
    document["comparisons"] = [each | {"mode_reason": None} for each in document["comparisons"]]
    return [document[part] for part in FIGURES]


@cache
def unedited_figures(run):
    """The sealed figures, which `verify` confirms, with today's sentences and keys."""
    found = benchseal.verify(run)
    assert found.ok
    return figures(found.result)


def forge(run, name, original):
    """Put the edited file's hash into the ledger and the manifests, as a careful forger would."""
    ledger, digests = run / "data" / "gpu-ledger.json", [sha256_file(each / name) for each in (original, run)]
    ledger.write_bytes(ledger.read_bytes().decode().replace(*digests).encode())
    for manifest in (run / seal.MANIFEST, run / SEAL):
        lines = [f"{sha256_file(run / each)}  {each}\n" for each in seal.read_manifest(manifest)]
        manifest.write_bytes("".join(lines).encode())


@pytest.mark.slow
@pytest.mark.parametrize("schema", NAMES)
@given(data=st.data())
def test_an_edit_is_a_finding_or_leaves_a_run_that_opens_with_the_same_figures(
    tmp_path_factory, schema, data
):
    original = RUNS / schema / data.draw(st.sampled_from(NAMES[schema]))
    scratch = tmp_path_factory.getbasetemp() / "forged" / schema
    name = data.draw(st.sampled_from(list(places(original))))
    path, value = data.draw(st.sampled_from(places(original)[name])), data.draw(st.sampled_from(ODD))
    run = shutil.copytree(original, scratch / original.name, dirs_exist_ok=True)
    edit(run / name, path, value)
    forge(run, name, original)
    try:
        found = benchseal.verify(run)
    except NewerFormatError:
        assert path[-1] in ("schema", "rules")
        return
    assert found.checks["files"] == "passed"
    if not found.ok:
        return
    assert figures(found.result) == unedited_figures(original)
    with contextlib.suppress(benchseal.BenchsealError), open_run(run, None) as opened:
        write_report(opened.run, scratch / "report.html")
        for kind in KINDS.keys() - {"archive"}:
            export_text(opened.run, kind)
        if (original / "sources").is_dir():
            with prepare(run) as prepared:
                preview_sections(prepared)


@pytest.mark.slow
@given(st.data())
def test_an_edit_to_a_combined_run_is_a_finding_or_changes_no_figure(tmp_path_factory, data):
    original, scratch = FIXTURES / "combined" / "schema-3", tmp_path_factory.getbasetemp() / "forged"
    name = data.draw(st.sampled_from(["data/combined.json", "data/result.json"]))
    path, value = data.draw(st.sampled_from(places(original)[name])), data.draw(st.sampled_from(ODD))
    run = shutil.copytree(original, scratch / "combined", dirs_exist_ok=True)
    edit(run / name, path, value)
    seal.seal_folder(run, run.name, None, [], None)
    call("show", run, expect=ANY)
    if (done := call("verify", run, "--json", expect=ANY)).returncode == 0:
        (sealed,), found = documents(original / "data/result.json"), json.loads(done.stdout)["result"]
        assert all(found[part] == sealed[part] for part in ("status", "machines", "claims"))
