"""What `timeit` and `pytest` share: their flags, and the way from those to a sealed run."""

import hashlib
import json as json_format
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from benchseal.campaign import from_commands, shell
from benchseal.campaign.load import from_document
from benchseal.campaign.placeholders import escape_unknown
from benchseal.campaign.project import Project
from benchseal.cli import output
from benchseal.cli.campaign import FailOnOption, Sign, drive_directly
from benchseal.cli.options import Explain, Json, StoreOption
from benchseal.cli.progress import TerminalProgress
from benchseal.cli.results import present
from benchseal.engine import driver
from benchseal.errors import InputError
from benchseal.masking import Masker, secrets_in
from benchseal.method.v2.levels import FEWEST_BLOCKS
from benchseal.records import Scalar

_WITHOUT_BUDGET = 86_400.0
_STDOUT = Path("-")
_Target = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
_SHARES = {"total": 1, "pilot": 0.2, "measurement": 0.38, "freeze": 0.04}


def repeated(*names: str, hyphens: bool = False) -> Parameter:
    return Parameter(name=names, show_default=False, json_list=False, allow_leading_hyphen=hyphens)


def from_here(path: str) -> str:
    """An absolute path inside this folder would tie the run to this machine, and miss a checkout."""
    inside = os.path.isabs(path) and Path(path).is_relative_to(Path.cwd())
    return Path(os.path.relpath(path)).as_posix() if inside else path


@Parameter(name="*")
@dataclass
class Options:
    """The flags of both commands.

    Args:
        revs: A git revision, or WORKTREE, to run in a private checkout. Repeat it to compare revisions.
        builds: Run first, untimed, in each checkout. Once, or once for each revision.
        python: The interpreter, which need not have benchseal. Default: python on PATH.
        cpus: The CPUs to run on, as in 0-3. Default: one, the same for all.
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

    revs: Annotated[tuple[str, ...], repeated("--rev")] = ()
    builds: Annotated[tuple[str, ...], repeated("--build")] = ()
    python: str | None = None
    cpus: str | None = None
    runs: Annotated[int | None, Parameter(name=("--runs", "-r"))] = None
    at_least: float | None = None
    no_worse_than: float | None = None
    margin: float = 0.02
    precision: float | None = None
    explain: Explain = False
    inputs: Annotated[tuple[str, ...], repeated("--inputs")] = ()
    timeout: float | None = None
    budget: float | None = None
    fail_on: FailOnOption = "undecided"
    export_json: _Target = None
    export_csv: _Target = None
    export_markdown: _Target = None
    sign: Sign = None
    store: StoreOption = None
    json: Json = False

    @property
    def exports(self) -> dict[str, Path]:
        wanted = {"hyperfine": self.export_json, "csv": self.export_csv, "markdown": self.export_markdown}
        return {kind: path for kind, path in wanted.items() if path}

    @property
    def claim(self) -> dict[str, float]:
        given = {"at_least": self.at_least, "no_worse_than": self.no_worse_than}
        return {key: value for key, value in given.items() if value is not None}

    def literal(self, text: str, *known: str) -> str:
        """With no placeholder but these, and {here} where there are revisions."""
        return escape_unknown(text, {*known, *["here"] * bool(self.revs)})

    def _interpreter(self) -> str:
        """One that is named by its path is the user's own, whatever the revision."""
        if self.python is None:
            return "python" if shutil.which("python") or not shutil.which("python3") else "python3"
        path = from_here(self.python)
        by_path = os.path.dirname(self.python) and not (os.path.isabs(path) or path.startswith("{here}"))
        return self.literal(f"{'{here}' if self.revs else '.'}/{path}" if by_path else path)

    def _check(self) -> None:
        if self.runs is not None and self.runs < 2 * FEWEST_BLOCKS:
            raise InputError(f"Two replicates need -r {2 * FEWEST_BLOCKS} or more, and not {self.runs}.")
        if self.runs and self.precision is not None:
            raise InputError("Give either -r, which fixes the count, or --precision, which leaves it open.")
        for path in self.exports.values():
            if path.is_dir() or not path.parent.is_dir() or str(path).startswith("--"):
                raise InputError(f"Cannot export to {path}. Name a file in a folder that exists.")
            if path == _STDOUT and self.json:
                raise InputError("With --json, stdout is taken. Give the export a file.")

    def document(
        self,
        kind: str,
        texts: Sequence[str],
        table: dict[str, Any],
        soft_limit: float,
        names: Sequence[str] = (),
        cases: dict[str, list[Scalar]] | None = None,
    ) -> dict[str, Any]:
        """`compare`'s campaign for these texts, with `table` as [functions]. Each is still a `command`."""
        self._check()
        output.manner.stdout_is_taken = self.json or _STDOUT in self.exports.values()
        measure = {"margin": self.margin, "timeout": self.timeout, "precision": self.precision}
        measure |= {"blocks": self.runs and (self.runs + 1) // 2, "soft_limit": soft_limit}
        made = from_commands.document(
            texts,
            names=names,
            cases=cases or {},
            hooks={},
            claim=self.claim,
            measure=measure,
            revs=self.revs,
            builds=self.builds,
        )
        if self.budget is not None or self.precision is not None:
            del made["measure"]["soft_limit"]
        identity = Masker(secrets_in(os.environ)).text(json_format.dumps([made["name"], table]))
        total = _WITHOUT_BUDGET if self.budget is None else self.budget
        shares = _SHARES | ({"measurement": 0.28} if self.explain else {})
        return made | {
            "name": f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}",
            "functions": table | {"python": self._interpreter()},
            "budget": {key: total * share for key, share in shares.items()},
            "inputs": list(map(self.literal, self.inputs)),
            **({"cpus": self.cpus} if self.cpus else {}),
        }

    def run(self, document: dict[str, Any]) -> int:
        if self.explain:
            from benchseal.campaign.explaining import with_profile

            document = with_profile(document)
        typed = shell.display(["benchseal", *sys.argv[1:]])
        job = driver.start(
            project_of(document),
            store=self.store,
            sign=self.sign,
            observer=TerminalProgress(),
            invocation=typed,
        )
        present(result := drive_directly(job), job.run, json=self.json)
        for kind, path in self.exports.items():
            from benchseal.bundle.export import export_run, export_text

            print(export_text(job.run, kind), end="") if path == _STDOUT else export_run(job.run, kind, path)
        return result.exit_code(self.fail_on)


def project_of(document: dict[str, Any]) -> Project:
    return from_document(document, Path.cwd(), None, {})
