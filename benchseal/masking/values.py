"""Collecting the values to hide: from variables, command lines, the environment and credential files."""

import itertools
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from benchseal.masking import names, patterns

MIN_PRIVATE_LENGTH = 8
_LARGEST_CREDENTIAL_FILE = 64 << 10
# These describe the session, the machine or the CI job. Error messages are hard to read without them.
_DESCRIPTIVE = re.compile(
    r"USER(NAME)?|HOMEPATH|LOGNAME|LANG(UAGE)?|LC_\w+|(COLOR)?TERM|TZ|_|BENCHSEAL_\w+|CONDA_DEFAULT_ENV"
    r"|GITHUB_(JOB|WORKFLOW|REPOSITORY(_OWNER)?|(HEAD_|BASE_)?REF|REF_NAME|SHA|ACTOR|EVENT_NAME)"
)
_KEY_OF_A_LINE = re.compile(r"""\s*(?:export |- )?["']?[\w.-]+["']?\s*(?:=(?!=*$)|:(?!//))""")
_WORD = re.compile(r"""[^\s"',:;{}\[\]]++(?!["']:)""")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_GENERATED = re.compile(r"[\w+=-][\w+/=-]*")


def secrets_in(
    variables: Mapping[str, object], texts: Iterable[str] = (), public: Collection[str] = ()
) -> set[str]:
    """Collect the values under secret names, and the secrets written into other values or into `texts`."""
    given = {name: str(value) for name, value in variables.items() if name not in public}
    return {value for name, value in given.items() if names.looks_secret(name, public)} | {
        text[start:end]
        for text in (*given.values(), *texts)
        for start, end in patterns.in_command_text(text, public)
    }


def secrets_of_environment(public: Collection[str] = ()) -> set[str]:
    """Collect this process's secrets, apart from plain words such as "postgres", which commands may need."""
    return {value for value in secrets_in(os.environ, (), public) if not _PLAIN_WORD.fullmatch(value)}


def looks_generated(value: str) -> bool:
    """Whether a value mixes upper case, lower case and digits as only a random string does."""
    if not _GENERATED.fullmatch(value):
        return False
    longest = max(re.split(r"[\W_]", value), key=len)
    kinds = [(each.isdigit(), each.isupper()) for each in longest]
    changes = sum(one != other for one, other in itertools.pairwise(kinds))
    return len(longest) >= 20 and len(set(kinds)) == 3 and changes >= 0.4 * len(longest)


def private_values(public: Collection[str] = ()) -> set[str]:
    """Collect every value of the environment that could be a secret, whatever its name."""
    found = secrets_in(os.environ, (), public)
    for name, value in os.environ.items():
        if name not in public and not _DESCRIPTIVE.fullmatch(name):
            found.update(filter(_could_be_secret, map(str.strip, (value, *value.splitlines()))))
    return found


def _could_be_secret(value: str) -> bool:
    return len(value) >= MIN_PRIVATE_LENGTH and not all(map(_is_local_path, value.split(os.pathsep)))


def _is_local_path(value: str) -> bool:
    parts = Path(value).parts
    return not value or (os.path.isabs(value) and len(parts) > 1 and os.path.isdir(Path(*parts[:2])))


def values_in_file(path: str, public: Collection[str] = ()) -> set[str]:
    """Collect every value of a credential file, or those under secret names in another settings file."""
    name = Path(path).as_posix()
    holds_credentials = names.is_credential_file(name, public) and not path.endswith((".example", ".sample"))
    if not (holds_credentials or names.is_settings_file(name)):
        return set()
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_CREDENTIAL_FILE:
            return set()
        text = Path(path).read_text("utf-8", "replace")
    except OSError:
        return set()
    if "\0" in text or ("-----BEGIN CERTIFICATE" in text and "PRIVATE KEY" not in text):
        return set()
    found = secrets_in({}, [text], public)
    return (
        found | set(filter(_could_be_secret, _values_of_lines(text, public))) if holds_credentials else found
    )


def _values_of_lines(text: str, public: Collection[str]) -> Iterator[str]:
    """Split `.env`, `.netrc`, `.pgpass`, YAML, JSON or a bare token into whole values and their words."""
    for line in text.splitlines():
        key = _KEY_OF_A_LINE.match(line)
        if line.lstrip().startswith(("#", "-----")) or (
            key and set(_WORD.findall(key[0].rstrip("="))) & set(public)
        ):
            continue
        value = line[key.end() if key else 0 :]
        yield value.strip().rstrip(",").strip("\"'")
        yield from (word for word in _WORD.findall(value) if word not in ("password", "localhost"))
