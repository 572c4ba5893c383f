"""Identify benchmarks: tell one file's rows apart, and find them again in another file."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from benchseal.readers.protocol import Key
from benchseal.text import plain, scalar

Settings = Mapping[str, object]


def key_of(name: str, settings: Settings) -> Key:
    """Return a benchmark's key, (group, name). The group is `setting=value` words, quoted as in a shell."""
    words = (f"{_word(key).replace('=', '_')}={_word(value)}" for key, value in _written(settings).items())
    return " ".join(words), plain(name)


def _word(text: str) -> str:
    return shlex.quote(plain(text))


def _written(settings: Settings) -> dict[str, str]:
    return {key: _spelled(settings[key]) for key in sorted(settings) if settings[key] is not None}


def _spelled(value: object) -> str:
    return scalar(int(value) if isinstance(value, float) and value.is_integer() else value)


def tell_apart(rows: Sequence[tuple[str, Settings]]) -> list[str]:
    """Name (name, settings) rows, adding only the settings that differ among rows of one name."""
    differing = _differing(rows)
    return [_with_settings(name, settings, differing[name]) for name, settings in rows]


def _differing(rows: Iterable[tuple[str, Settings]]) -> dict[str, set[str]]:
    first: dict[str, dict[str, str]] = {}
    differing: dict[str, set[str]] = defaultdict(set)
    for name, settings in rows:
        this = _written(settings)
        differing[name].update(key for key, _ in this.items() ^ first.setdefault(name, this).items())
    return differing


def _with_settings(name: str, settings: Settings, keys: set[str]) -> str:
    return " ".join([name, *(f"{key}={scalar(settings.get(key))}" for key in sorted(keys))]).strip()


def pair(outputs: Iterable[Mapping[Key, str]]) -> dict[Key, str]:
    """Give one name to the keys that are one benchmark. Each output maps its samples' keys to their names.

    Keys pair by bare name. A setting counts too only if some one output holds that bare name under two
    values of it, so a sweep over threads still pairs across two builds, and an added row unpairs nothing.
    """
    parsed: dict[str, dict[str, str]] = {}
    counting: dict[str, set[str]] = defaultdict(set)
    shown: set[tuple[Key, str]] = set()
    for output in {tuple(output.items()) for output in outputs}:
        for group in {group for (group, _), _ in output} - parsed.keys():
            parsed[group] = _settings(group)
        for bare, keys in _differing((bare, parsed[group]) for (group, bare), _ in output).items():
            counting[bare] |= keys
        shown.update(output)
    identity = {key: _with_settings(key[1], parsed[key[0]], counting[key[1]]) for key, _ in shown}
    # The fullest name that a file gave it, unless that would also name another benchmark.
    fullest = {
        identity[key]: name or identity[key]
        for key, name in sorted(shown, key=lambda row: (len(row[1]), row))
    }
    uses = Counter(name for spelled, given in fullest.items() for name in {spelled, given})
    return {
        key: fullest[spelled] if uses[fullest[spelled]] == 1 else spelled for key, spelled in identity.items()
    }


def _settings(group: str) -> dict[str, str]:
    try:
        words = shlex.split(group)
    except ValueError:
        words = [group]
    return {key: value for key, _, value in (word.partition("=") for word in words)}
