"""Any edit to a sealed run of any kind is a finding or changes no figure, and never gives a traceback."""

import contextlib
import json
import shutil
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES

import benchseal
from benchseal.bundle import seal
from benchseal.bundle.export import KINDS, export_text, write_report
from benchseal.bundle.opening import open_run
from benchseal.files import sha256_file
from benchseal.records import NewerFormatError
from benchseal.reproduce.prepare import prepare
from benchseal.reproduce.preview import preview_sections
from benchseal.schemas.documents import SEAL

RUNS = FIXTURES / "runs" / "schema-2"
NAMES = ["explained", "functions", "layouts", "load", "lockstep", "reproduction", "setups", "with-sources"]
GONE = "(the key is removed)"
ODD = [GONE, None, 0, -1, 1, 7, 1e308, 10**30, float("nan"), "", "x", "../x", "\0", [], {}, [{}], [0], True]
FIGURES = ("status", "measurements", "comparisons", "claims", "explanations")


def documents(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(each) for each in (text.splitlines() if path.suffix == ".jsonl" else [text])]


def paths(node, path):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else {0, len(node) - 1} if node else ():
            yield from paths(node[key], (*path, key))


@cache
def places(name):
    """Each file's keys. Of a list, and of a file of lines, only the first and the last item have any."""
    files = {each: path for each, path in seal.entries(RUNS / name).items() if ".json" in path.suffix}
    found = {each: list(paths(documents(path), ()))[1:] for each, path in sorted(files.items())}
    return {each: keys for each, keys in found.items() if keys}


@cache
def unedited_figures(run):
    """The sealed figures, which `verify` confirms, with today's sentences and keys."""
    found = benchseal.verify(run)
    assert found.ok
    return [found.result.document()[part] for part in FIGURES]


def edit(file, path, value):
    node = lines = documents(file)
    for key in path[:-1]:
        node = node[key]
    if value is GONE:
        del node[path[-1]]
    else:
        node[path[-1]] = value
    file.write_bytes("".join(json.dumps(each) + "\n" for each in lines).encode())


def forge(run, name, original):
    """Put the edited file's hash into the ledger and the manifests, as a careful forger would."""
    ledger, digests = run / "data" / "gpu-ledger.json", [sha256_file(each / name) for each in (original, run)]
    ledger.write_bytes(ledger.read_bytes().decode().replace(*digests).encode())
    for manifest in (run / seal.MANIFEST, run / SEAL):
        lines = [f"{sha256_file(run / each)}  {each}\n" for each in seal.read_manifest(manifest)]
        manifest.write_bytes("".join(lines).encode())


@pytest.mark.slow
@given(st.data())
def test_an_edit_is_a_finding_or_leaves_a_run_that_opens_with_the_same_figures(tmp_path_factory, data):
    original, scratch = RUNS / data.draw(st.sampled_from(NAMES)), tmp_path_factory.getbasetemp() / "forged"
    name = data.draw(st.sampled_from(list(places(original.name))))
    path, value = data.draw(st.sampled_from(places(original.name)[name])), data.draw(st.sampled_from(ODD))
    run = shutil.copytree(original, scratch / original.name, dirs_exist_ok=True)
    edit(run / name, path, value)
    forge(run, name, original)
    try:
        found = benchseal.verify(run)
    except NewerFormatError:
        assert path[-1] == "schema"
        return
    assert found.checks["files"] == "passed"
    if not found.ok:
        return
    recomputed = found.result.document()
    assert [recomputed[part] for part in FIGURES] == unedited_figures(original)
    with contextlib.suppress(benchseal.BenchsealError), open_run(run, None) as opened:
        write_report(opened.run, scratch / "report.html")
        for kind in KINDS.keys() - {"archive"}:
            export_text(opened.run, kind)
        if original.name == "with-sources":
            with prepare(run) as prepared:
                preview_sections(prepared)
