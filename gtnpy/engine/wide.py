"""Wide floats: a probability as mantissa * 2**exponent, the exponent a float that holds an integer.

They have the range of logarithms, yet add and multiply with no exp or log. Zero has exponent -inf.
"""

import math

from gtnpy.jit.decorators import inline
from gtnpy.jit.lanes import Lanes, as_double, as_lanes, if_greater, is_single, rounded, two_to_the

LOG2 = math.log(2)
# log(2) in two parts. The first has 21 bits, so its product with an exponent is exact.
_LOG2_HIGH = 0.693147182464599609375
_LOG2_LOW = -1.904654299957768e-09


@inline
def maximum(candidate: Lanes, best: Lanes) -> Lanes:
    """The larger in each lane. A NaN candidate is passed over."""
    return if_greater(candidate, best, candidate, best)


@inline
def wide_exp(scores: Lanes, like: Lanes) -> tuple[Lanes, Lanes]:
    """exp(scores), as a mantissa near 1 in the precision of `like`, and a float64 exponent."""
    exact = as_double(scores)
    exponent = rounded(exact * (1 / LOG2))
    rest = as_lanes(exact - exponent * _LOG2_HIGH - exponent * _LOG2_LOW, like)
    if is_single(like):
        # Stop short of overflow, so that an exponent of -inf always means a true zero.
        exponent = if_greater(
            exponent, -math.inf, if_greater(exponent, -1e34, exponent, -1e34), exponent
        )
    return small_exp(rest), exponent


@inline
def small_exp(rest: Lanes) -> Lanes:
    """exp(rest) for |rest| <= log(2) / 2, by its Taylor series."""
    # An infinite score, or one too large to have a fraction, leaves no meaningful rest.
    x = if_greater(0.25, rest * rest, rest, 0)
    square = x * x
    tail = 1 / 720 + x * (1 / 5040)
    if not is_single(x):
        far = 1 / 3628800 + x * (1 / 39916800) + square * (1 / 479001600 + x * (1 / 6227020800))
        tail = tail + square * (1 / 40320 + x * (1 / 362880) + square * far)
    return 1 + (
        x + square * (0.5 + x * (1 / 6) + square * (1 / 24 + x * (1 / 120) + square * tail))
    )


@inline
def negligible_exponent(like: Lanes) -> int:
    """Shares below 2**this count as zero, so that no product of two is subnormal, which is slow."""
    return -56 if is_single(like) else -500


@inline
def scaled(mantissa: Lanes, exponent: Lanes) -> Lanes:
    """A wide float as a plain one, for an exponent that is at most 0. NaN, from two zeros, is 0."""
    cutoff = negligible_exponent(exponent)
    return mantissa * if_greater(exponent, cutoff, two_to_the(exponent), 0)


@inline
def exp_below_one(x: Lanes) -> Lanes:
    """exp(x) for x <= 0. Two parts of log(2) keep the rest exact over the range that counts."""
    exponent = rounded(x * (1 / LOG2))
    rest = x - exponent * 0.693359375 + exponent * 2.1219444005469057e-4
    return scaled(small_exp(rest), exponent)
