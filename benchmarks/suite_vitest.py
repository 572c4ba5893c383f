"""A package of 50 benchmarks in ten files of vitest 4, which `make tools` installs, for suites.py."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from peers import quietly

PARTS = [f"part{number}" for number in range(10)]
KINDS = ("hash", "sort", "lookup", "format", "decode")  # the last two allocate
NAMES = [f"{part}.bench.js > {kind}" for part in PARTS for kind in KINDS]
BASELINE = "vitest bench ten times on each side"
VITEST = Path(__file__).resolve().parents[1] / ".tools" / "vitest-4" / "node_modules" / "vitest"

CODE = """export function unused(x) {{
{padding}  return x
}}

const numbers = Int32Array.from({{ length: {size} }}, (_, i) => (i * 7919) % 1009)
const table = new Set(numbers.map((_, i) => i * 7))
const scratch = numbers.slice()
const document = '{{"name": "parts", "sizes": [1, 2, 3, 5, 8], "ratio": 0.25}}'
let sink = unused(1)

export function hash() {{
  for (let round = 0; round < {hash}; round++) for (const n of numbers) sink = Math.imul(sink ^ n, 31) >> 2
}}
export function sort() {{
  for (let round = 0; round < {sort}; round++) scratch.set(numbers), scratch.sort()
}}
export function lookup() {{
  for (let round = 0; round < {lookup}; round++) for (const n of numbers) sink ^= table.has(n)
}}
export function format() {{
  for (let round = 0; round < {format}; round++) sink ^= numbers.join().length
}}
export function decode() {{
  for (let round = 0; round < {decode}; round++) sink ^= JSON.parse(document).sizes.length
}}
"""
BENCHMARKS = "import {{ bench }} from 'vitest'\nimport * as code from './{}.js'\n" + "".join(
    f"bench('{kind}', code.{kind})\n" for kind in KINDS
)


def write(folder: Path, padding: Mapping[int, int], slower: str | None = None) -> None:
    """Write the package. `padding` edits unused code in those files, and `slower` does a tenth more work."""
    manifest = {"type": "module", "devDependencies": {"vitest": f"file:{VITEST}"}}
    (folder / "package.json").write_text(json.dumps(manifest))
    (folder / ".npmrc").write_text("ignore-scripts=true\n")
    (folder / ".gitignore").write_text("/node_modules\n/result.json\n")
    for number, part in enumerate(PARTS):
        rounds = {kind: 11 if slower == f"{part}.bench.js > {kind}" else 10 for kind in KINDS}
        steps = range(padding.get(number, 0))
        filler = "".join(f"  x = (x * {2 * step + 3}) ^ (x >> {step + 1})\n" for step in steps)
        (folder / f"{part}.js").write_text(CODE.format(size=100 + 40 * number, padding=filler, **rounds))
        (folder / f"{part}.bench.js").write_text(BENCHMARKS.format(part))


def own_figures(folder: Path, count: int, parts: Sequence[str] = PARTS) -> dict[str, float]:
    """Run the tool as its users do, and return the median of each benchmark's mean seconds."""
    quietly(["npm", "install", "--no-save", "--no-audit"], folder)
    times: dict[str, list[float]] = {}
    for _ in range(count):
        quietly(
            ["node", str(VITEST / "vitest.mjs"), "bench", "--run", "--outputJson=result.json", *parts], folder
        )
        for file in json.loads((folder / "result.json").read_text())["files"]:
            for group in file["groups"]:
                for row in group["benchmarks"]:
                    times.setdefault(f"{group['fullName']} > {row['name']}", []).append(row["mean"] * 1e-3)
    return {name: statistics.median(each) for name, each in times.items()}


def peer_names(folder: Path, slower: str, padding: Mapping[int, int], parts: Sequence[str]) -> list[str]:
    """Return the benchmarks whose median over ten runs is over 3% higher. vitest itself has no test."""
    write(folder, {})
    old = own_figures(folder, 10, parts)
    write(folder, padding, slower)
    return [name for name, seconds in own_figures(folder, 10, parts).items() if seconds > 1.03 * old[name]]
