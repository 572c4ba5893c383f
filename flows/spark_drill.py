"""The `spark-drill` flow."""

from typing import Any

from prefect.client.schemas.objects import State

from benchseal.flows.forms import form_flow
from benchseal.tasks import spark
from benchseal.tasks.states import EXPECTED_ERRORS, state_for_error


@form_flow("spark-drill")
def spark_drill(
    evidence_dir: str,
    model: str,
    server: str = "llama-server",
    profile: str | None = None,
    route: str | list[str] | None = None,
    overwrite: bool = False,
) -> State[Any]:
    """Cancel a request on a real llama-server, restart it, write the evidence and audit it.

    Args:
        evidence_dir: The folder to write the reports and logs in.
        model: The GGUF file to serve.
        server: The llama-server program: a path, or a name on PATH.
        profile: A TOML profile. Default: the built-in Spark one.
        route: Drill and audit only this route, or this list of them. Default: all.
        overwrite: Replace these routes' earlier evidence in the folder.
    """
    routes = [route] if route and isinstance(route, str) else list(route or ())
    try:
        report = spark.drill(evidence_dir, server, model, spark.load_profile(profile), routes, overwrite)
        return spark.final_state(report, evidence_dir)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
