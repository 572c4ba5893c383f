"""Write the reference pages and the campaign schema that are generated from the code: `make docs`.

With `--check`, write nothing, and exit 1 if a file is stale. Either way, exit 1 if a flag, key or code has no
description.
"""

import sys
from pathlib import Path

from scripts.reference import campaign, commands, markdown, reasons, result

ROOT = Path(__file__).parents[2]
FILES = {
    "docs/reference/commands.md": commands.page,
    "docs/reference/campaign.md": campaign.page,
    "docs/reference/result.md": result.page,
    "docs/reference/reasons.md": reasons.page,
    "benchseal/config/benchseal.schema.json": campaign.schema_text,
}


def main(check: bool) -> int:
    """Write or check every generated file, print the problems, and return the exit code."""
    stale = []
    for name, generate in FILES.items():
        path, text = ROOT / name, generate()
        if not check:
            path.write_text(text, encoding="utf-8", newline="\n")
        elif path.read_text(encoding="utf-8") != text:
            stale.append(f"{name} is stale. Run: make docs")
    problems = [*dict.fromkeys(markdown.problems), *stale]
    for problem in problems:
        print(problem, file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main("--check" in sys.argv[1:]))
