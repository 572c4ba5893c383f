"""The pilot returns its trace as a value, and later phases read what was frozen of it once."""

import json

import pytest
from campaigns import start, write
from support import linux_only, posix_only

import benchseal
from benchseal.config.loader import load
from benchseal.freeze.tracer import Tracer
from benchseal.runner.phases import pilot
from benchseal.schemas.manifest import Manifest
from benchseal.store.reader import RunReader

pytestmark = posix_only


def reading(name):
    return f"command = {json.dumps(['sh', '-ec', f'cat {name} > copy-{name}; echo ms=10.{{seed}}'])}"


@pytest.fixture
def file(tmp_path):
    for name in ("one", "two", "golden"):
        (tmp_path / name).write_text("1")
    return write(tmp_path, old=reading("one"), new=f"{reading('two')}\ncheck = 'cat golden'")


@linux_only
def test_the_pilots_findings_say_what_each_variant_used_in_each_role(file, monkeypatch):
    given, freeze = [], pilot.freeze_findings
    monkeypatch.setattr(pilot, "freeze_findings", lambda *words: given.append(words[-1]) or freeze(*words))
    benchseal.run_phase(start(file), "pilot")
    trace = given[0].trace

    def own(paths):
        return {path.removeprefix(f"{file.parent}/") for path in paths} & {"one", "two", "golden", "copy-two"}

    assert (own(trace.of("old").read), own(trace.of("new").read)) == ({"one"}, {"two"})
    assert (own(trace.of("old").written), own(trace.of("new").written)) == (set(), {"copy-two"})
    assert own(trace.of("new", "check").read) == {"golden"}
    assert own(trace.merged().read) == {"one", "two", "golden"}
    assert trace.why_unobserved("command") is None


def test_a_trace_does_not_change_when_more_is_seen(file):
    tracer = Tracer(load(file), [])
    tracer.add("old", "command", ["/first"])
    trace = tracer.trace()
    tracer.add("old", "command", ["/second"])
    trace.of("old").read.add("/third")
    assert (trace.of("old").read, tracer.trace().of("old").read) == ({"/first"}, {"/first", "/second"})


def test_a_measurement_reads_the_run_and_its_manifest_once(file, monkeypatch):
    job = start(file)
    for phase in ("pilot", "freeze"):
        benchseal.run_phase(job, phase)
    reads, open_run, read_manifest = [], RunReader.__init__, Manifest.read
    monkeypatch.setattr(RunReader, "__init__", lambda *words: reads.append("run") or open_run(*words))
    monkeypatch.setattr(Manifest, "read", lambda data: reads.append("manifest") or read_manifest(data))
    assert benchseal.run_phase(job, "measurement-a").status == "complete"
    assert reads == ["run", "manifest"]
