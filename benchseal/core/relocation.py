"""Moving a stored campaign's paths, for another folder on another machine.

`verify` does this again to a reproduction's original, so what it makes of a campaign must not change.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from benchseal.core.placeholders import escape

MASK = "***"  # stands for a secret in a stored run

# A path may follow a flag, as in -I/usr/include, or a URL's scheme.
_BEFORE = r"(?:(?<![\w./~}-])|(?<=\s-[A-Za-z])|(?<=^-[A-Za-z])|(?<=file://))"
_AFTER = r"(?![\w.+@%{*?\[-])"
_NAMES_A_VARIANT = ("variant", "baseline")


def spells(text: str, path: str) -> bool:
    """Whether `text` names this very file or folder, or files of the folder by a placeholder or a glob."""
    return path in text and bool(
        re.search(rf"{_BEFORE}{re.escape(path)}{_AFTER}(?!/[^/\s{{*?]*/)(?!/[\w.-]+{_AFTER})", text)
    )


def spellings(place: str, home: str) -> list[str]:
    """Return the ways to write a place that starts with / or ~. `home` is empty if it is not known."""
    if not (place == "~" or place.startswith("~/")):
        return [place]
    return [start + place[1:] for start in (home, "~", "$HOME", "${HOME}") if start]


class Moves:
    """Paths that become other paths, with all that lies under them. The longest that fits is taken."""

    def __init__(self, moves: Mapping[str, str], names: Collection[str] = ()) -> None:
        """Prepare to replace each old path in `moves` with its new one.

        The variants' `names` are left as they are, although `compare` names a variant by its command.
        """
        self._moves, self._names = {new: new for new in moves.values()} | dict(moves), names
        olds = "|".join(map(re.escape, sorted(filter(None, self._moves), key=len, reverse=True)))
        self._pattern = re.compile(f"{_BEFORE}(?:{olds}){_AFTER}") if olds else None

    def text(self, text: str) -> str:
        """Move the paths in a text."""
        return self._pattern.sub(lambda found: self._moves[found[0]], text) if self._pattern else text

    def document(self, node: Any) -> Any:
        """Move the paths in JSON data."""
        if isinstance(node, list):
            return [self.document(each) for each in node]
        if not isinstance(node, dict):
            return self.text(node) if isinstance(node, str) else node
        return {
            key if key in self._names else self.text(key): value
            if key in _NAMES_A_VARIANT and isinstance(value, str)
            else self.document(value)
            for key, value in node.items()
        }


def relocated(
    campaign: Mapping[str, Any], moves: Mapping[str, str], variables: Mapping[str, str]
) -> dict[str, Any]:
    """Return a campaign with its paths moved. `variables` of the original's environment become its own."""
    moved: dict[str, Any] = Moves(moves, campaign["variants"]).document(dict(campaign))
    given = {name: escape(value) for name, value in variables.items()}
    own = {
        name: value.replace(f"${{{name}}}", given[name])
        if name in given and isinstance(value, str)
        else value
        for name, value in moved["env"].items()
    }
    moved["env"] = {name: value for name, value in given.items() if name not in own} | own
    for table in (moved, *moved["variants"].values(), *moved["evidence"]):
        # A secret was not stored, so it comes from whoever runs this.
        table["env"] = {
            name: f"${{{name}}}" if isinstance(value, str) and MASK in value else value
            for name, value in table["env"].items()
        }
    return moved | {key: campaign[key] for key in ("name", "description")}
