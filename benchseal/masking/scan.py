"""Looking for secrets in files that are exported as they are, or not at all."""

import io
from collections.abc import Collection
from pathlib import Path

from benchseal.masking import file_chunks, names, patterns
from benchseal.masking.masker import Masker

HOLDS_A_SECRET = "it holds the value of a secret"
NAMED_LIKE_A_CREDENTIAL = "its name is like a credential's"
_LOOKS_SECRET = "it holds what looks like a token, a key or a password"
_LARGEST_SETTINGS = 64 << 10  # a longer text is a benchmark's data, in which any word may turn up
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh")


def in_source(
    name: str, data: bytes, masker: Masker, public: Collection[str], *, committed: bool
) -> str | None:
    """Say why one of the user's files must stay out of an export, or return None.

    A committed test or example is expected to hold made-up credentials, so only a known secret counts there.
    """
    is_harmless = name in public or (committed and names.is_example(name))
    for inner, text in file_chunks.contents(name, io.BytesIO(data)):
        if masker.finds_secret(text):
            return HOLDS_A_SECRET
        if is_harmless:
            continue
        if names.is_credential_file(inner, public):
            return NAMED_LIKE_A_CREDENTIAL
        is_plain = names.is_settings_file(inner) or inner.endswith(_SHELL_SUFFIXES)
        is_data = len(text) > _LARGEST_SETTINGS
        find = (
            patterns.in_command_text
            if is_plain and not is_data and file_chunks.is_text(text)
            else patterns.in_code
        )
        if any(find(text, public)):
            return _LOOKS_SECRET
    return NAMED_LIKE_A_CREDENTIAL if not is_harmless and names.is_credential_file(name, public) else None


def in_sealed_file(path: Path, masker: Masker, public: Collection[str], *, is_record: bool) -> str | None:
    """Say why a sealed file must not be exported, or return None.

    A record of benchseal's own pairs names such as `secrets.py` with hashes, so names prove nothing there.
    """
    with path.open("rb") as stream:
        for _, text in file_chunks.contents(path.name, stream):
            if masker.finds_secret(text):
                return HOLDS_A_SECRET
            if any(patterns.unmistakable(text) if is_record else patterns.in_code(text, public)):
                return _LOOKS_SECRET
    return None
