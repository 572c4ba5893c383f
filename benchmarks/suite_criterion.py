"""A crate of 50 benchmarks in ten programs of Debian's criterion, for suites.py."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from peers import quietly

PARTS = [f"part{number}" for number in range(10)]
KINDS = ("hash", "sort", "lookup", "format", "grow")  # the last two allocate
NAMES = [f"parts/{part}:{part}/{kind}" for part in PARTS for kind in KINDS]
BASELINE = "cargo bench on each side"

CARGO = """[package]
name = "parts"
version = "0.1.0"
edition = "2021"

[dev-dependencies]
criterion = { version = "0", default-features = false }
""" + "".join(f'\n[[bench]]\nname = "{part}"\nharness = false\n' for part in PARTS)
DEBIAN = """[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "/usr/share/cargo/registry"
"""
CODE = """use criterion::{{criterion_group, criterion_main, Criterion}};
use std::collections::{{BTreeSet, LinkedList}};
use std::hint::black_box;

#[inline(never)]
fn unused(mut x: u64) -> u64 {{
{padding}    x ^= 1;
    x
}}

fn repeat<T>(c: &mut Criterion, name: &str, rounds: u32, mut work: impl FnMut() -> T) {{
    let mut group = c.benchmark_group("{part}");
    group.bench_function(name, |b| b.iter(|| (0..black_box(rounds)).for_each(|_| drop(black_box(work())))));
}}

fn all(c: &mut Criterion) {{
    black_box(unused(black_box(1)));
    let made: Vec<u64> = (0..{size}).map(|i| i * 7919 % 1009).collect();
    let table: BTreeSet<u64> = (0..{size}).map(|i| i * 7).collect();
    let (numbers, mut scratch) = (|| black_box(&made).iter(), made.clone());
    repeat(c, "hash", {hash}, || numbers().fold(0u64, |h, n| (h ^ n).wrapping_mul(1099511628211)));
    repeat(c, "sort", {sort}, || {{ scratch.clone_from(&made); black_box(&mut scratch).sort_unstable() }});
    repeat(c, "lookup", {lookup}, || numbers().filter(|n| table.contains(n)).count());
    repeat(c, "format", {format}, || numbers().map(u64::to_string).collect::<String>());
    repeat(c, "grow", {grow}, || numbers().collect::<LinkedList<_>>());
}}

criterion_group!(benches, all);
criterion_main!(benches);
"""


def write(folder: Path, padding: Mapping[int, int], slower: str | None = None) -> None:
    """Write the crate. `padding` moves the code of those programs, and `slower` does a tenth more work."""
    files = {"Cargo.toml": CARGO, ".cargo/config.toml": DEBIAN, "src/lib.rs": ""}
    files[".gitignore"] = "/target\n/Cargo.lock\n"
    for number, part in enumerate(PARTS):
        rounds = {kind: 11 if slower == f"parts/{part}:{part}/{kind}" else 10 for kind in KINDS}
        steps = range(padding.get(number, 0))
        filler = "".join(f"    x = x.wrapping_mul({2 * step + 3}) ^ x >> {step + 1};\n" for step in steps)
        files[f"benches/{part}.rs"] = CODE.format(part=part, size=100 + 40 * number, padding=filler, **rounds)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def _run(folder: Path, which: str, parts: Sequence[str] = PARTS) -> dict[str, dict[str, dict[str, float]]]:
    """Run `cargo bench`, and return each benchmark's `new` estimate of the mean, or that of the `change`."""
    quietly(["cargo", "bench", *(f"--bench={each}" for each in parts)], folder)
    results = folder / "target" / "criterion"
    files = {
        f"parts/{part}:{part}/{kind}": results / part / kind / which / "estimates.json"
        for part in parts
        for kind in KINDS
    }
    return {name: json.loads(file.read_text())["mean"] for name, file in files.items()}


def own_figures(folder: Path, count: int, parts: Sequence[str] = PARTS) -> dict[str, float]:
    """Return each benchmark's mean seconds. One run is already a hundred samples, so `count` is unused."""
    means = _run(folder, "new", parts)
    return {name: statistics.fmean(_bounds(mean)) * 1e-9 for name, mean in means.items()}


def _bounds(estimate: dict[str, dict[str, float]]) -> tuple[float, float]:
    return estimate["confidence_interval"]["lower_bound"], estimate["confidence_interval"]["upper_bound"]


def peer_names(folder: Path, slower: str, padding: Mapping[int, int], parts: Sequence[str]) -> list[str]:
    """Return the benchmarks whose change criterion puts above 3%, at its default settings."""
    write(folder, {})
    _run(folder, "new", parts)
    write(folder, padding, slower)
    return [name for name, change in _run(folder, "change", parts).items() if _bounds(change)[0] > 0.03]
