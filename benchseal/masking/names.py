"""Recognising secrets by the names of variables, flags and files."""

import posixpath
import re
from collections.abc import Collection
from functools import lru_cache

# Every secret name holds one of these. Text is searched for them first, which is quick.
STEMS = ("token", "auth", "credential", "cookie", "pass", "secret", "key", "_pw", "pat", "webhook")

_ALWAYS_SECRET = re.compile(
    r"secret|password|passwd|passphrase|(api|access|private|license|signing)_?key|[a-z]_pwd?$|sshpass$"
    r"|(?<![a-z])(db|user|admin|root|smtp|mail|proxy|mysql|pg|postgres|redis|mongo|ftp|ssh|docker)_pass$"
)
_OFTEN_SECRET = re.compile(
    r"(?<![a-z])(token|auth|authorization|credentials?|cookie|webhook(_url)?)$|[a-z]_key$|authtoken$"
)
_ACCESS_TOKEN = re.compile(r"(^|[_$])PAT$|(?i:(gh|github|gitlab|azure|devops|docker)[_-]pat$)")
_NOT_SECRET = re.compile(
    r"_(file|path|dir|sock|id|env|name|stdin|length|size|bits|count|type|mode)$"
    r"|(^|_)(per|first|next|last|max|min|num|eos|bos|pad|unk|sep|cls|mask|stop|single|multi)_token$"
    r"|(^|_)(sort|cache|primary|foreign|partition|shard|hash|group|join|index|lookup|public)_key$"
    r"|^(no|skip|use|ask|with|without|enable|disable)_"
)
_CREDENTIAL_FILE = re.compile(
    r"(^|/)\.(ssh|aws|gnupg|kube|docker|azure)/|^/(var/)?run/secrets/"
    r"|\.(pem|key|p12|pfx|jks|keystore|kdbx|ppk|env)$"
    r"|(^|/)(\.(env\.[^/]+|envrc|netrc|pgpass|my\.cnf|npmrc|pypirc|htpasswd|git-credentials)|_netrc"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|kubeconfig)$",
    re.IGNORECASE,
)
_SETTINGS_SUFFIX = re.compile(
    r"|\.(json|ya?ml|toml|ini|cfg|conf|cnf|properties|tfvars|env|txt)", re.IGNORECASE
)
_EXAMPLE = re.compile(
    r"(^|/)(tests?|__tests__|testdata|fixtures?|examples?|docs?|\.github)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$"
    r"|\.(example|sample|template)(\.\w+)?$",
    re.IGNORECASE,
)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = _words(name)
    found = _ALWAYS_SECRET.search(words) or _OFTEN_SECRET.search(words) or _ACCESS_TOKEN.search(name)
    return bool(found) and not _NOT_SECRET.search(words)


def looks_secret(name: str, public: Collection[str] = ()) -> bool:
    """Whether a variable, flag or key is named like a secret. `public` lists names that only look so."""
    return name.lstrip("$") not in public and _is_secret_name(name)


def has_other_meanings(name: str) -> bool:
    """Whether a secret's name, such as `token`, is also an everyday word in programs and their messages."""
    return not _ALWAYS_SECRET.search(_words(name))


def is_password(name: str) -> bool:
    """Whether a name is a password's, whose value may be as short as its owner likes."""
    return _words(name).endswith(("password", "passwd", "passphrase", "_pwd"))


def is_settings_file(path: str) -> bool:
    """Whether a file's suffix says that it holds data or settings, and not code."""
    return bool(_SETTINGS_SUFFIX.fullmatch(posixpath.splitext(path)[1]))


def is_credential_file(path: str, public: Collection[str] = ()) -> bool:
    """Whether a file is named like one that holds credentials. `path` has forward slashes."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    is_data = is_settings_file(path) or suffix.lower() in (".csv", ".xml")
    suspect = _CREDENTIAL_FILE.search(path) or (is_data and looks_secret(stem, public))
    return bool(suspect) and path not in public and path != "/etc/passwd"


def is_example(path: str) -> bool:
    """Whether a file is a test, an example, a manual or a CI workflow, where credentials are made up."""
    return bool(_EXAMPLE.search(path))
