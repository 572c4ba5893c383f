"""How the owner's other processes find a server that benchseal started, and get its password.

Each server has a Prefect profile file in Prefect's home, which only the owner can read. benchseal uses the
password in it only after the server has proved that it is the one that the file describes: once a server has
gone, any user can listen on its port.
"""

import hmac
import json
import os
import secrets
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from benchseal.files import replace, temporary_beside

IDENTITY_ROUTE = "/benchseal/identity"
IDENTITY_VARIABLE = "BENCHSEAL_SERVER_IDENTITY"
_PROFILE_NAME = "benchseal-serve-{port}.toml"
# Without the last line, Prefect's commands would start a temporary server that has no password.
_PROFILE_START = """\
# Written by `benchseal serve` as it starts and stops. Keep it private: its password lets anyone run commands.
active = "benchseal"
[profiles.benchseal]
PREFECT_SERVER_EPHEMERAL_ENABLED = "false"
"""


@dataclass(frozen=True)
class Credentials:
    """A server's address, its password, and the key with which it proves its identity."""

    url: str  # of the UI
    password: str = field(repr=False)  # USER:PASSWORD, as PREFECT_API_AUTH_STRING takes it
    identity_key: str = field(repr=False)

    @property
    def api_url(self) -> str:
        return f"{self.url}/api"


def new_credentials(url: str, password: str | None = None) -> Credentials:
    """Make the secrets for one start of a server. A password that leaks is worthless after a restart."""
    return Credentials(url, password or f"benchseal:{secrets.token_hex(24)}", secrets.token_hex(24))


def identity_proof(identity_key: str, challenge: str) -> str:
    """Sign a client's challenge, which shows that the server has the key without giving it away."""
    return hmac.new(identity_key.encode(), challenge.encode(), "sha256").hexdigest()


def is_genuine(credentials: Credentials, timeout: float = 10) -> bool:
    """Whether the server that these credentials were made for answers at their address. Sends no secret."""
    challenge = secrets.token_hex(16)
    try:
        answer = httpx.get(
            credentials.url + IDENTITY_ROUTE,
            params={"challenge": challenge},
            timeout=timeout,
            trust_env=False,
        )
    except httpx.HTTPError:
        return False
    return hmac.compare_digest(answer.content, identity_proof(credentials.identity_key, challenge).encode())


def profile_path(home: Path, port: int) -> Path:
    """The profile file of the `serve` on this port."""
    return home.absolute() / _PROFILE_NAME.format(port=port)


def profile_paths(home: Path) -> list[Path]:
    """The profile files of every `serve` that has used this home, running or not."""
    return sorted(home.absolute().glob(_PROFILE_NAME.format(port="*")))


def write_profile(path: Path, credentials: Credentials | None) -> None:
    """Write a server's profile file, for the owner alone. With None, it says that there is no server."""
    text = _PROFILE_START
    if credentials:
        text += (
            f'PREFECT_API_URL = "{credentials.api_url}"\n'
            f"PREFECT_API_AUTH_STRING = {json.dumps(credentials.password, ensure_ascii=False)}\n"
            f'[benchseal]\nidentity_key = "{credentials.identity_key}"\n'
        )
    temporary = temporary_beside(path)
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        stream.write(text.encode())
    replace(temporary, path)


def read_profile(path: Path) -> Credentials | None:
    """Read a profile file. None if it names no server, or if another user wrote it."""
    try:
        with path.open("rb") as stream:
            if sys.platform != "win32" and os.fstat(stream.fileno()).st_uid != os.geteuid():
                return None
            document = tomllib.load(stream)
        settings = document["profiles"]["benchseal"]
        return Credentials(
            settings["PREFECT_API_URL"].removesuffix("/api"),
            settings["PREFECT_API_AUTH_STRING"],
            document["benchseal"]["identity_key"],
        )
    except (OSError, ValueError, KeyError):
        return None
