"""Runs of schemas 1 and 2, whose masking knew fewer secrets than today's does."""

import re

from benchseal.masking.patterns import MASK

FIRST_FULLY_MASKED_SCHEMA = 3


def alike_but_for_masks(one: object, other: object) -> bool:
    """Whether two JSON values are equal, if a mask in either may stand for a word of the other."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(alike_but_for_masks(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike_but_for_masks, one, other))
    if isinstance(one, str) and isinstance(other, str):
        return _fits(one, other) or _fits(other, one)
    return one == other


def _fits(masked: str, text: str) -> bool:
    return bool(re.fullmatch(r"\S+".join(map(re.escape, masked.split(MASK))), text))
