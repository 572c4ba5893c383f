"""What `timeit` and `pytest` share: their flags, and running the campaign that those describe."""

import hashlib
import json as json_format
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from benchseal.cli import inline_campaign
from benchseal.cli.inline_campaign import Builds, Inputs, Revs, Runs, Target
from benchseal.cli.options import Accept, Explain, Json, StoreOption, Verbose
from benchseal.cli.run import FailOnOption, Sign
from benchseal.config import from_commands
from benchseal.config.placeholders import escape_unknown
from benchseal.masking import Masker
from benchseal.output.terminal import console
from benchseal.records import Scalar


def relative_if_inside_cwd(path: str) -> str:
    """Make an absolute path inside the current folder relative.

    Left absolute, it would tie the run to this machine, and would not lead into a revision's checkout.
    """
    inside = os.path.isabs(path) and Path(path).is_relative_to(Path.cwd())
    return Path(os.path.relpath(path)).as_posix() if inside else path


def interpreter(python: str | None, *, has_revisions: bool) -> str:
    """Turn `--python` into a campaign's key. A path is in the user's folder, whatever the revision."""
    if python is None:
        return "python" if shutil.which("python") or not shutil.which("python3") else "python3"
    path = relative_if_inside_cwd(python)
    if os.path.dirname(python) and not (os.path.isabs(path) or path.startswith("{here}")):
        path = f"{'{here}' if has_revisions else '.'}/{path}"
    return escape_unknown(path, {"here"} if has_revisions else set())


@Parameter(name="*")
@dataclass
class PythonOptions:
    """The flags of both commands.

    Args:
        revs: A git revision, or WORKTREE, to run in a private checkout. Repeat it to compare revisions.
        builds: Run first, untimed, in each checkout. Once, or once for each revision.
        python: The interpreter, which need not have benchseal. Default: python on PATH.
        cpus: The CPUs to run on, as in 0-3. Default: one for all, or every one if any variant uses several.
        runs: Timed batches of each, half in each replicate. Default: until the answer is known.
        at_least: Claim that each later one has this speedup over the first.
        no_worse_than: Claim that none is slower than the first by more than this fraction.
        margin: Differences within this fraction do not matter.
        precision: Go on until the interval is within this fraction either way, as in 0.01.
        inputs: A file, folder or glob that the code depends on, to be frozen. Repeatable.
        timeout: Seconds that one batch may take.
        budget: Seconds for everything. Given this, a close question may use all of it.
        export_json: Also write hyperfine's JSON here. - is stdout, as for the other exports.
        export_csv: Also write the samples as CSV here.
        export_markdown: Also write the table as Markdown here.
    """

    revs: Revs = ()
    builds: Builds = ()
    python: str | None = None
    cpus: str | None = None
    runs: Runs = None
    at_least: float | None = None
    no_worse_than: float | None = None
    margin: float = 0.02
    precision: float | None = None
    explain: Explain = False
    inputs: Inputs = ()
    timeout: float | None = None
    budget: float | None = None
    accept: Accept = ()
    fail_on: FailOnOption = "undecided"
    export_json: Target = None
    export_csv: Target = None
    export_markdown: Target = None
    sign: Sign = None
    store: StoreOption = None
    json: Json = False
    verbose: Verbose = False

    def __post_init__(self) -> None:
        console.manner.verbose = self.verbose

    @property
    def claim(self) -> dict[str, float]:
        return inline_campaign.claim_of(self.at_least, self.no_worse_than)

    def _exports(self) -> dict[str, Path]:
        return inline_campaign.exports_of(
            self.export_json, self.export_csv, self.export_markdown, json=self.json
        )

    def escape_placeholders(self, text: str, *known: str) -> str:
        """Escape every placeholder in `text` except `known`, and {here} if there are revisions."""
        return escape_unknown(text, {*known, "here"} if self.revs else set(known))

    def document(
        self,
        kind: str,
        texts: Sequence[str],
        table: dict[str, Any],
        soft_limit: float,
        names: Sequence[str] = (),
        cases: dict[str, list[Scalar]] | None = None,
    ) -> dict[str, Any]:
        """Build `compare`'s campaign for these texts, with `table` as [functions].

        Each variant still has its text as `command`, which the caller replaces.
        """
        self._exports()  # a bad target is refused before any tests are collected
        measure = {"margin": self.margin, "timeout": self.timeout, "precision": self.precision}
        measure |= {"blocks": inline_campaign.blocks_of(self.runs, self.precision), "soft_limit": soft_limit}
        made = from_commands.campaign_document(
            texts,
            names=names,
            cases=cases or {},
            hooks={},
            claim=self.claim,
            measure=measure,
            revs=self.revs,
            builds=self.builds,
        )
        identity = Masker.for_commands().text(json_format.dumps([made["name"], table]))
        return made | {
            "name": f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}",
            "functions": table | {"python": interpreter(self.python, has_revisions=bool(self.revs))},
            "accept": list(self.accept),
            "inputs": list(map(self.escape_placeholders, self.inputs)),
            **({"cpus": self.cpus} if self.cpus else {}),
        }

    def run(self, document: dict[str, Any]) -> int:
        """Run a campaign document, print its result and return the exit code."""
        document = inline_campaign.with_budget(document, self.budget, explain=self.explain)
        result = inline_campaign.run_and_show(
            document, self._exports(), store=self.store, sign=self.sign, json=self.json, fail_on=self.fail_on
        )
        return result.exit_code(self.fail_on)
