"""Files that look like credentials, which never go into a bundle."""

import posixpath
import re
from collections.abc import Collection

from benchseal.masking import Masker, looks_secret

HOLDS_A_SECRET = "it holds the value of a secret"
_NAME = re.compile(
    r"(^|/)\.(ssh|aws|gnupg|kube|docker|azure)/|\.(pem|key|p12|pfx|jks|keystore|kdbx|ppk|env)$"
    r"|(^|/)(\.(env\.[^/]+|envrc|netrc|pgpass|npmrc|pypirc|htpasswd|git-credentials)|_netrc"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|kubeconfig)$",
    re.IGNORECASE,
)
_HOLDS_DATA = re.compile(r"|\.(txt|json|ya?ml|toml|ini|cfg|conf|csv|properties|xml)", re.IGNORECASE)
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY( BLOCK)?-----")
# Each begins with fixed text, which keeps a search through megabytes quick.
_TOKENS = [
    re.compile(pattern)
    for pattern in (
        rb"A[KS]IA(?<!\w....)[A-Z2-7]{16}(?!\w)",
        rb"gh[pousr]_[A-Za-z\d]{36}",
        rb"github_pat_\w{40}",
        rb"glpat-[\w-]{20}",
        rb"hf_(?<!\w...)[A-Za-z\d]{34}(?!\w)",
        rb"sk-(?<![\w-]...)(?=[\w-]{0,60}\d)[\w-]{32}",
        rb"xox[abprs]-\d{8}",
        rb"AIza(?<!\w....)[\w-]{35}(?![\w-])",
        rb"pypi-AgE[\w-]{40}",
        rb"://[\w.-]{1,64}:(?![$<{%*]|pass(word)?@)[^/\s@\"']{6,200}@[\w-]",
    )
]
# NAME = "value", "name": "value" and NAME=value. Ordinary code assigns no such jumble to such a name.
_ASSIGNED = re.compile(
    rb"""(?<![\w.-])([\w.-]{3,64})["']?(?: ?[=:] ?["']|=|: )"""
    rb"""((?=[\w+/=-]{0,200}\d)[\w+/=-]{12,200})(?![\w(.\[])"""
)
_LARGEST_SETTINGS = 1 << 20


def by_name(name: str, public: Collection[str] = ()) -> str | None:
    """Why a file is refused, if it is. `public` is the campaign's `not_secret`."""
    stem, suffix = posixpath.splitext(posixpath.basename(name))
    suspect = _NAME.search(name) or (_HOLDS_DATA.fullmatch(suffix) and looks_secret(stem, public))
    return "its name is like a credential's" if suspect and name not in public else None


def by_value(content: bytes, masker: Masker) -> str | None:
    text = content.decode("utf-8", "replace")
    return HOLDS_A_SECRET if masker.text(text) != text else None


def by_content(name: str, content: bytes, public: Collection[str] = ()) -> str | None:
    if name in public:
        return None
    is_text = b"\0" not in content[:8192]  # a program that reads keys has their first line among its strings
    if is_text and _PRIVATE_KEY.search(content):
        return "it holds a private key"
    if any(each.search(content) for each in _TOKENS):
        return "it holds what looks like a token or a password"
    pairs = _ASSIGNED.findall(content) if is_text and len(content) <= _LARGEST_SETTINGS else []
    for key, value in pairs:
        if looks_secret(key.decode().lstrip("-"), public) and not value.isdigit():
            return f"it gives a value to {key.decode()}"
    return None
