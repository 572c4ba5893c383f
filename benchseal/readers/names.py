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
    distinct = {tuple(output.items()) for output in outputs}
    shown = {row for output in distinct for row in output}
    settings = {group: _settings(group) for group in {group for (group, _), _ in shown}}
    parsed = _restore_go_names(
        {key: (key[1], settings[key[0]]) for key, _ in shown}, [dict(output) for output in distinct]
    )
    counting: dict[str, set[str]] = defaultdict(set)
    for output in distinct:
        for bare, keys in _differing(parsed[key] for key, _ in output).items():
            counting[bare] |= keys
    identity = {key: _with_settings(bare, own, counting[bare]) for key, (bare, own) in parsed.items()}
    # The fullest name that a file gave it, unless that would also name another benchmark.
    fullest = {
        identity[key]: name or identity[key]
        for key, name in sorted(shown, key=lambda row: (len(row[1]), row))
    }
    uses = Counter(name for spelled, given in fullest.items() for name in {spelled, given})
    return {
        key: fullest[spelled] if uses[fullest[spelled]] == 1 else spelled for key, spelled in identity.items()
    }


def _restore_go_names(
    parsed: Mapping[Key, tuple[str, Settings]], outputs: Iterable[Iterable[Key]]
) -> dict[Key, tuple[str, Settings]]:
    """Put back a number that was taken for Go's count of CPUs, if another key has it as part of its name.

    Go appends `-4` at four CPUs and nothing at one, so only `size-1024-4` shows what `size-1024` means.
    An output with both `a-4` and `a-4-4` did run at four.
    """
    printed = {key: f"{bare}-{settings.get('procs')}" for key, (bare, settings) in parsed.items()}
    names = {bare for bare, _ in parsed.values()}
    restored = {key for key in parsed if parsed[key][1].get("procs", "1") != "1" and printed[key] in names}
    for keys in map(set, outputs):
        own = {printed[key] for key in keys}
        restored -= {key for key in keys & restored if f"{printed[key]}-{parsed[key][1]['procs']}" in own}
    return {**parsed, **{key: (printed[key], {**parsed[key][1], "procs": "1"}) for key in restored}}


def _settings(group: str) -> dict[str, str]:
    try:
        words = shlex.split(group)
    except ValueError:
        words = [group]
    return {key: value for key, _, value in (word.partition("=") for word in words)}
