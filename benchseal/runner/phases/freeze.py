"""The freeze: the plan, bound by hash to everything that it depends on."""

import dataclasses
from collections.abc import Mapping

from benchseal.attempt.context import PhaseContext
from benchseal.config.selection import resolve_claims, study_of
from benchseal.core.rules import CURRENT_RULES
from benchseal.core.study import BENCHMARK, Case
from benchseal.errors import OperationError
from benchseal.fairness.trailers import accepted_slowdowns
from benchseal.files import sha256_file, write_json
from benchseal.freeze.locate import has_sources
from benchseal.schemas import documents
from benchseal.store.reader import RunReader


def freeze(context: PhaseContext, contents: RunReader) -> None:
    """Write the plan, with the hashes of the records that the pilot left."""
    run = context.run
    pilot = contents.pilot or documents.PilotReport()
    chosen = contents.completed("pilot")
    campaign = contents.campaign.judged_by(chosen.status.chosen_metric if chosen and chosen.status else None)
    campaign = campaign.surveyed(contents.survey)
    campaign = campaign.narrowed_to(pilot.race.finalists) if pilot.race else campaign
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
        claims=[each.model_dump(mode="json") for each in resolve_claims(campaign, contents.selection)],
    )
    study = campaign.kind.frozen_study(study_of(campaign, contents.selection), contents)
    study = dataclasses.replace(
        study, accepted_slowdowns=accepted_slowdowns(contents.info.revisions), unchanged=contents.unchanged
    )
    if study.shard and contents.survey:
        cases: list[Case] = [{BENCHMARK: name} for name in contents.survey.of_all_shards]
        study = dataclasses.replace(study, shard=dataclasses.replace(study.shard, cases=cases))
    if pilot.race:
        study = dataclasses.replace(study, entrants=pilot.race.entrants, tuned=True)
    stored = documents.StoredStudy(schema=context.schema, rules=CURRENT_RULES, study=study)
    write_json(run.data / documents.FROZEN, frozen.document() | stored.document())
    context.observer.frozen(sha256_file(run.data / documents.FROZEN))


def keep_sources(context: PhaseContext, inputs: Mapping[str, str]) -> None:
    """Keep a copy of the frozen sources for `export --with-sources`. A failure gives only a note."""
    if not has_sources(context.project, inputs):
        return
    from benchseal.bundle.source_cache import keep

    try:
        keep(context.run, context.project, inputs)
    except OperationError as error:
        context.observer.note(f"No copy of the sources is kept: {error}")
    except (OSError, RuntimeError) as error:  # RuntimeError: there is no home folder
        context.observer.note(f"No copy of the sources is kept: {error}. Set BENCHSEAL_WORK_DIR.")
