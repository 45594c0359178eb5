"""What float32 does to a file's weights."""

from typing import Any

import numpy as np

from gtnpy.core.constants import FLOAT32, Array
from gtnpy.formats.printing_kernels import FLOAT32_DIGITS
from gtnpy.formats.text_kernels import EXACT_POWERS, POWERS_OF_TEN

_EXACT_TENS = POWERS_OF_TEN[: EXACT_POWERS + 1]


def rounded(weights: Array, dtype: np.dtype[Any]) -> Array:
    """The weights in `dtype`, where a weight that is too large becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):  # A file may hold a signalling NaN.
        return weights.astype(dtype, copy=False)


def overflowing(weights: Array, dtype: np.dtype[Any]) -> Array:
    """The finite weights that `dtype` would make infinite."""
    if dtype.itemsize >= weights.itemsize:
        return weights[:0]
    return weights[np.isfinite(weights) & np.isinf(rounded(weights, dtype))]


def _prints_as(single: np.float32, decimal: float) -> bool:
    """Whether the float32 prints as `decimal`, with as many digits or with its own fewest."""
    mantissa, _, _ = np.format_float_scientific(abs(decimal)).partition("e")
    num_digits = len(mantissa.replace(".", ""))
    with_as_many_digits = float(f"{float(single):.{num_digits}g}")
    with_fewest_digits = float(str(single))
    return decimal in (with_as_many_digits, with_fewest_digits)


def _surely_print_as(singles: Array, decimals: Array) -> Array:
    """`_prints_as` for many at once. It may miss very large, very small or long decimals."""
    exponents = np.floor(np.log10(np.abs(decimals))).astype(np.int64)
    matches = np.zeros(len(decimals), bool)
    for num_digits in range(1, FLOAT32_DIGITS + 1):
        scales = _EXACT_TENS.take(num_digits - 1 - exponents, mode="clip")
        matches |= np.rint(singles * scales) / scales == decimals
    return matches


def lost_in_float32(weights: Array, *, decimal: bool) -> float | None:
    """A weight that float32 would give back differently, if there is one.

    A weight read from `decimal` text comes back if its float32, printed with as many digits, is
    the same number. That holds for 0.1, and for the 0.100000001 that `fstprint` writes.
    """
    singles = rounded(weights, FLOAT32)
    changed = (singles != weights) & ~np.isnan(weights)
    singles = singles[changed]
    weights = weights[changed]
    if not len(weights):
        return None
    if not decimal:
        return float(weights[0])
    doubtful = ~_surely_print_as(singles, weights)
    for single, weight in zip(singles[doubtful], weights[doubtful], strict=True):
        if not _prints_as(single, float(weight)):
            return float(weight)
    return None
