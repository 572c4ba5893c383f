"""`proxy-stats`: printing the counters of a running remote-dspark proxy as JSON."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal import proxy
from benchseal.errors import InputError
from benchseal.files import strict_json
from benchseal.output.terminal import console


def proxy_stats(
    *,
    pid: int,
    stats_file: Path | None = None,
    timeout: float = 2.0,
    count: int | None = None,
    interval: float | None = None,
    json: Annotated[bool, Parameter(name="--json", help="Changes nothing: the output is JSON.")] = False,
) -> int:
    """Make a live inference proxy write out its counters, and print them.

    For example:
        benchseal proxy-stats --pid 4242 --count 10

    Args:
        pid: The proxy's process id, not the engine's.
        stats_file: Default: the proxy's VLLM_DSPARK_REMOTE_STATS_FILE, or /tmp/dsv41-remote-dspark.json.
        timeout: Seconds to wait for each flush.
        count: Take this many captures and print them with their differences and rates.
        interval: Seconds between the captures of a series. Default: 1.
    """
    if count is None:
        if interval is not None:
            raise InputError("--interval spaces the captures of a series. Add --count to ask for one.")
        console.print_json(proxy.capture(pid, stats_file=stats_file, timeout=timeout).stats)
        return 0
    taken: list[proxy.Capture] = []

    def on_capture(capture: proxy.Capture) -> None:
        taken.append(capture)
        console.note(f"Capture {len(taken)} of {count}, from pid {capture.pid}")

    try:
        series = proxy.capture_series(
            pid,
            count=count,
            interval=1.0 if interval is None else interval,
            stats_file=stats_file,
            timeout=timeout,
            on_capture=on_capture,
        )
    except (proxy.SeriesError, KeyboardInterrupt):
        # A failure leaves stdout empty, and captures cannot be taken again.
        for capture in taken:
            console.note(strict_json(capture.document(), indent=None))
        raise
    console.print_json(series.document())
    for message in dict.fromkeys(warning.message for step in series.differences for warning in step.warnings):
        console.note(f"warning: {message}", style="yellow")
    return 0
