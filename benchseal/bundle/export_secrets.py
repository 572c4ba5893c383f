"""Checking a run for secrets before export. Sealed bytes cannot be masked, so a secret stops the export."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from benchseal.config.project import Project
from benchseal.core.json_values import strings
from benchseal.errors import OperationError
from benchseal.files import is_regular_file
from benchseal.masking import Masker, scan, secrets_in
from benchseal.masking.values import secrets_of_environment
from benchseal.messages import Message
from benchseal.records import DamagedError, read_document
from benchseal.schemas import documents
from benchseal.store.reader import RunReader
from benchseal.text import abridged

_FIRST_FULLY_MASKED_SCHEMA = 3  # the masking of earlier schemas knew fewer secrets
_WRITTEN_BY_A_COMMAND = re.compile(r"/(out|kept|[^/]+\.out)/|\.std(out|err)$")
_MAX_LISTED = 10


def masker_for(reader: RunReader, not_secret: Collection[str] = ()) -> Masker:
    """Make a masker that knows this environment's secrets, and any that an earlier release stored."""
    public = {*reader.campaign.not_secret, *not_secret}
    return Masker({*secrets_of_environment(public), *_stored_secrets(reader, public)}, public)


def masker_for_all(
    readers: Iterable[RunReader], not_secret: Collection[str], settings: Iterable[Mapping[str, str]] = ()
) -> Masker:
    """Make a masker for a page about many runs. `settings` are `--set` values, which outlast a pruned run."""
    public, secrets = set(not_secret), set[str]()
    for reader in readers:
        with contextlib.suppress(DamagedError):  # such a run's own files are not exported
            secrets.update(_stored_secrets(reader, {*reader.campaign.not_secret, *not_secret}))
            public.update(reader.campaign.not_secret)
    for each in settings:
        secrets |= secrets_in(each, (), public)
    return Masker(secrets | secrets_of_environment(public), public)


def _stored_secrets(reader: RunReader, public: Collection[str]) -> Iterator[str]:
    """Collect the secrets in a run's commands, variables and quoted output. Only early schemas stored any."""
    if reader.info.schema_version >= _FIRST_FULLY_MASKED_SCHEMA:
        return
    campaign = reader.campaign.model_copy(update={"not_secret": list(public)})
    yield from Project(campaign, reader.data, None, {}).written_secrets()
    path = reader.data / documents.VARIABLES
    if path.is_file() and isinstance(variables := read_document(path), dict):
        yield from secrets_in({name: value for name, value in variables.items() if value}, (), public)
    quoted = [
        [each.entry.error, *(text for one in each.trials for text in (one.error, one.stderr))]
        for each in reader.attempts
    ]
    yield from secrets_in({}, set(strings(quoted)), public)


def refuse_secrets(reader: RunReader, files: Mapping[str, Path], not_secret: Collection[str] = ()) -> None:
    """Raise OperationError if any of the files that an archive would take holds a secret."""
    masker, public = masker_for(reader, not_secret), {*reader.campaign.not_secret, *not_secret}
    findings = [
        f"{name}: {why}"
        for name, path in files.items()
        if name not in public and is_regular_file(path)
        if (
            why := scan.in_sealed_file(path, masker, public, is_record=not _WRITTEN_BY_A_COMMAND.search(name))
        )
    ]
    if findings:
        listing = "".join(f"\n  - {each}" for each in abridged(findings, _MAX_LISTED))
        raise OperationError(Message("secret-in-sealed-files", run_id=reader.info.run_id, listing=listing))
