"""Kernels that find the fields in UTF-8 text and parse the decimal numbers among them."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.fields import NEWLINE, is_separator
from gtnpy.jit.decorators import i64, inline, kernel

# The kinds of field.
INTEGER = 0  # Digits, perhaps after a sign, of a number that float64 holds exactly.
EXACT = 1  # Another number, parsed to the nearest float64. This includes inf and nan.
ROUGH = 2  # A number whose last few bits may be off, which is still far finer than float32.
WORD = 3  # Anything else.

PLUS, MINUS, POINT, ZERO, LETTER_E = b"+-.0e"
INFINITY_LETTERS = np.array(list(b"infinity"), np.uint8)
NAN_LETTERS = np.array(list(b"nan"), np.uint8)

_HIGHEST_POWER = 308
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(_HIGHEST_POWER + 1)])
# float64 holds the integers and the powers of ten up to these exactly. One product or quotient of
# two such numbers is correctly rounded (Clinger's fast path).
EXACT_INTEGERS = 2**53
EXACT_POWERS = 22

_LOWER_CASE = 32  # The bit that makes an ASCII letter lower case.
_FULL_MANTISSA = 10**17  # From here on, another digit might overflow an int64.
_HUGE_EXPONENT = 10**12  # Any higher one gives the same result.


@inline
def times_ten_to(value: float, power: int) -> float:
    if power >= 0:
        return value * POWERS_OF_TEN[min(power, _HIGHEST_POWER)]
    if power < -_HIGHEST_POWER:  # The divisor would overflow, so divide twice.
        value /= POWERS_OF_TEN[_HIGHEST_POWER]
        power = max(power + _HIGHEST_POWER, -_HIGHEST_POWER)
    return value / POWERS_OF_TEN[-power]


@inline
def _spells(text: Array, begin: int, end: int, letters: Array, length: int) -> bool:
    """Whether text[begin:end] is letters[:length], in either case."""
    if end - begin != length:
        return False
    for i in range(length):  # noqa: SIM110 (Numba has no generators)
        if text[begin + i] | _LOWER_CASE != letters[i]:
            return False
    return True


@inline
def _parse_without_digits(text: Array, begin: int, end: int, sign: float) -> tuple[float, int]:
    """The value and kind of a field that is no number unless it is inf, infinity or nan."""
    is_short = _spells(text, begin, end, INFINITY_LETTERS, 3)
    if is_short or _spells(text, begin, end, INFINITY_LETTERS, 8):
        return sign * np.inf, EXACT
    if _spells(text, begin, end, NAN_LETTERS, 3):
        return np.nan, EXACT
    return np.nan, WORD


@inline
def _parse_exponent(text: Array, begin: int, end: int) -> tuple[bool, int]:
    """Whether text[begin:end] is an exponent, such as "e-5", and its value."""
    if text[begin] | _LOWER_CASE != LETTER_E:
        return False, 0
    first_digit = begin + 1
    negative = False
    if first_digit < end and (text[first_digit] == MINUS or text[first_digit] == PLUS):
        negative = text[first_digit] == MINUS
        first_digit += 1
    exponent = 0
    for i in range(first_digit, end):
        digit = i64(text[i]) - ZERO
        if not 0 <= digit <= 9:
            return False, 0
        exponent = min(10 * exponent + digit, _HUGE_EXPONENT)
    if negative:
        exponent = -exponent
    return first_digit < end, exponent


@inline
def _parse_mantissa(text: Array, at: int, end: int) -> tuple[int, int, int, bool]:
    """Reads digits with at most one point among them, as mantissa * 10**power.

    Returns where they end, the mantissa, the power, and whether there was a point. Digits after
    the first 18 that count are dropped.
    """
    mantissa = 0
    power = 0
    has_point = False
    while at < end:
        digit = i64(text[np.uint64(at)]) - ZERO
        if 0 <= digit <= 9:
            if mantissa < _FULL_MANTISSA:
                mantissa = 10 * mantissa + digit
                if has_point:
                    power -= 1
            elif not has_point:
                power += 1
        elif digit == POINT - ZERO and not has_point:
            has_point = True
        else:
            break
        at += 1
    return at, mantissa, power, has_point


@inline
def parse_number(text: Array, begin: int, end: int) -> tuple[float, int]:
    """The value of the field text[begin:end], and its kind. A word's value is NaN."""
    sign = -1.0 if text[begin] == MINUS else 1.0
    if text[begin] == MINUS or text[begin] == PLUS:
        begin += 1
    at, mantissa, power, has_point = _parse_mantissa(text, begin, end)
    if at == begin or (has_point and at == begin + 1):
        return _parse_without_digits(text, begin, end, sign)
    if at < end:
        is_exponent, exponent = _parse_exponent(text, at, end)
        if not is_exponent:
            return np.nan, WORD
        power += exponent
    elif not has_point and mantissa < EXACT_INTEGERS:
        return sign * mantissa, INTEGER
    value = sign * times_ten_to(float(mantissa), power)
    if mantissa < EXACT_INTEGERS and abs(power) <= EXACT_POWERS:
        return value, EXACT
    return value, ROUGH


@kernel
def count_fields(text: Array) -> tuple[int, int]:
    """How many fields and lines there are in text that ends with a newline."""
    # Sums of booleans, in separate loops, so that both are vectorised.
    num_fields = 0
    for i in range(1, text.size):
        num_fields += is_separator(text[i]) & ~is_separator(text[i - 1])
    num_lines = 0
    for i in range(text.size):
        num_lines += text[i] == NEWLINE
    return num_fields, num_lines


@kernel
def read_fields(
    text: Array, values: Array, kinds: Array, first_fields: Array, first_bytes: Array
) -> None:
    """Fills in each field's value and kind, and each line's first field and first byte."""
    first_fields[0] = 0
    first_bytes[0] = 0
    field = 0
    line = 0
    at = 0
    while at < text.size:
        if not is_separator(text[np.uint64(at)]):
            begin = at
            while not is_separator(text[np.uint64(at)]):
                at += 1
            values[field], kinds[field] = parse_number(text, begin, at)
            field += 1
        if text[np.uint64(at)] == NEWLINE:
            line += 1
            first_fields[line] = field
            first_bytes[line] = at + 1
        at += 1
