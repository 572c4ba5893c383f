"""What each variant ran, and with what: commands, services and settings, with their differences marked."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from benchseal.config import shell
from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope
from benchseal.output.report.markup import facts, fill, fold, join, more, note, short
from benchseal.schemas import documents
from benchseal.store.reader import RunReader
from benchseal.text import label, scalar

_MOST_VARIANTS = 40
_MOST_SETTINGS = 60
_MOST_WORDS = 400  # of one setting
_LONGEST_PIECE = 300
_COMMANDS = ("build", "setup", "prepare", "check", "cleanup", "teardown")
Pieces = list[tuple[str, bool]]  # stretches of words, and whether each differs. Empty when it is not set


class Settings(NamedTuple):
    """The variants' settings, split into those that differ and those that they share."""

    differing: dict[str, dict[str, Pieces]]  # by setting and variant
    shared: dict[str, str]
    omitted: int  # variants and settings


def _command(template: object) -> str:
    """Write a command as one line."""
    return shell.display([*map(scalar, template)]) if isinstance(template, list) else scalar(template)


def _settings_of(campaign: Campaign, name: str | None) -> Iterator[tuple[str, object]]:
    """Yield a variant's settings under the campaign file's own keys.

    `name` is None if there are no variants.
    """
    variant = campaign.variants[name] if name else None
    if variant and variant.service:
        yield from (
            ("service.command", _command(variant.service.command)),
            ("service.ready", variant.service.ready),
        )
    for key, value in campaign.kind.report_settings(campaign, name):
        yield key, _command(value) if isinstance(value, list) else value
    if variant and variant.service and campaign.measure.blocks_per_start > 1:
        yield "measure.blocks_per_start", campaign.measure.blocks_per_start
    if variant:
        yield "command", variant.command and _command(variant.command)
        yield from ((f"tune.{key}", ", ".join(map(scalar, each))) for key, each in variant.tune.items())
        yield "cache", variant.cache and label(variant.cache.model_dump())
    env = campaign.env | (variant.env if variant else {})
    yield from ((f"env.{key}", scalar(value) or '""') for key, value in env.items())
    for key in ("cwd", "cpus", "stdin", "output", "library_paths", *_COMMANDS):
        value = campaign.setting(name, key)
        listed = isinstance(value, list) and key not in _COMMANDS
        yield key, value and (", ".join(map(scalar, value)) if listed else _command(value))


def settings(contents: RunReader) -> Settings:
    """Compare the variants' settings.

    Variables are filled in, so that a model or a thread count shows where it is used.
    """
    campaign = contents.campaign
    scope = Scope({**campaign.vars, **contents.info.overrides})
    names: list[str | None] = [*sorted(campaign.variants, key=lambda name: name != campaign.baseline_name)]
    everything = {
        name or "": {key: scope.expand(value) for key, value in _settings_of(campaign, name) if value}
        for name in names or [None]
    }
    for name, revision in contents.info.revisions.items():
        if name in everything:
            everything[name] = {"rev": f"{revision.rev}: {revision.describe()}", **everything[name]}
    shown = list(everything)[:_MOST_VARIANTS]
    keys = list(dict.fromkeys(key for own in everything.values() for key in own))
    keys.sort(key=lambda key: not key.startswith(("service.", "url")))
    differing, shared = {}, {}
    for key in keys[:_MOST_SETTINGS]:
        values = {name: own.get(key, "") for name, own in everything.items()}
        if all(name == value for name, value in values.items()):  # as `compare` names its variants
            continue
        if len(set(values.values())) == 1:
            shared[key] = values[shown[0]]
        else:
            differing[key] = dict(zip(shown, _marked([values[name] for name in shown]), strict=True))
    return Settings(differing, shared, len(everything) - len(shown) + max(0, len(keys) - _MOST_SETTINGS))


def _marked(values: Sequence[str]) -> list[Pieces]:
    """Mark each value's words that differ from the first's, and the first's that differ from any."""
    words = [value.split(maxsplit=_MOST_WORDS) for value in values]
    changed: list[set[int]] = [set() for _ in words]
    for place, own in enumerate(words[1:], 1):
        for tag, *ends in difflib.SequenceMatcher(None, words[0], own, autojunk=False).get_opcodes():
            if tag != "equal":
                changed[0].update(range(*ends[:2]))
                changed[place].update(range(*ends[2:]))
    return [
        [
            (short(" ".join(word for word, _ in stretch), _LONGEST_PIECE), differs)
            for differs, stretch in itertools.groupby(
                ((word, place in marks) for place, word in enumerate(own)), key=lambda pair: pair[1]
            )
        ]
        for own, marks in zip(words, changed, strict=True)
    ]


def _html(pieces: Pieces) -> Markup:
    """Write a setting with its differing words highlighted."""
    words = (fill("<mark>{}</mark>", piece) if differs else piece for piece, differs in pieces)
    return fill("<code>{}</code>", join(words, " ")) if pieces else Markup('<i class="muted">not set</i>')


def settings_html(found: Settings, variants: int) -> Markup:
    """Show the settings that differ, and then those that are shared."""
    parts = [note("Marked words differ between a variant and the baseline." if found.differing else "")]
    for key, values in found.differing.items():
        listed = facts({short(name): _html(pieces) for name, pieces in values.items()})
        parts.append(fold(short(key), listed, shown=len(values) <= 8))
    if found.shared:
        listed = facts(
            {key: fill("<code>{}</code>", short(each, 1000)) for key, each in found.shared.items()}
        )
        parts.append(fold("The same for every variant", listed, shown=True) if variants > 1 else listed)
    return join([*parts, more(found.omitted, "variants and settings", documents.CAMPAIGN)])
