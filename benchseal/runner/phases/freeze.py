"""The freeze: the plan, bound by hash to everything that it depends on."""

from benchseal.attempt.context import PhaseContext
from benchseal.config.selection import resolve_claims
from benchseal.files import sha256_file, write_json
from benchseal.schemas import documents
from benchseal.store.reader import RunReader


def freeze(context: PhaseContext) -> None:
    run, contents = context.run, RunReader(context.run.folder)
    pilot = contents.pilot or documents.PilotReport()
    frozen = documents.Frozen(
        schema=context.schema,
        run_id=run.id,
        run_sha256=sha256_file(run.data / documents.INFO),
        source_manifest_sha256=sha256_file(run.data / documents.SOURCES),
        observed_inputs_sha256=sha256_file(run.data / documents.OBSERVED),
        selected_configs_sha256=sha256_file(run.data / documents.SELECTION),
        campaign_sha256=sha256_file(run.data / documents.CAMPAIGN),
        variables_sha256=sha256_file(run.data / documents.VARIABLES),
        revisions=contents.info.revisions,
        seed=run.id,
        blocks=[case.blocks for case in pilot.sizing],
        stopping=pilot.stopping,
        claims=[
            each.model_dump(mode="json") for each in resolve_claims(contents.campaign, contents.selection)
        ],
    )
    write_json(run.data / documents.FROZEN, frozen.document())
    context.observer.note(f"Frozen: sha256 {sha256_file(run.data / documents.FROZEN)}")
