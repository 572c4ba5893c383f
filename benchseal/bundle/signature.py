"""Signing a seal with an SSH key, through `ssh-keygen -Y`."""

import base64
import subprocess
from pathlib import Path

from benchseal.errors import InputError, OperationError
from benchseal.files import read_lines
from benchseal.scratch import temporary_folder

NAMESPACE = "benchseal"
_KEY_TYPES = ("ssh-", "ecdsa-", "sk-")


def _ssh_keygen(*arguments: str | Path, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", "-Y", *arguments], input=data, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError(
            "Signatures need ssh-keygen, which is not on PATH. Install OpenSSH 8.2 or later."
        ) from None


def _output_of(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join((done.stderr or done.stdout).decode("utf-8", "replace").split())


def sign(data: bytes, key: Path) -> bytes:
    """Return the SSH signature of `data`."""
    done = _ssh_keygen("sign", "-n", NAMESPACE, "-f", key, data=data)
    if done.returncode:
        raise OperationError(
            f"Cannot sign with {key}: {_output_of(done)}. Give a private key, "
            "or a public one that ssh-agent holds."
        )
    return done.stdout


def usable_key(key: Path) -> Path:
    """Check that a key can sign, so that a bad one fails before the run, and return its absolute path."""
    try:
        sign(b"benchseal tries its key", key)
    except OperationError as error:
        raise InputError(str(error)) from None
    return key.absolute()


def allowed_signers(key: Path) -> str:
    """Return the text of an allowed_signers file, given such a file or a file of public keys."""
    try:
        lines = [
            line.strip() for line in read_lines(key) if line.strip() and not line.lstrip().startswith("#")
        ]
    except OSError as error:
        raise InputError(f"Cannot read the key {key}: {error.strerror}.") from None
    if not lines or not all(any(word.startswith(_KEY_TYPES) for word in line.split()[:-1]) for line in lines):
        raise InputError(f"{key} is neither a public key (a .pub file) nor an allowed_signers file.")
    return "".join(f"key {line}\n" if _is_bare_key(line) else f"{line}\n" for line in lines)


def _is_bare_key(line: str) -> bool:
    """Whether a line is a public key with no principal before it.

    A principal may begin like a key's type, but only a real type is repeated inside the word after it.
    """
    kind, body, *_ = line.split()
    try:
        return base64.b64decode(body)[4:].startswith(kind.encode())
    except ValueError:
        return False


def check(data: bytes, signature: Path, signers: str) -> str | None:
    """Say what is wrong with a signature, or return None if one of the signers made it over `data`."""
    with temporary_folder() as folder:
        allowed, problem = Path(folder, "allowed_signers"), "the seal was not signed with the given key"
        common = ("-f", allowed, "-s", signature)
        # A line at a time: ssh-keygen names only a key's first line, which may be for another namespace.
        for line in signers.splitlines():
            allowed.write_text(f"{line}\n", encoding="utf-8")
            found = _ssh_keygen("find-principals", *common)
            for principal in filter(None, found.stdout.decode("utf-8", "replace").splitlines()):
                done = _ssh_keygen("verify", "-n", NAMESPACE, "-I", principal, *common, data=data)
                if not done.returncode:
                    return None
                problem = f"the signature does not match the seal: {_output_of(done)}"
    return problem
