"""The `spark-audit` flow."""

from typing import Any

from prefect.client.schemas.objects import State

from benchseal.flows.forms import form_flow
from benchseal.tasks import spark
from benchseal.tasks.states import EXPECTED_ERRORS, state_for_error


@form_flow("spark-audit")
def spark_audit(evidence_dir: str, profile: str | None = None, output: str | None = None) -> State[Any]:
    """Check every route's cancel and restart evidence, and write audit_report.json.

    Args:
        evidence_dir: The folder that holds the reports and logs.
        profile: A TOML profile. Default: the built-in Spark one.
        output: The file to write, or an existing folder to write in. Default: the evidence folder.
    """
    try:
        pins = spark.load_profile(profile)
        audits = [spark.audit_route(evidence_dir, pins, route) for route in pins.routes]
        return spark.final_state(spark.write_report(evidence_dir, pins, audits, output), evidence_dir, output)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
