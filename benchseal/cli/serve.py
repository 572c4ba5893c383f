"""`serve` and `deploy`: running the Prefect deployments here, or registering them on a server."""

import os
import shlex
import shutil
import sys
import sysconfig
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from benchseal.cli.options import Json, StoreOption
from benchseal.cli.worker import require_pool_names
from benchseal.config import shell
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.text import count

if TYPE_CHECKING:
    from benchseal.deployments.catalogue import NightlySchedule
    from benchseal.deployments.serving import ServeStatus

Nightly = Annotated[
    tuple[str, ...], Parameter(help="A campaign file to run every night. Repeatable.", show_default=False)
]
Cron = Annotated[str | None, Parameter(help="When the nights run. Default: '0 2 * * *'.")]
Timezone = Annotated[
    str | None, Parameter(help="The schedule's time zone, such as Europe/Paris. Default: UTC.")
]
Update = Annotated[str | None, Parameter(help="A command to run before each night, such as 'git pull'.")]


def serve(
    *,
    port: int | None = None,
    host: str | None = None,
    nightly: Nightly = (),
    cron: Cron = None,
    timezone: Timezone = None,
    update: Update = None,
    store: StoreOption = None,
    link: bool = False,
    json: Json = False,
) -> int:
    """Start the Prefect server and its UI, and run what is started there, until Ctrl-C.

    If PREFECT_API_URL is set, it uses that server instead.

    For example:
        benchseal serve --nightly campaign.toml

    Args:
        port: The port of the API and the UI. Default: 4200.
        host: The address to listen on. Default: 127.0.0.1. Any other needs PREFECT_SERVER_API_AUTH_STRING.
        link: Print a new sign-in link for the server that is running, and start nothing.
    """
    if port is not None and not 0 < port < 65536:
        raise InputError(f"--port {port} is not a port. Give a number from 1 to 65535.")
    if not update and (missing := [name for name in nightly if not Path(name).exists()]):
        raise InputError(f"--nightly {missing[0]}: there is no such campaign file in {Path.cwd()}.")
    nights = _nightly_schedule(nightly, cron, timezone, update, store)
    from benchseal.deployments import catalogue, serving

    if link:
        if host or nightly or store:
            raise InputError("--link starts nothing, so it takes only --port and --json.")
        address = serving.new_sign_in_link(port)
        console.print_json({"sign_in_url": address}) if json else console.say(address)
        return 0
    console.note("Starting…")
    wanted = catalogue.definitions(nights, store)
    serving.serve(wanted, host, port, lambda up: _announce(up, nights, json), store)
    console.note("Stopped. Nothing is left running.")
    return 0


def deploy(
    pool: str = "benchseal",
    *,
    phase_pool: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    nightly: Nightly = (),
    cron: Cron = None,
    timezone: Timezone = None,
    update: Update = None,
    store: StoreOption = None,
    yaml: bool = False,
    json: Json = False,
) -> int:
    """Register benchseal's flows on a work pool of the Prefect server at PREFECT_API_URL.

    For example:
        benchseal deploy --pool benchseal

    Args:
        pool: The work pool. One that does not exist is made, for process workers.
        phase_pool: A pool that a campaign's `pools` may send single phases to. Repeatable.
        yaml: Print the same deployments as a prefect.yaml, and register nothing.
    """
    require_pool_names(pool, *phase_pool)
    nights = _nightly_schedule(nightly, cron, timezone, update, store)
    from benchseal.deployments import catalogue, launch, registry

    wanted = catalogue.definitions(nights, store, pool, phase_pool)
    if yaml:
        console.print_json({"deployments": wanted}) if json else print(catalogue.as_yaml(wanted), end="")
        return 0
    if not (url := launch.configured_api()):
        raise InputError(
            "Workers need a server. Set PREFECT_API_URL, or use `benchseal serve` on one machine."
        )
    from prefect import get_client

    with (
        launch.explain_server_errors(),
        launch.connected_to_configured(url) as credentials,
        get_client(sync_client=True) as client,
    ):
        registered = registry.register(client, wanted)
    names, pools = list(registered.originals), list(dict.fromkeys([pool, *phase_pool]))
    if json:
        console.print_json({"deployments": names, "pools": pools, "kept": registered.kept})
        return 0
    console.print_table(
        ("deployment", "pool"), zip(names, (d["work_pool"]["name"] for d in wanted), strict=True)
    )
    console.say(f"\n{_describe_schedule(nights, registered.kept)}")
    console.say("Start a worker for each pool, in the folder that holds the campaigns:")
    if credentials and (profile := launch.find_profile(credentials)):
        console.say(f"  {_export_line('PREFECT_PROFILES_PATH', str(profile))}", "bold")
    console.say(f"  {_export_line('PREFECT_WORKER_QUERY_SECONDS', '1')}", "bold")  # or a run waits up to 10 s
    for each in pools:
        console.say(
            "  " + shell.display([_script_path("prefect"), "worker", "start", "--pool", each]), "bold"
        )
    return 0


def _nightly_schedule(
    campaigns: tuple[str, ...], cron: str | None, timezone: str | None, update: str | None, store: str | None
) -> "NightlySchedule":
    """Check the flags that `serve` and `deploy` share, and make the nightly schedule of them."""
    given = {"cron": cron, "timezone": timezone, "update": update}
    given = {name: value for name, value in given.items() if value is not None}
    if given and not campaigns:
        raise InputError(f"--{next(iter(given))} belongs to the nightly schedule. Add --nightly CAMPAIGN.")
    if store and "://" in store and not store.startswith("s3://"):
        raise InputError(f"{store} is not a store. Give a folder or s3://bucket/prefix.")
    if util.find_spec("prefect") is None:
        raise InputError("Prefect is not installed, and deployments need it. Install it.")
    from benchseal.deployments.catalogue import NightlySchedule

    return NightlySchedule(campaigns, **{name: str(value) for name, value in given.items()})


def _describe_schedule(nights: "NightlySchedule", kept: list[str]) -> str:
    """Describe the nightly schedule, and the edits from the UI that were kept."""
    if nights.campaigns:
        flags = f"Nightly at {nights.cron} ({nights.timezone}): {', '.join(nights.campaigns)}"
    elif any(each.startswith("nightly-evidence/") for each in kept):
        flags = "The flags schedule no nights."
    else:
        flags = "No nights are scheduled; --nightly CAMPAIGN schedules them."
    return "\n".join([flags, *(f"Kept for {each}" for each in kept)])


def _script_path(name: str) -> str:
    """Find the path of a script of this installation, since another terminal may not have it on PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or name


def _powershell_quote(word: str) -> str:
    return "'" + word.replace("'", "''") + "'"


def _export_line(name: str, value: str) -> str:
    """Write the line that sets an environment variable in this platform's shell."""
    if sys.platform == "win32":
        return f"$env:{name}={_powershell_quote(value)}"
    return f"export {name}={shlex.quote(value)}"


def _example(status: "ServeStatus") -> str:
    """Write a line that runs a campaign from any of this user's terminals. It holds no secret."""
    file = Path("campaign.toml").absolute()
    steps = [] if file.exists() else [[_script_path("benchseal"), "init", os.fspath(file)]]
    steps.append(
        [_script_path("prefect"), "deployment", "run", "campaign/default", "-p", "file=campaign.toml"]
    )
    variables = {"PREFECT_API_URL": status.api_url}
    if status.profile:
        variables["PREFECT_PROFILES_PATH"] = status.profile
    if sys.platform == "win32":
        calls = ["& " + " ".join(map(_powershell_quote, step)) for step in steps]
        return "; ".join([*(_export_line(name, value) for name, value in variables.items()), *calls])
    lines = [shlex.join(step) for step in steps]
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return " && ".join([*lines[:-1], f"{assignments} {lines[-1]}"])


def _announce(status: "ServeStatus", nights: "NightlySchedule", json: bool) -> None:
    """Print how to reach the server, and what it serves."""
    if json:
        console.print_json({**status.document(), "example": _example(status)})
        return
    console.say(f"Prefect UI: {status.sign_in_url or status.ui_url or status.api_url}", "bold")
    if status.sign_in_url:
        console.say("The link signs one browser in. `benchseal serve --link` prints another.")
    if status.overview_url:
        console.say(f"Overview of all campaigns: {status.overview_url}", "bold")
    console.say(f"Serving {', '.join(status.deployments)}")
    console.say(_describe_schedule(nights, status.kept))
    if status.crashed:
        console.say(
            f"{count(status.crashed, 'flow run')} lost to a kill can go on with Retry in the UI.", "yellow"
        )
    if status.profile:
        console.say("Only you can use this server. For `prefect` commands and workers, first run:")
        console.say(f"  {_export_line('PREFECT_PROFILES_PATH', status.profile)}", "bold")
    password = ", with PREFECT_API_AUTH_STRING set" if status.needs_password else ""
    console.say(f"Run a campaign from another terminal{password}:")
    console.say(f"  {_example(status)}", "bold")
    console.say("Ctrl-C stops everything.")
