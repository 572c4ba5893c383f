"""allowed_signers files as people write them, against the real ssh-keygen."""

import subprocess

import pytest
from support import tool

from benchseal.bundle import signature
from benchseal.errors import InputError

SEAL = b"a seal"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    keygen = [tool("ssh-keygen"), "-q"]
    for name, kind in {"mine": "ed25519", "other": "ecdsa", "authority": "ed25519"}.items():
        subprocess.run([*keygen, "-t", kind, "-N", "", "-C", "a comment", "-f", folder / name], check=True)
    subprocess.run([*keygen, "-s", "authority", "-I", "id", "-n", "ci", "mine.pub"], cwd=folder, check=True)
    for name in ("mine", "mine-cert.pub"):
        (folder / f"{name}.sig").write_bytes(signature.sign(SEAL, folder / name))
    return folder


def problem(keys, text, data=SEAL, signed_by="mine"):
    public = {path.stem: path.read_text(encoding="utf-8").strip() for path in keys.glob("*.pub")}
    (keys / "allowed").write_bytes(text.format(**public).encode())
    return signature.check(data, keys / f"{signed_by}.sig", signature.allowed_signers(keys / "allowed"))


@pytest.mark.parametrize(
    "text",
    [
        "{mine}",
        "{other}\n{mine}",
        "ssh-admin@example.com {mine}",
        "sk-team {mine}",
        'ecdsa-fan,ssh-ed25519 namespaces="benchseal" {mine}',
        'git@example.com namespaces="git" {mine}\nbench@example.com namespaces="benchseal" {mine}',
        'old valid-before="20200101" {mine}\nnew {mine}',
        "a {mine}\nb {mine}",
        '"A Name" {mine}',
        "*@example.com {mine}",
        "!intern@example.com,*@example.com {mine}",
        "\ufeff# the team\r\n\r\n  a\t{other}\r\nb {mine}\r\n",
    ],
)
def test_a_listed_key_is_accepted_for_the_seal_that_it_signed_and_no_other(keys, text):
    assert problem(keys, text) is None
    assert "does not match the seal" in problem(keys, text, b"another seal")


@pytest.mark.parametrize(
    "text",
    [
        "{other}",
        "ssh-admin {other}",
        'a namespaces="git" {mine}\nb namespaces="benchseal" {other}',
        'a valid-before="20200101" {mine}',
        "!* {mine}",
        "# a {mine}\nb {other}",
    ],
)
def test_a_key_that_is_not_allowed_for_seals_is_refused(keys, text):
    assert problem(keys, text)


def test_a_certificate_needs_a_principal_that_its_authority_may_vouch_for(keys):
    assert problem(keys, "ci cert-authority {authority}", signed_by="mine-cert.pub") is None
    assert problem(keys, "release cert-authority {authority}", signed_by="mine-cert.pub")


def test_a_private_key_is_no_list_of_signers(keys):
    with pytest.raises(InputError, match="neither a public key"):
        signature.allowed_signers(keys / "mine")
