"""A Go module of 50 benchmarks in ten packages, for suites.py."""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from peers import quietly

PACKAGES = [f"part{number}" for number in range(10)]
KINDS = ("Hash", "Sort", "Lookup", "Format", "Decode")  # the last two allocate
NAMES = [f"{package}.Benchmark{kind}" for package in PACKAGES for kind in KINDS]
BASELINE = "go test -bench . -count 10"

CODE = """package {package}

import (
	"encoding/json"
	"slices"
	"strconv"
)

var Sink uint64

//go:noinline
func unused(x uint64) uint64 {{
{padding}	return x
}}

var text, numbers, table = inputs()
var document = []byte(`{{"name": "{package}", "sizes": [1, 2, 3, 5, 8], "ratio": 0.25}}`)

func inputs() (text []byte, numbers []int, table map[int]int) {{
	table = map[int]int{{}}
	for i := 0; i < {size}; i++ {{
		text, numbers, table[i*7] = append(text, byte(i*31)), append(numbers, i*7919%1009), i
	}}
	Sink = unused(Sink)
	return
}}

func Hash() {{
	h := Sink
	for round := 0; round < {Hash}; round++ {{
		for _, c := range text {{
			h = (h ^ uint64(c)) * 1099511628211
		}}
	}}
	Sink = h
}}

var scratch = make([]int, {size})

func Sort() {{
	for round := 0; round < {Sort}; round++ {{
		copy(scratch, numbers)
		slices.Sort(scratch)
	}}
}}

func Lookup() {{
	for round := 0; round < {Lookup}; round++ {{
		for _, n := range numbers {{
			Sink += uint64(table[n])
		}}
	}}
}}

func Format() {{
	for round := 0; round < {Format}; round++ {{
		for _, n := range numbers[:40] {{
			Sink += uint64(len(strconv.FormatFloat(float64(n)/7, 'g', -1, 64)))
		}}
	}}
}}

func Decode() {{
	for round := 0; round < {Decode}; round++ {{
		var value map[string]any
		json.Unmarshal(document, &value)
		Sink += uint64(len(value))
	}}
}}
"""
BENCHMARK = "\nfunc Benchmark{0}(b *testing.B) {{\n\tfor i := 0; i < b.N; i++ {{\n\t\t{0}()\n\t}}\n}}\n"


def write(folder: Path, padding: Mapping[int, int], slower: str | None = None) -> None:
    """Write the module. `padding` moves the code of those packages, and `slower` does a tenth more work."""
    (folder / "go.mod").write_text("module example.com/parts\n\ngo 1.21\n")
    for number, package in enumerate(PACKAGES):
        (folder / package).mkdir(exist_ok=True)
        rounds = {kind: 11 if slower == f"{package}.Benchmark{kind}" else 10 for kind in KINDS}
        filler = "".join(
            f"\tx = x*{2 * step + 3} ^ x>>{step + 1}\n" for step in range(padding.get(number, 0))
        )
        code = CODE.format(package=package, size=100 + 40 * number, padding=filler, **rounds)
        (folder / package / "code.go").write_text(code)
        tests = f'package {package}\n\nimport "testing"\n' + "".join(map(BENCHMARK.format, KINDS))
        (folder / package / "code_test.go").write_text(tests)


def own_figures(folder: Path, count: int, parts: Sequence[str] = PACKAGES) -> dict[str, float]:
    """Run the tool as its users do, and return each benchmark's median seconds. Its text stays in go.txt."""
    packages = [f"./{each}" for each in parts]
    output = quietly(["go", "test", "-run", "^$", "-bench", ".", "-count", str(count), *packages], folder)
    (folder / "go.txt").write_bytes(output)
    times: dict[str, list[float]] = {}
    package = ""
    for line in output.decode().splitlines():
        package = line.rpartition("/")[2] if line.startswith("pkg: ") else package
        if found := re.match(r"(Benchmark[A-Za-z]+)\S*\s+\d+\s+(\S+) ns/op", line):
            times.setdefault(f"{package}.{found[1]}", []).append(float(found[2]) * 1e-9)
    return {name: statistics.median(each) for name, each in times.items()}


def peer_names(folder: Path, slower: str, padding: Mapping[int, int], parts: Sequence[str]) -> list[str]:
    """Return the benchmarks that benchstat calls slower by over 3%, with ten runs of each side."""
    for name, change in (("old.txt", ({}, None)), ("new.txt", (padding, slower))):
        write(folder, *change)
        own_figures(folder, 10, parts)
        (folder / "go.txt").rename(folder / name)
    names, package = [], ""
    for line in quietly(["benchstat", "-format", "csv", "old.txt", "new.txt"], folder).decode().splitlines():
        package = line.rpartition("/")[2] if line.startswith("pkg: ") else package
        if (found := re.match(r"([A-Za-z]+)[-\d]*,.*,\+([\d.]+)%,p=", line)) and float(found[2]) > 3:
            names.append(f"{package}.Benchmark{found[1]}")
    return names
