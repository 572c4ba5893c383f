"""A benchmark finds its counterpart in another variant's output, whatever else either file holds."""

import json

import pytest
from support import FIXTURES

from benchseal.readers import Sample, read_samples
from benchseal.readers.names import pair


@pytest.fixture
def paired(tmp_path):
    """Each output's values, under the names that pair them."""

    def paired(*contents, select=None):
        readings = []
        for content in contents:
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / "output").write_text(text, encoding="utf-8")
            readings.append(read_samples(tmp_path / "output", select=select))
            assert readings[-1].ok, readings[-1].problems
        names = pair({sample.key: sample.name for sample in reading.samples} for reading in readings)
        return [{names[sample.key]: sample.value for sample in reading.samples} for reading in readings]

    return paired


def go(package, **times):
    lines = "".join(f"Benchmark{name.replace('_', '-')} \t1\t{time} ns/op\n" for name, time in times.items())
    return f"pkg: {package}\n{lines}PASS\n"


@pytest.mark.parametrize("select", [None, "BenchmarkA", "BenchmarkA*:ns/op"])
def test_a_second_package_with_the_same_name_unpairs_nothing(paired, select):
    old, new = paired(go("a", A_4=1), go("a", A_4=2) + go("b", A_4=9), select=select)
    assert (old, new) == ({"a.BenchmarkA": 1}, {"a.BenchmarkA": 2, "b.BenchmarkA": 9})


def test_go_pairs_across_processor_counts_and_packages_unless_a_file_holds_two(paired):
    assert paired(go("v1", A=1, B=2), go("v2", A_8=3, B_8=4)) == [
        {"BenchmarkA": 1, "BenchmarkB": 2},
        {"BenchmarkA": 3, "BenchmarkB": 4},
    ]
    old, new = paired(go("a", A_4=1), go("a", A_2=9, A_4=2))
    assert (old, new) == ({"BenchmarkA-4": 1}, {"BenchmarkA-2": 9, "BenchmarkA-4": 2})


def test_a_sweep_pairs_across_the_setting_that_is_compared(paired):
    def sweep(build, *threads):
        test = {"n_prompt": 4, "n_gen": 0, "build_commit": build, "cpu_info": "It's a CPU"}
        return [test | {"n_threads": count, "avg_ts": count} for count in threads]

    one, two = paired(sweep("abc", 2), sweep("def", 1, 2))
    assert (one, two) == ({"pp4 n_threads=2": 2}, {"pp4 n_threads=1": 1, "pp4 n_threads=2": 2})


def test_a_test_of_the_same_name_in_another_file_unpairs_nothing(paired):
    both = json.loads((FIXTURES / "tools" / "pytest-benchmark.json").read_text(encoding="utf-8"))
    old, new = paired(both | {"benchmarks": both["benchmarks"][1:]}, both)
    assert old == {"b.py::test_sort": 0.02}
    assert old.items() < new.items()


def test_two_benchmarks_never_get_one_name():
    outputs = [{("n=1", "a"): "x", ("", "b"): "y"}, {("n=2", "a"): "y", ("n=1", "a"): "x"}]
    assert len(set(pair(outputs).values())) == 3


def test_a_sample_without_a_key_is_known_by_its_name():
    assert Sample(name="a", value=1, unit="", better=None).key == ("", "a")


@pytest.mark.parametrize(
    "names",
    [
        ["A/size-1024"],
        ["A/size-1024", "A/size-2048", "B"],
        ["A/n-1", "A/n-2", "A/n-4"],
        ["A/n-4"],
        ["A/n-01"],
    ],
)
def test_a_go_name_that_ends_in_a_number_pairs_across_processor_counts(paired, names):
    one = go("a", **{name: index for index, name in enumerate(names, 1)})
    four = go("a", **{f"{name}-4": 10 * index for index, name in enumerate(names, 1)})
    old, new = paired(one, four)
    assert old == {f"Benchmark{name}": index for index, name in enumerate(names, 1)}
    assert new == {name: 10 * value for name, value in old.items()}


def test_a_go_name_that_only_looks_like_another_with_its_processor_count_stays_itself(paired):
    old, new = paired(go("a", **{"A/n-4": 1, "A/n-4-4": 2}), go("a", **{"A/n-8": 10, "A/n-4-8": 20}))
    assert (old, new) == (
        {"BenchmarkA/n": 1, "BenchmarkA/n-4": 2},
        {"BenchmarkA/n": 10, "BenchmarkA/n-4": 20},
    )
