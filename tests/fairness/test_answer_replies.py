"""The answer check on servers: scripted ones, and a real llama-server."""

import campaigns
import load_campaigns
import pytest
import scripted_llm
from models import gguf_model
from support import tool

import benchseal
from benchseal.store.reader import RunReader

LOAD = load_campaigns.LOAD.replace("requests = 4", "requests = 8")


def rows(found):
    return {each.check: (each.status, each.reason_code) for each in found}


@pytest.mark.parametrize(
    ("old", "new", "model", "row"),
    [
        ({}, {"babble": 0}, "", ("failed", "replies-constant")),
        ({}, {"babble": 1}, "", ("failed", "replies-constant")),
        ({}, {"babble": 0}, "model = 'other'", ("failed", "replies-constant")),
        ({"fickle": 1}, {"babble": 0}, "", ("failed", "replies-constant")),
        ({}, {"voice": "garbled"}, "", ("failed", "replies-differ")),
        ({}, {"drift": 2}, "", ("passed", "replies-agree")),
        ({}, {"voice": "larger"}, "model = 'other'", ("unchecked", "different-models")),
        ({"fickle": 1}, {"fickle": 1}, "", ("unchecked", "replies-vary")),
    ],
)
def test_a_broken_server_fails_in_the_pilot_and_an_honest_one_is_measured(tmp_path, old, new, model, row):
    with scripted_llm.running(**old) as first, scripted_llm.running(**new) as second:
        variants = load_campaigns.url(first), f"{load_campaigns.url(second)}\n{model}"
        result = campaigns.run(load_campaigns.write(tmp_path, *variants, load=LOAD))[1]
    found, failed = rows(result.fairness), row[0] == "failed"
    assert (found["answer"], found["timing"]) == (row, ("passed", "whole-request"))
    assert (result.exit_code(), len(result.attempts) == 1) == (int(failed), failed)


@pytest.mark.slow
def test_a_real_server_with_a_q8_cache_passes(tmp_path):
    def service(flags):
        command = (
            f"{tool('llama-server')} -m {gguf_model()} --host 127.0.0.1 --port {{port}} -t 1 -c 1024 {flags}"
        )
        return f"service = {{ command = '{command}', ready = 'http://127.0.0.1:{{port}}/health', grace = 0 }}"

    load = "concurrency = 2\nrequests = 12\ninput_tokens = 8\noutput_tokens = 12\nmax_lag = 60"
    file = load_campaigns.write(tmp_path, service(""), service("-fa on -ctk q8_0 -ctv q8_0"), load=load)
    job = campaigns.start(file)
    benchseal.run_phase(job, "pilot")
    found = RunReader(job.run.folder).findings
    print(found)
    assert rows(found)["answer"] == ("passed", "replies-agree")
