"""Measures of how alike two arrays of floats are, for answers that need not match element by element."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LOG_ODDS = math.log(1e6)  # against `is_surely_below` being true by chance


def cosine(got: NDArray[Any], wanted: NDArray[Any]) -> float:
    """Return the cosine of the angle between two flattened arrays, where the baseline's is finite."""
    finite = np.isfinite(wanted)
    vectors = [each[finite].astype(np.promote_types(each.dtype, float)) for each in (got, wanted)]
    peaks = [np.abs(each).max(initial=0) for each in vectors]
    if not all(peaks):
        return float(not any(peaks))
    a, b = (each / peak for each, peak in zip(vectors, peaks, strict=True))
    return float(np.clip(np.vdot(a, b).real / math.sqrt(np.vdot(a, a).real * np.vdot(b, b).real), -1, 1))


def top_k_shares(got: NDArray[Any], wanted: NDArray[Any], k: int) -> NDArray[Any]:
    """Return, for each row along the last axis, the share of its k highest that are among the baseline's.

    An element that ties with the baseline's k-th counts as among them.
    """
    theirs, ours = (
        np.where(np.isnan(each), -np.inf, each.real).reshape(-1, each.shape[-1]) for each in (got, wanted)
    )
    chosen = np.take_along_axis(ours, np.argpartition(theirs, -k)[:, -k:], axis=1)
    return np.asarray((chosen >= np.partition(ours, -k)[:, -k, None]).mean(axis=1))


def is_surely_below(share: float, rows: int, bar: float) -> bool:
    """Whether a mean share over this many rows is below the bar beyond chance, by Hoeffding's inequality."""
    return share + math.sqrt(_LOG_ODDS / (2 * rows)) < bar
