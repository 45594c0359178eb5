"""Wide floats: a probability as mantissa * 2**exponent, the exponent a float that holds an integer.

They have the range of logarithms, yet add and multiply with no exp or log. Zero has exponent -inf.
"""

import math
from typing import NamedTuple

from gtnpy.jit.decorators import inline
from gtnpy.jit.lanes import (
    Lanes,
    as_double,
    as_lanes,
    if_greater,
    is_single,
    maximum,
    rounded,
    two_to_the,
)

LOG2 = math.log(2)
# log(2) in two parts. The first has few bits, so its product with an exponent is exact.
_LOG2_HIGH = 0.693147182464599609375
_LOG2_LOW = -1.904654299957768e-09
_SHORT_LOG2_HIGH = 0.693359375
_SHORT_LOG2_LOW = -2.1219444005469057e-4

# A share below 2**this counts as zero, so that no product of two is subnormal, which is slow.
NEGLIGIBLE_IN_SINGLE = -56
NEGLIGIBLE_IN_DOUBLE = -500
_LOWEST_IN_SINGLE = (
    -1e34
)  # Short of overflow, so that an exponent of -inf always means a true zero.


class Wide(NamedTuple):
    mantissa: Lanes
    exponent: Lanes


@inline
def wide_exp(scores: Lanes, like: Lanes) -> Wide:
    """exp(scores) in the precision of `like`, with mantissas near 1."""
    exact = as_double(scores)
    exponent = rounded(exact * (1 / LOG2))
    rest = as_lanes(exact - exponent * _LOG2_HIGH - exponent * _LOG2_LOW, like)
    if is_single(like):
        exponent = if_greater(exponent, -math.inf, maximum(exponent, _LOWEST_IN_SINGLE), exponent)
    return Wide(_small_exp(rest), as_lanes(exponent, like))


@inline
def _small_exp(rest: Lanes) -> Lanes:
    """exp(rest) for |rest| <= log(2) / 2, by its Taylor series."""
    # An infinite score, or one too large to have a fraction, leaves no meaningful rest.
    x = if_greater(0.25, rest * rest, rest, 0)
    square = x * x
    from_sixth = 1 / 720 + x * (1 / 5040)
    if not is_single(x):
        from_twelfth = 1 / 479001600 + x * (1 / 6227020800)
        from_tenth = 1 / 3628800 + x * (1 / 39916800) + square * from_twelfth
        from_eighth = 1 / 40320 + x * (1 / 362880) + square * from_tenth
        from_sixth = from_sixth + square * from_eighth
    from_fourth = 1 / 24 + x * (1 / 120) + square * from_sixth
    from_second = 0.5 + x * (1 / 6) + square * from_fourth
    return 1 + (x + square * from_second)


@inline
def as_plain(mantissa: Lanes, exponent: Lanes) -> Lanes:
    """A wide float as a plain one, for an exponent that is at most 0. NaN, from two zeros, is 0."""
    cutoff = NEGLIGIBLE_IN_SINGLE if is_single(exponent) else NEGLIGIBLE_IN_DOUBLE
    return mantissa * if_greater(exponent, cutoff, two_to_the(exponent), 0)


@inline
def exp_down_to(x: Lanes, lowest_exponent: float) -> Lanes:
    """exp(x) for x that is not much above 0. What lies below about 2**lowest_exponent is 0."""
    exponent = rounded(x * (1 / LOG2))
    rest = x - exponent * _SHORT_LOG2_HIGH - exponent * _SHORT_LOG2_LOW
    return _small_exp(rest) * if_greater(exponent, lowest_exponent, two_to_the(exponent), 0)


@inline
def exp_below_one(x: Lanes) -> Lanes:
    """exp(x) for x <= 0, or 0 where that is negligible."""
    return exp_down_to(x, NEGLIGIBLE_IN_SINGLE if is_single(x) else NEGLIGIBLE_IN_DOUBLE)
