"""`verify`: checking a sealed run's files, and computing its verdicts again."""

from pathlib import Path

from benchseal.bundle.verify import verified
from benchseal.cli.options import Json, StoreOption
from benchseal.output.terminal import console
from benchseal.output.terminal.results import print_findings
from benchseal.schemas.combined import CombinedResult, CombinedRun
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count

_SIGNATURES = {
    "absent": "The run is not signed: this shows that it is consistent, not who made it.",
    "not checked": "The run is signed. To check by whom, pass --key with a public key from "
    "outside the bundle.",
}


def verify(
    path: str,
    /,
    *,
    key: Path | None = None,
    freeze: str | None = None,
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Check that a sealed run is unaltered, and recompute its verdicts from its samples.

    For example:
        benchseal verify run.tar.gz

    Args:
        path: A run id, 'latest', an s3:// URL, a folder or an archive. ARCHIVE/RUN picks one of several.
        key: A public key or an allowed_signers file. The seal must be signed with it.
        freeze: The freeze's hash as it was published. The run must have that plan.
    """
    with verified(path, key=key, freeze=freeze, store=store, combined=True) as (found, folder):
        if json:
            console.print_json(found.document())
            return int(not found.ok)
        if folder and found.result:
            if isinstance(found.result, CombinedResult):
                from benchseal.output.combined import text, view

                text.print_findings(view.CombinedView(CombinedRun(folder)), full=True)
            else:
                print_findings(found.result, contents=StoredRun(folder))
            console.say(f"Recomputed: {found.result.summary}\n")
    for name, outcome in found.checks.items():
        console.say(f"{name:<10} {outcome}", {"passed": "green", "failed": "red"}.get(outcome, "dim"))
    for problem in found.problems:
        console.say(f"  - {problem}", "red")
    for note in found.notes:
        console.say(f"note: {note}", "yellow")
    if found.missing_output:
        console.say(
            "note: The commands' raw output was left out, and no check needs it: "
            + ", ".join(found.missing_output),
            "dim",
        )
    if not found.ok:
        console.say(f"Not verified: {count(len(found.problems), 'problem')}.", "bold red")
        return 1
    if "wording" in found.checks:
        console.say(
            "The sentences in result.json are not those that this release gives, and are unchecked. "
            "Rely on what is printed here.",
            "yellow",
        )
    console.say(
        f"seal       sha256 {found.seal_sha256}\nfreeze     sha256 {found.freeze_sha256 or '(never frozen)'}",
        "dim",
    )
    console.say(
        f"Run {found.run_id} is verified. "
        f"{_SIGNATURES.get(found.signature, 'It is signed with the given key.')}",
        "bold",
    )
    return 0
