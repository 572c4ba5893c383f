"""The `proxy-stats` flow."""

from typing import Any

from prefect.client.schemas.objects import State

from benchseal.flows.forms import form_flow
from benchseal.proxy import Series
from benchseal.tasks import proxy
from benchseal.tasks.states import EXPECTED_ERRORS, completed, state_for_error


@form_flow("proxy-stats")
def proxy_stats(
    pid: int, stats_file: str | None = None, timeout: float = 2.0, count: int = 1, interval: float = 1.0
) -> State[Any]:
    """Flush and capture a live inference proxy's counters, once or as a series with differences and rates.

    Args:
        pid: The proxy's process id, not the engine's, on the machine where this flow runs.
        stats_file: Default: the proxy's VLLM_DSPARK_REMOTE_STATS_FILE, or /tmp/dsv41-remote-dspark.json.
        timeout: Seconds to wait for each flush.
        count: How many captures to take.
        interval: Seconds between the captures of a series.
    """
    try:
        series = proxy.capture(pid, stats_file, timeout, count, interval)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    return completed(proxy.headline(Series.model_validate(series)), series)
