"""What float32 does to a file's weights."""

from typing import Any

import numpy as np

from gtnpy.core.constants import FLOAT32, Array

_FLOAT32_DIGITS = 9
_EXACT_TENS = np.array([float(10**power) for power in range(23)])


def rounded(weights: Array, dtype: np.dtype[Any]) -> Array:
    """In `dtype`, where a weight that is too large becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):  # A file may hold a signalling NaN.
        return weights.astype(dtype, copy=False)


def overflowing(weights: Array, dtype: np.dtype[Any]) -> Array:
    """The finite weights that `dtype` would make infinite."""
    if dtype.itemsize >= weights.itemsize:
        return weights[:0]
    return weights[np.isfinite(weights) & np.isinf(rounded(weights, dtype))]


def _prints_as(single: np.float32, decimal: float) -> bool:
    digits = len(np.format_float_scientific(abs(decimal)).partition("e")[0]) - 1
    return decimal in (float(f"{float(single):.{digits}g}"), float(str(single)))


def _surely_print_as(singles: Array, decimals: Array) -> Array:
    """`_prints_as` for many at once. It may miss the very large, small or long."""
    magnitudes = np.floor(np.log10(np.abs(decimals))).astype(np.int64)
    found = np.zeros(len(decimals), bool)
    for digits in range(1, _FLOAT32_DIGITS + 1):
        scales = _EXACT_TENS.take(digits - 1 - magnitudes, mode="clip")
        found |= np.rint(singles * scales) / scales == decimals
    return found


def lost_in_float32(weights: Array, *, decimal: bool) -> float | None:
    """A weight that float32 would give back differently, if there is one.

    A weight read from `decimal` text comes back if its float32, printed with as many digits, is
    the same number. That holds for 0.1, and for the 0.100000001 that `fstprint` writes.
    """
    singles = rounded(weights, FLOAT32)
    changed = (singles != weights) & ~np.isnan(weights)
    singles = singles[changed]
    weights = weights[changed]
    if not decimal:
        return float(weights[0]) if len(weights) else None
    doubtful = ~_surely_print_as(singles, weights)
    for single, weight in zip(singles[doubtful], weights[doubtful], strict=True):
        if not _prints_as(single, float(weight)):
            return float(weight)
    return None
