"""Any edit to a campaign of any kind gives a campaign or a list of its problems, and never a traceback."""

import contextlib
import copy
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from repositories import commit

from benchseal.config.loader import from_document
from benchseal.config.selection import study_of
from benchseal.errors import InputError
from benchseal.runner.dry_run import dry_run

KINDS = tomllib.loads("""
[commands]
build = "python -V {layout}"
setup = "python -V {n}"
teardown = "python -V"
stdin = "file"
shell = "python -c"
cases.n = [1, 2]
claims = [{ variant = "b", at_least = 1.1, statistic = "mean" }]
evidence = [{ preset = "profile", variants = ["b"], blocks = 3 }]
variants.a = { command = "python {here}", rev = "main", output = "{out}/a" }
variants.b = { command = "python {t}", rev = "WORKTREE", tune.t = [1, 2] }
[commands.measure]
lockstep = true
layouts = 24
min_blocks = 4
max_blocks = 9
precision = 0.1
ignore_failure = [1]
same_output = "{out}/a"
stdout = "discard"

[counted]
metrics.work.count = "instructions"
variants.a.command = "python"

[functions]
cases.n = [1]
answers = { rtol = 0.1, atol = 0 }
functions = { python = "python", arguments = "code:make", in_place = false, check_answers = true }
evidence = [{ name = "e", variants = ["b"], preset = "valgrind" }]
variants.a = { function = "code:f" }
variants.b = { function = "code:g", in_place = true, tune.t = [1] }

[statements]
functions.setup = "x = 1"
variants.a.statement = "x"

[suite]
cases.test = ["a.py::b"]
functions.pytest = ["-k", "b"]
variants.a.rev = "main"

[load]
vars.rate = 2
cases.n = [8]
answers.agree_at_least = 0.5
measure.blocks_per_start = 2
metrics = { ttft = {}, goodput = {}, service_ready = {} }
variants.a.service = { command = "python {port}", ready = "http://127.0.0.1:{port}/health" }
[load.load]
api = "openai-completions"
rate = "{rate}"
requests = 4
input_tokens = "{n}"
output_tokens = 4
shared_prefix = 2
body = { temperature = 0, stop = ["{n}"] }
limits.ttft = 1
stall = 1

[capacity]
claims = [{ variant = "a", metric = "capacity", no_less_than = 5 }]
load = { rate = "max", limits.ttft = 0.5, attainment = 0.9, input_tokens = 8, output_tokens = 2 }
variants.a = { url = "http://127.0.0.1:9/v1", model = "m" }

[existing-suite]
suite = { command = "python {here}", rev = ["main", "WORKTREE"], no_worse_than = 0.1, limits.A = 0.2 }

[shard]
shard = "1/2"
accept = ["answer"]
cases.n = [1, 2]
claims = [{ variant = "a", at_most = 1 }]
environment = { requirements = "file", python = "3.11" }
variants.a.command = "python {n}"

[prompts]
load = { prompts = "file", concurrency = 1, requests = 1 }
variants.a = { url = "http://127.0.0.1:9/v1", model = "m", api_key_env = "PATH" }

[harness]
baseline = "a"
harness = { measure = "python", wrong_answer_exit = 3, samples.files = "{out}/x" }
""")
ODD = st.sampled_from(
    [
        *(0, -1, 1, 3, 10**30, 0.5, 1e308, 1e-308, float("nan"), True, False, [], {}, [""], [0], [{}]),
        *(
            "",
            " ",
            "'",
            "-",
            "a",
            "a:",
            ":",
            "é\n",
            "x" * 300,
            "nan",
            "inf",
            "1e999",
            ".",
            "file/x",
            "~nobody-here",
        ),
        *(
            "{n}",
            "{t}",
            "{out}",
            "{here}",
            "{rate}",
            "{layout}",
            "{selected.x}",
            "{",
            "http://[",
            "http://127.0.0.1:x",
        ),
    ]
)


def places(node, path=()):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key), value
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


BORROWED = [each for document in KINDS.values() for each in places(document)]


def change(document, path, value):
    """None removes the key. A path that leads through no table changes nothing."""
    with contextlib.suppress(LookupError, TypeError):
        for key in path[:-1]:
            document = document.setdefault(key, {}) if isinstance(document, dict) else document[key]
        if value is None:
            del document[path[-1]]
        else:
            document[path[-1]] = copy.deepcopy(value)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    commit(folder := tmp_path_factory.mktemp("keys"), {"file": '{"prompt": "Say something."}\n'})
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_valid(root, kind):
    assert from_document({"name": "x", **KINDS[kind]}, root, None, {}).campaign.name == "x"


def test_a_text_where_a_files_name_belongs_is_a_problem(root):
    with pytest.raises(InputError, match=r"too long|not a file"):
        from_document({"name": "x", **KINDS["counted"], "stdin": "words " * 100}, root, None, {})


@pytest.mark.parametrize("ready", ["http://[", "http://127.0.0.1:x", "tcp://127.0.0.1:99999"])
def test_a_service_address_that_cannot_be_read_is_a_problem(root, ready):
    document = {"name": "x", **copy.deepcopy(KINDS["load"])}
    change(document, ("variants", "a", "service", "ready"), ready)
    with pytest.raises(InputError, match="ready: give a URL"):
        from_document(document, root, None, {})


@given(st.data())
def test_odd_values_and_the_keys_of_other_kinds_give_a_campaign_or_an_input_error(root, data):
    document = {"name": "x", **copy.deepcopy(KINDS[data.draw(st.sampled_from(list(KINDS)))])}
    own = st.tuples(st.sampled_from([path for path, _ in places(document)]), ODD | st.none())
    for path, value in data.draw(st.lists(own | st.sampled_from(BORROWED), min_size=1, max_size=2)):
        change(document, path, value)
    with contextlib.suppress(InputError):
        project = from_document(document, root, None, {})
        dry_run(project)
        study_of(project.campaign, None)
