"""Kernels that print lines of integers and a float32 weight, 35 times as fast as Python does.

Each `put` function writes at out[at] and returns the place after what it wrote.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.fields import NEWLINE, SPACE
from gtnpy.formats.text_kernels import (
    EXACT_INTEGERS,
    INFINITY_LETTERS,
    LETTER_E,
    MINUS,
    NAN_LETTERS,
    PLUS,
    POINT,
    POWERS_OF_TEN,
    ZERO,
    times_ten_to,
)
from gtnpy.jit.decorators import i64, inline, kernel

# The most bytes that an int32 and a float32 take, with the separator after them.
WIDEST_INTEGER = 12
WIDEST_FLOAT = 17
FLOAT32_DIGITS = 9  # This many tell any two float32s apart.

_ROUNDING_MARGIN = 4e-16  # A few units in the last place of a float64.


@inline
def put_digits(out: Array, at: int, number: int, width: int) -> int:
    """Writes a number that is not negative, with zeros in front to fill `width`."""
    length = 1
    limit = 10
    while number >= limit or length < width:
        length += 1
        limit *= 10
    rest = np.uint64(number)
    for i in range(at + length - 1, at - 1, -1):
        out[np.uint64(i)] = np.uint64(ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + length


@inline
def _shortest_decimal(value: float) -> tuple[int, int, int]:
    """The decimal with the fewest digits that reads back as this positive float32.

    Returns its digits as an integer, their count, and the power of ten of the first.
    """
    exponent = int(np.floor(np.log10(value)))
    num_digits = FLOAT32_DIGITS
    digits = int(np.rint(times_ten_to(value, num_digits - 1 - exponent)))
    while num_digits > 1:
        power = num_digits - 2 - exponent
        fewer_digits = np.rint(times_ten_to(value, power))
        read_back = times_ten_to(fewer_digits, -power)
        # Unless `read_back` is exact, a more exact reader must get the same float32 too.
        is_exact = power <= 0 and read_back < EXACT_INTEGERS
        margin = 0.0 if is_exact else _ROUNDING_MARGIN * read_back
        if not np.float32(read_back - margin) == value == np.float32(read_back + margin):
            break
        digits = int(fewer_digits)
        num_digits -= 1
    if digits == POWERS_OF_TEN[num_digits]:  # Rounding carried, as from 9.99 to 10.0.
        return 1, 1, exponent + 1
    return digits, num_digits, exponent


@inline
def put_float(out: Array, at: int, value: float) -> int:
    """Writes a float32 as C's %g would, but with as many digits as it takes to read it back."""
    if np.signbit(value) and not np.isnan(value):
        out[at] = MINUS
        at += 1
    value = abs(value)
    if not value < np.inf:
        for i in range(3):
            out[at + i] = NAN_LETTERS[i] if np.isnan(value) else INFINITY_LETTERS[i]
        return at + 3
    if value < 1e6 and value == np.floor(value):
        return put_digits(out, at, int(value), 1)

    digits, num_digits, exponent = _shortest_decimal(value)
    is_positional = -4 <= exponent < max(num_digits, 6)
    num_decimals = num_digits - 1
    if is_positional:
        num_decimals -= exponent
    unit = int(POWERS_OF_TEN[num_decimals])
    at = put_digits(out, at, digits // unit, 1)
    if num_decimals:
        out[at] = POINT
        at = put_digits(out, at + 1, digits % unit, num_decimals)
    if not is_positional:
        out[at] = LETTER_E
        out[at + 1] = MINUS if exponent < 0 else PLUS
        at = put_digits(out, at + 2, abs(exponent), 2)
    return at


@kernel
def write_rows(columns: Array, weights: Array, first: int, last: int, out: Array) -> int:
    """Writes the lines from `first` up to `last`, and returns the count of bytes.

    Line i holds columns[:, i] and then weights[i].
    """
    at = 0
    for line in range(first, last):
        for column in range(len(columns)):
            number = i64(columns[column, line])
            # Storing the sign either way spares a branch. A digit overwrites an unwanted one.
            out[at] = MINUS
            if number < 0:
                at += 1
            at = put_digits(out, at, abs(number), 1)
            out[at] = SPACE
            at += 1
        at = put_float(out, at, np.float64(weights[line]))
        out[at] = NEWLINE
        at += 1
    return at
