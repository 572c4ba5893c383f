"""The freeze: the plan, bound by hash to everything that it depends on."""

from benchseal.campaign.selection import resolve_claims
from benchseal.files import sha256_file, write_json
from benchseal.store import documents
from benchseal.store.contents import Contents
from benchseal.trials.bench import Bench


def freeze(bench: Bench) -> None:
    run, contents = bench.run, Contents(bench.run.folder)
    pilot = contents.pilot or documents.PilotReport()
    frozen = documents.Frozen(
        schema=bench.schema,
        run_id=run.id,
        run_sha256=sha256_file(run.data / documents.INFO),
        source_manifest_sha256=sha256_file(run.data / documents.SOURCES),
        observed_inputs_sha256=sha256_file(run.data / documents.OBSERVED) if bench.schema > 1 else None,
        selected_configs_sha256=sha256_file(run.data / documents.SELECTION),
        campaign_sha256=sha256_file(run.data / documents.CAMPAIGN),
        variables_sha256=sha256_file(run.data / documents.VARIABLES),
        revisions=contents.info.revisions,
        seed=run.id,
        blocks=[case.blocks for case in pilot.sizing],
        stopping=pilot.stopping,
        claims=resolve_claims(contents.campaign, contents.selection),
    )
    write_json(run.data / documents.FROZEN, frozen.document())
    bench.observer.note(f"Frozen: sha256 {sha256_file(run.data / documents.FROZEN)}")
