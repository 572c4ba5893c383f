import contextlib
import copy
import tomllib

import campaigns
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.config.loader import from_document, load
from benchseal.errors import InputError
from benchseal.runner.dry_run import dry_run

EMIT = "command = " + campaigns.emit(1)


def problems(file, overrides=None):
    with pytest.raises(InputError) as caught:
        load(file, overrides)
    return caught.value.problems or [str(caught.value)]


def test_every_problem_is_listed_by_key_with_a_suggestion(tmp_path):
    file = campaigns.write(
        tmp_path,
        top="inputs = ['emit.pi']\nbaseline = 'odl'",
        measure="blocks = 2\nwarmpu = 1\nmargin = '2%'",
        new="command = 'no-such-program {row}'",
        tables="[cases]\nrows = [1]\n[budget]\ntotal = 10\npilot = 11",
    )
    found = dict(problem.split(": ", 1) for problem in reversed(problems(file, {"jornal": "x"})))
    assert "did you mean 'warmup'" in found["measure.warmpu"]
    assert "should be a number, not '2%'" in found["measure.margin"]
    assert "did you mean 'old'" in found["baseline"]
    assert "at least 3" in found["measure.blocks"]
    assert "can never fit" in found["budget.pilot"]
    assert "did you mean 'rows'" in found["variants.new.command"]
    assert "did you mean 'emit.py'" in found["inputs"]
    assert "not in [vars]" in found["--set jornal"]
    assert any("'no-such-program' is not on PATH" in problem for problem in problems(file))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"tables": "[cases]\nn = []"}, "cases.n: list should have at least 1"),
        ({"tables": "[cases]\nn = [1, '1']"}, "listed twice"),
        ({"tables": "[cases]\nn = [nan]"}, "a finite number"),
        ({"tables": "[cases]\nseed = [1]"}, "sets {seed} itself"),
        (
            {"tables": "[cases]\n" + "".join(f"k{n} = [1, 2, 3, 4]\n" for n in range(30))},
            "the limit is 10,000",
        ),
        ({"measure": "blocks = 6\nprecision = 0.01"}, "blocks fixes the count"),
        ({"tables": "[cases]\nurl = ['pg://me:hunter22@db']"}, "move it to [vars]"),
        ({"tables": "inputs = ['x']"}, "move it above the first [table]"),
        ({"tables": "[claims]\nvariant = 'new'"}, "double brackets"),
        ({"tables": "[[claims]]\nvariant = 'new'"}, "either at_least"),
        ({"tables": "[[claims]]\nvariant = 'old'\nat_least = 2"}, "is the baseline"),
        ({"tables": campaigns.CLAIM + "cases = {n = [3]}\n[cases]\nn = [1]"}, "3 is not measured"),
        ({"tables": "[metrics.tps]\npattern = '(\\d+)'"}, "sounds like a rate"),
        ({"tables": "[metrics.x]\npattern = '\\d+'"}, "exactly one group"),
        ({"tables": "[metrics.x]\nformat = 'hyperfin'"}, "did you mean 'hyperfine'"),
        ({"tables": "[[evidence]]\nname = 'x'\npreset = 'valgrnd'\n" + EMIT}, "did you mean 'valgrind'"),
        ({"tables": "[budget]\nreserve = 500"}, "leaves no time"),
        ({"new": EMIT + "\ntune = {k = [1, 2]}"}, "no command uses {k}"),
        ({"new": EMIT + "\ncwd = 'nowhere'"}, "is not a folder"),
        ({"new": 'command = "python \'x"'}, "close the quote"),
        ({"new": "command =\u00a0'x'"}, "NO-BREAK SPACE"),
        ({"tables": "[cases]\napi_key = ['abc']"}, "cases.api_key: this looks like a secret"),
        (
            {"tables": "[vars]\napi_key = 'a'\n[[evidence]]\nname = '{api_key}'\n" + EMIT},
            "list it in not_secret",
        ),
        ({"tables": "[metrics.x]\npattern = '(.)'\nunit = 'items/ms'"}, "sounds like a rate"),
        ({"tables": "[budget]\ntotal = 1e308"}, "budget.total: should be less than"),
        ({"new": EMIT + "\nkeep = '{sead}.txt'"}, "did you mean 'seed'"),
        ({"new": EMIT + "\ncpus = '1-0'"}, "not a list of CPUs"),
        ({"new": EMIT + "\ncwd = 'd{n}'", "tables": "[cases]\nn = [1]"}, "d1 is not a folder"),
        ({"new": "command = ' '"}, "the command is empty"),
        ({"new": "command = 'python {port}'"}, "needs the variant's service"),
        ({"new": 'command = "C:\\Users"'}, "single quotes"),
    ],
)
def test_a_mistake_is_named(tmp_path, parts, message):
    assert message in "\n".join(problems(campaigns.write(tmp_path, **parts)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    file = campaigns.write(tmp_path / "dossier d'été", name="café", top='description = """a\nb"""')
    expected = load(file).campaign
    file.write_bytes(file.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert load(file).campaign == expected


def test_limits_that_are_left_out_scale_with_the_total(tmp_path):
    campaign = load(campaigns.write(tmp_path, tables="[budget]\ntotal = 90\npilot = 50")).campaign
    assert [campaign.budget.seconds(key) for key in ("pilot", "measurement", "evidence", "reserve")] == [
        50,
        18,
        36,
        1.5,
    ]


def test_one_variants_shell_is_every_variants_shell(tmp_path):
    project = load(campaigns.write(tmp_path, old="command = 'python -V'", new="command = 'python -V > out'"))
    assert len({command.command.split()[0] for command in dry_run(project).commands}) == 1
    assert not dry_run(project).commands[0].command.startswith("python")


RICH = tomllib.loads("""
name = "x"
inputs = ["*"]
vars = { v = 1 }
cases = { n = [1, 2] }
budget = { total = 100 }
measure = { blocks = 9 }
metrics.m = { pattern = "(.)", file = "{out}/r" }
claims = [{ variant = "b", at_least = 1.1, cases = { n = 1 } }]
library_paths = ["l"]
variants.a = { command = "python {n} | sort", env = { A = "${PATH}" }, cpus = "0", cwd = "." }
[[evidence]]
name = "e"
command = "python {k}"
matrix = [{ k = "{selected.1.b.t}" }]
preset = "valgrind"
[variants.b]
command = ["python", "{t}"]
tune = { t = [1] }
service = { command = "python", ready = "tcp://127.0.0.1:{port}" }
""")
WORDS = st.text(alphabet="{}[]()'\"\\$*!./ -,:ntv0é\0\n", max_size=8) | st.sampled_from(
    ["{n}", "{selected.x}", "harness", "build", "cache"]
)
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@given(st.data())
def test_any_edit_gives_a_campaign_or_an_input_error(tmp_path_factory, data):
    root = tmp_path_factory.getbasetemp() / "fuzzed" / "deep" / "down"
    root.mkdir(parents=True, exist_ok=True)
    (root / "file").touch()
    node = document = copy.deepcopy(RICH)
    assert from_document(document, root, None, {}).campaign.name == "x"
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or data.draw(st.integers(0, 5)) == 0:
            break
        node = node[key]
    node[key] = data.draw(VALUES)
    with contextlib.suppress(InputError):
        # An edited glob could walk the whole disk, so those campaigns are only validated.
        dry_run(from_document(document, root, None, {}, look=document["inputs"] == ["*"]))
