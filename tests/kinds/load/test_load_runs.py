"""Whole runs of a load on scripted servers. Each is held to `verify`."""

import json
import shutil
from collections import Counter

import campaigns
import pytest
from browser import open_page, overflows, text_faults
from load_campaigns import LOAD, url, write
from scripted_llm import running

import benchseal
from benchseal.bundle.edit_detection import trial_problems
from benchseal.output.exports.markdown import markdown
from benchseal.schemas.requests import read_batches
from benchseal.store.reader import RunReader

KEY = "open-sesame-1234"
GATE = "[metrics.latency]\n[[claims]]\nvariant = 'new'\nno_worse_than = 0.9\n"


def run(folder, old, new, **options):
    with running(**old) as first, running(**new) as second:
        return campaigns.run(write(folder, url(first), url(second), **options))


def prompts(server):
    return [each["body"]["messages"][0]["content"] for each in server.seen]


def files_holding(job, text):
    return [
        path.name
        for path in job.run.folder.rglob("*")
        if path.is_file() and text.encode() in path.read_bytes()
    ]


@pytest.fixture(scope="module")
def rates(tmp_path_factory):
    """Two rates on two running servers, of which one wants a key and has another name for the model."""
    load = LOAD.replace("concurrency = 2", 'rate = "{rate}"\nmodel = "m"\nlimits = { ttft = 60 }')
    metrics = "".join(f"[metrics.{name}]\n" for name in ("ttft", "latency", "throughput", "goodput"))
    with (
        running(ttft=0.02, tpot=0.002, cached=0) as old,
        running(ttft=0.002, tpot=0.002, cached=6, key=KEY, reasoning=2) as new,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PLAIN_NAME", KEY)
        file = write(
            tmp_path_factory.mktemp("rates"),
            url(old),
            url(new) + '\nmodel = "<b>n</b>"\napi_key_env = "PLAIN_NAME"',
            load=load,
            top="cases = { rate = [200, 400] }",
            tables=f"{metrics}[answers]\nagree_at_least = 1.0",
        )
        return *campaigns.run(file), old, new


def test_every_metric_is_compared_block_by_block(rates):
    result = rates[1]
    units = {each.metric: each.unit for each in result.comparisons}
    assert units == {"ttft": "s", "latency": "s", "throughput": "tokens/s", "goodput": "requests/s"}
    assert {found.blocks for each in result.comparisons for found in each.replicates.values()} == {3}
    assert (
        min(each.median for each in result.measurements if (each.variant, each.metric) == ("old", "ttft"))
        >= 0.02
    )


def test_both_variants_get_the_same_fresh_prompts(rates):
    job, _, old, new = rates
    assert set(prompts(old)) == set(prompts(new))
    assert set(Counter(prompts(new)).values()) == {1}
    batches = RunReader(job.run.folder).completed("measurement-a").batches
    dues = {(each.seed, tuple(request.due for request in each.requests)) for each in batches}
    assert len(dues) == len({due for _, due in dues}) == 6


def test_agreement_and_cache_hits_are_in_the_result(rates):
    result = rates[1]
    assert [(each.share, each.compared, each.baseline_share) for each in result.agreement] == [(1, 24, 1)] * 2
    assert [(each.variant, each.cached_share) for each in result.loads[:2]] == [("old", 0), ("new", 0.5)]
    assert {"cache-hits-differ", "server-not-frozen"} <= campaigns.codes(result)


def test_a_server_that_is_redeployed_between_the_replicates_gets_no_verdict(tmp_path):
    with running(ttft=0.002, tpot=0.001) as old, running(ttft=0.002, tpot=0.001) as new:
        job = campaigns.start(write(tmp_path, url(old), url(new)))
        for phase in benchseal.PHASES[:3]:
            benchseal.run_phase(job, phase)
        new.script["model"] = "smaller"
        result = campaigns.drive(job)
    (row,) = [each for each in result.fairness if each.status == "failed"]
    assert (row.check, row.variant, row.details) == ("code", "new", {"first": "scripted", "later": "smaller"})
    assert (result.comparisons[0].reason_code, result.exit_code()) == ("unfair", 1)


def test_the_key_goes_to_its_own_server_and_no_text_is_stored(rates):
    job, _, old, new = rates
    assert {each["fields"].get("authorization") for each in old.seen} == {None}
    assert [server.seen[0]["body"]["model"] for server in (old, new)] == ["m", "<b>n</b>"]
    assert (
        files_holding(job, KEY) == files_holding(job, prompts(old)[-1]) == files_holding(job, '"reply"') == []
    )


def test_the_markdown_shows_the_load_and_the_answers(rates):
    job, result, old, _ = rates
    text = markdown(result, RunReader(job.run.folder)).replace("\\", "")
    for words in (
        old.url,
        "rate=200 / 400, requests=4, input_tokens=12, output_tokens=4",
        "| model | new | **<b>n</b>** |",
        "new and old agree on 100% of 48 requests; old agrees with itself on 100%",
        "old 0%, new 50%",
    ):
        assert words in text


@pytest.mark.slow
def test_the_report_draws_the_load(rates):
    with open_page(rates[0].run.data / "report.html") as page:
        headings = page.locator("#load h3").all_inner_texts()
        assert headings == ["Latency against throughput", "Distributions", "Requests", "Answers"]
        assert page.locator("#load figure").first.locator("circle").count() == 4
        assert "<b>n</b>" in page.locator("#compared").inner_text()
        assert not overflows(page)
        assert text_faults(page) == []


def _each_request(change):
    return lambda batch: [change(request) for request in batch["requests"]]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (_each_request(lambda each: each.update(last=each["last"] + 0.001)), "do not give"),
        (lambda batch: batch["requests"][0].update(last=99), "do not give"),
        (_each_request(lambda each: each.update(output_tokens=3)), "do not give"),
        (_each_request(lambda each: each.update(lag=500)), "do not give"),
        (_each_request(lambda each: each.update(fault="failed")), "do not give"),
        (_each_request(lambda each: each.update(due=each["due"] / 2)), "not the planned"),
        (_each_request(lambda each: each.update(prompt_sha256="0")), "same prompts"),
        (lambda batch: batch["requests"].pop(), "not the planned"),
        (lambda batch: batch.update(seed=1), "has no requests"),
    ],
)
def test_verify_recomputes_the_metrics_from_the_requests(rates, tmp_path, edit, complaint):
    copy = shutil.copytree(rates[0].run.folder, tmp_path / "copy")
    path = copy / "data" / "measurement-b" / "requests.jsonl"
    first, *rest = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    edit(first)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in (first, *rest)), encoding="utf-8")
    assert complaint in " ".join(trial_problems(RunReader(copy)))


def test_a_token_fewer_in_a_hundred_cannot_win(tmp_path):
    load = LOAD.replace("output_tokens = 4", "output_tokens = 100")
    _, result = run(tmp_path, {"ttft": 0.02, "chunk": 50}, {"short": 1, "chunk": 50}, load=load, tables=GATE)
    assert [(each.reason_code, "new did less work" in each.reason) for each in result.comparisons] == [
        ("unequal-work", True)
    ]
    assert result.exit_code("refuted") == 1


@pytest.mark.slow
def test_more_tokens_are_not_more_throughput(tmp_path):
    load = LOAD.replace("concurrency = 2", "rate = 200")
    _, result = run(tmp_path, {"short": 2}, {}, load=load, tables="[metrics.throughput]")
    assert [(each.verdict, "old did less work" in each.reason) for each in result.comparisons] == [
        ("inconclusive", True)
    ]


@pytest.mark.slow
def test_a_server_that_starts_to_fail_cannot_win(tmp_path):
    with running(ttft=0.01) as old, running() as new:
        job = campaigns.start(write(tmp_path, url(old), url(new), tables=GATE))
        benchseal.run_phase(job, "pilot")
        new.script |= {"fault": "cut", "fault_after": len(new.seen) + 21}
        result = campaigns.drive(job)
    assert [each.reason_code for each in result.comparisons] == ["variant-failed"]
    assert (result.claims[0].blocked, result.exit_code("refuted")) == (True, 1)
    assert "was cut off" in markdown(result, RunReader(job.run.folder))


def test_other_answers_block_the_claims(tmp_path):
    tables = f"{GATE}[answers]\nagree_at_least = 0.9"
    job, result = run(tmp_path, {}, {"voice": "other"}, load=f"{LOAD}\nstore_text = true", tables=tables)
    (claim,) = result.claims
    assert (claim.blocked, result.comparisons[0].reason_code) == (True, "outputs-differ")
    assert "same reply to 0% of 24 requests" in claim.reason
    assert "agreed with itself on 100%" in claim.reason
    request = read_batches(job.run.data / "measurement-a" / "requests.jsonl")[0].requests[0]
    assert ('"role": "user"' in request.prompt, len(request.reply.split())) == (True, 4)


@pytest.mark.slow
def test_a_good_median_does_not_hide_requests_that_are_held_up(tmp_path):
    load = LOAD.replace("concurrency = 2", "concurrency = 4")
    tables = "[metrics.ttft]\n[[claims]]\nvariant = 'new'\nat_least = 1.1"
    _, result = run(tmp_path, {"ttft": 0.05}, {"hiccup": 1.0}, load=load, tables=tables)
    assert (result.status, result.exit_code()) == ("complete", 1)
    assert result.comparisons[0].verdict != "faster"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"load": f"{LOAD}\nstall = 0.2"}, "got no text for 0.2 s"),
        ({"measure": "timeout = 0.2"}, "had not ended"),
    ],
)
def test_a_stall_in_the_pilot_ends_the_run_with_its_cause(tmp_path, options, cause):
    _, result = run(tmp_path, {}, {"fault": "stall"}, **options)
    assert (result.status, cause in result.error) == ("failed", True)


def test_the_prompts_file_is_frozen_and_hooks_run(tmp_path):
    (tmp_path / "p.jsonl").write_text('"Why?"\n{"prompt": "How?", "output_tokens": 2}\n')
    load = LOAD.replace("input_tokens = 12", 'prompts = "p.jsonl"')
    check = campaigns.python("-c", "open('checked', 'a').write('.')")
    with running() as server:
        job = campaigns.start(write(tmp_path, url(server), f"{url(server)}\ncheck = {check}", load=load))
        for phase in ("pilot", "freeze"):
            status = benchseal.run_phase(job, phase)
            assert phase != "pilot" or "shared-server" in campaigns.codes(status)
        assert {
            (text[13:], each["body"]["max_tokens"])
            for text, each in zip(prompts(server), server.seen, strict=True)
        } == {
            ("Why?", 4),
            ("How?", 2),
        }
        assert len((tmp_path / "checked").read_text()) == len(server.seen) / 8
        (tmp_path / "p.jsonl").write_text('"Easier?"\n')
        with pytest.raises(benchseal.BenchsealError, match=r"p\.jsonl"):
            benchseal.run_phase(job, "measurement-a")
