"""Telling an edited benchmark from one that was reformatted, or whose neighbours changed."""

from pathlib import PurePosixPath

import pytest

from benchseal.kinds.suites.definitions import is_edited
from benchseal.kinds.suites.drivers import load_driver

GO = """package p
func BenchmarkA(b *testing.B) { for b.Loop() { work(ONE, '}', "}") } }
func BenchmarkAB(b *testing.B) {
	b.Run("x", func(b *testing.B) { work(TWO) }) // }
}
func helper() { HELPER }
"""
CPP = """static void Declared(benchmark::State& state);
void helper(int n) { for (int i = 0; i < 1'000; i++) { HELPER; } }
template <class T> static void BM_A(::benchmark::State &state) { for (auto _ : state) work(ONE, '}'); }
BENCHMARK(BM_A<int>)->Arg(8);
void renamed(benchmark::State& state, int n) { /* } */ work(TWO); }
BENCHMARK_CAPTURE(renamed, x, 1)->Unit(benchmark::kSecond)->Name("a+b");
BENCHMARK_DEFINE_F(Maps, Find)(benchmark::State& st) { work(THREE); }
"""
RUST = """fn helper<'a>(x: &'a str) { HELPER }
fn all(c: &mut Criterion) {
    c.bench_function("a", |b| b.iter(|| work(ONE, ')')));
    group.bench_with_input(BenchmarkId::new("b", size), &size, |b, n| b.iter(|| work(TWO)));
    c.bench_function(name, |b| b.iter(|| work(THREE)));
}
"""
JS = """import { bench } from 'vitest'
const helper = () => HELPER
describe('group', () => {
  bench('a', () => { work(ONE, ')') })
  for (const n of sizes) bench(`size ${n}`, () => work(TWO))
})
"""
FILES = {
    "go": ("p/x_test.go", GO, ["p.BenchmarkA", "p.BenchmarkAB/x"]),
    "google-benchmark": ("b.cc", CPP, ["b:BM_A<int>/8", "b:a+b", "b:Maps/Find/4"]),
    "criterion": ("benches/x.rs", RUST, ["p/x:a", "p/x:group/b/8", "p/x:computed"]),
    "vitest": ("x.bench.ts", JS, ["x.bench.ts > group > a", "x.bench.ts > group > size 8"]),
}


def edited(folder, tool, change):
    name, text, benchmarks = FILES[tool]
    (folder / name).parent.mkdir(exist_ok=True)
    sides = []
    for each in (text, change(text)):
        (folder / name).write_text(each)
        sides.append(list(load_driver(tool).definitions(folder, PurePosixPath(name))))
    return [each for each in benchmarks if is_edited(each, *sides)]


@pytest.mark.parametrize("tool", FILES)
def test_only_the_benchmark_whose_code_changed_is_edited(tmp_path, tool):
    for name, word in zip(FILES[tool][2], ("ONE", "TWO", "THREE"), strict=False):
        assert edited(tmp_path, tool, lambda text, word=word: text.replace(word, "0")) == [name]


@pytest.mark.parametrize("tool", FILES)
def test_formatting_comments_helpers_and_new_benchmarks_edit_nothing(tmp_path, tool):
    def change(text):
        text = text.replace("work(", "work( // why\r\n").replace("TWO", "TWO,").replace("HELPER", "0")
        return text.replace("'a',", '"a",') + "bench(title, f); c.bench_function(other, f);"

    assert edited(tmp_path, tool, change) == []
