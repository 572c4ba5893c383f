"""What is refused in a campaign of servers, before anything runs."""

import re

import pytest
from load_campaigns import service, write
from support import ROOT

from benchseal.config.loader import load
from benchseal.errors import InputError
from benchseal.kinds.load.settings import url_of, workload_of
from benchseal.runner.dry_run import dry_run

URL = 'url = "http://127.0.0.1:8000"'
ONE = "concurrency = 1\n"
MAX = 'rate = "max"\nlimits = { ttft = 1 }\n'


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"load": "requests = 4"}, "load: give either rate"),
        ({"load": ONE + "rate = 1"}, "load: give either rate"),
        ({"load": "rate = 0"}, "load.rate: should be a number above zero"),
        ({"load": 'rate = "{r}"', "top": 'cases.r = [1, "fast"]'}, "not 'fast'"),
        ({"load": 'rate = "{rat}"', "top": "cases.rate = [1]"}, "did you mean 'rate'"),
        ({"load": "concurrency = 1.5"}, "load.concurrency: should be a whole number"),
        ({"load": "concurrency = 64"}, "32 can never be 64 at a time"),
        ({"load": ONE + "input_tokens = 2"}, "load.input_tokens: should be a whole number from 8"),
        ({"load": ONE + "output_tokens = 1", "tables": ""}, "tpot needs a second token"),
        ({"load": ONE + 'requests = "{token}"', "top": "vars.token = 4"}, "vars.token: this looks like"),
        ({"load": ONE + "rates = 1"}, "did you mean 'rate'"),
        ({"load": ONE + 'prompts = "none.jsonl"'}, "load.prompts: cannot read"),
        ({"load": ONE + "shared_prefix = true"}, "give a number of tokens"),
        ({"load": ONE + "body = { max_tokens = 1 }"}, "use load.output_tokens"),
        ({"load": ONE + "body = { at = 2020-01-01 }"}, "JSON has no dates"),
        ({"load": ONE + "limits = { tft = 1 }"}, "did you mean 'ttft'"),
        ({"load": ONE + 'api_key_env = "NO_SUCH_VARIABLE"'}, "load.api_key_env: the variable"),
        ({"load": 'rate = "max"', "tables": ""}, "needs limits to keep to"),
        ({"load": MAX}, "has no one rate"),
        ({"load": MAX + "requests = 20\nattainment = 0.99", "tables": ""}, "cannot show in fewer than 100"),
        ({"load": MAX + "attainment = 90", "tables": ""}, "load.attainment"),
        ({"load": ONE + "attainment = 0.9"}, "only capacity uses it"),
        ({"tables": "[metrics.capacity]"}, 'set load.rate = "max"'),
        ({"tables": "[[claims]]\nvariant = 'new'\nat_most = 1\nat_least = 2"}, "give either"),
        ({"tables": "[metrics.ttft_p99]"}, "it would only be the slowest"),
        ({"tables": "[metrics.goodput]"}, "add limits"),
        ({"tables": "[metrics.wall]"}, "a [load] has no such metric"),
        ({"tables": "[metrics.ttft]\nbetter = 'higher'"}, "leave its table empty"),
        ({"tables": "[metrics.service_ready]"}, "starts no service for old"),
        ({"tables": "[answers]\nrtol = 0.1"}, "replies are text"),
        ({"measure": "same_output = true"}, "use answers.agree_at_least"),
        ({"new": ""}, "variants.new: give it a service"),
        ({"new": f'{URL}\ncommand = "true"'}, "the [load] is the client"),
        ({"new": f'{URL}\nrev = "main"'}, "variants.new.rev: this cannot reach"),
        ({"new": f"{URL}\nenv.THREADS = 4"}, "variants.new.env: this cannot reach"),
        ({"new": 'url = "127.0.0.1:8000"'}, "give a URL such as"),
        ({"new": 'url = "http://127.0.0.1:{port}"'}, "it needs the variant's service"),
        ({"new": 'url = "http://me:pw@127.0.0.1"'}, "takes no user"),
        ({"new": 'url = "http://127.0.0.1/v1/chat/completions"'}, "give the server's root"),
        ({"new": f"{service()}\n{URL}"}, "variants.new.url: its port is not the service's"),
        ({"load": None}, "variants.old.url: this is for a [load]"),
        ({"load": None}, "variants.old.command: is required"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, options, complaint):
    with pytest.raises(InputError) as raised:
        load(write(tmp_path, **{"old": URL, "new": URL, **options}))
    assert complaint in str(raised.value)


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(tmp_path):
    with pytest.raises(InputError, match="never the key itself") as raised:
        load(write(tmp_path, URL, URL, load=ONE + 'api_key_env = "sk-123456"'))
    assert "123456" not in str(raised.value)


def test_placeholders_keep_their_types(tmp_path):
    keys = 'rate = "{rate}"\nrequests = "{n}"\nbody = { top_k = "{k}", stop = ["{k}!"] }'
    top = "vars.n = 4\ncases = { rate = [0.5], k = [3] }"
    project = load(write(tmp_path, URL, service(), load=keys, top=top, tables=""), {"n": "8"})
    campaign = project.campaign
    found = workload_of(campaign, campaign.case_list()[0])
    assert (found.rate, found.requests, found.body) == (0.5, 8, {"top_k": 3, "stop": ["3!"]})
    assert list(campaign.scales()) == ["ttft", "tpot", "throughput"]
    assert url_of(campaign.variants["new"], project.scope.plus({"port": 7})) == "http://127.0.0.1:7"


def test_without_a_service_the_metrics_names_are_the_campaigns_own(tmp_path):
    command = 'command = "python -V"'
    campaign = load(write(tmp_path, command, command, load=None, tables="[metrics.service_ready]")).campaign
    assert (campaign.service_metrics, list(campaign.metric_table())) == ([], ["service_ready"])


def test_a_dry_run_says_where_a_key_would_go(tmp_path):
    project = load(write(tmp_path, URL, 'url = "https://127.0.0.1:9"\napi_key_env = "KEY"'), look=False)
    assert dry_run(project).commands[-1].command == "POST https://127.0.0.1:9 with the key in KEY"


def test_the_manuals_campaigns_are_valid(tmp_path):
    manual = (ROOT / "docs/guide/servers.md").read_text(encoding="utf-8")
    capacity, fixed = re.findall(r"^```toml\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    for text in (capacity, fixed):
        (tmp_path / "campaign.toml").write_text(text, encoding="utf-8")
        assert load(tmp_path, look=False).campaign.kind.name == "load"
