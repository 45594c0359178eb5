"""Reading and writing tables of numbers as bytes."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.formats.fields import NEWLINE, SPACE, is_separator
from gtnpy.jit.decorators import i64, inline, kernel

# What a field holds. The value of a ROUGH number is right to a float32's precision, and more.
INTEGER, EXACT, ROUGH, WORD = range(4)
PLUS, MINUS, POINT, ZERO, LETTER_E = b"+-.0e"
WIDEST_INTEGER, WIDEST_FLOAT = 12, 17  # With the separator after them.

_TENS = np.array([float(f"1e{power}") for power in range(309)])
_INFINITY, _NAN = (np.array(list(word), np.uint8) for word in (b"infinity", b"nan"))


@inline
def _times_ten_to(value: float, power: int) -> float:
    if power < -308:
        value, power = value / 1e308, max(power + 308, -308)
    return value * _TENS[min(power, 308)] if power >= 0 else value / _TENS[-power]


@inline
def _spells(text: Array, begin: int, end: int, word: Array, length: int) -> bool:
    if end - begin != length:
        return False
    for i in range(length):  # noqa: SIM110 (Numba has no generators)
        if text[begin + i] | 32 != word[i]:
            return False
    return True


@inline
def parse_number(text: Array, begin: int, end: int) -> tuple[float, int]:
    """The value of text[begin:end], and its kind."""
    sign = -1.0 if text[begin] == MINUS else 1.0
    first = i = begin + (text[begin] == MINUS or text[begin] == PLUS)
    digits = power = seen = 0
    point = dropped = False
    while i < end:
        digit = i64(text[np.uint64(i)]) - ZERO
        if 0 <= digit <= 9:
            if digits < 10**17:
                digits, power = 10 * digits + digit, power - point
            else:
                power, dropped = power + (not point), True
            seen += 1
        elif digit == POINT - ZERO and not point:
            point = True
        else:
            break
        i += 1
    if not seen:
        if _spells(text, first, end, _INFINITY, 3) or _spells(text, first, end, _INFINITY, 8):
            return sign * np.inf, EXACT
        return np.nan, EXACT if _spells(text, first, end, _NAN, 3) else WORD
    if i == end and not point and not dropped:
        return sign * digits, INTEGER if digits < 2**53 else ROUGH
    if i < end:
        mark = i + 1 + (i + 1 < end and (text[i + 1] == MINUS or text[i + 1] == PLUS))
        if text[i] | 32 != LETTER_E or mark == end:
            return np.nan, WORD
        exponent = 0
        for k in range(mark, end):
            if not ZERO <= text[k] <= ZERO + 9:
                return np.nan, WORD
            exponent = min(10 * exponent + i64(text[k]) - ZERO, 10**12)
        power += -exponent if text[i + 1] == MINUS else exponent
    exact = digits < 2**53 and abs(power) <= 22 and not dropped
    return sign * _times_ten_to(float(digits), power), EXACT if exact else ROUGH


@kernel
def count_fields(text: Array) -> tuple[int, int]:
    """How many fields and lines there are in text that ends with a newline."""
    fields = lines = 0
    for i in range(1, text.size):
        fields += is_separator(text[i]) & ~is_separator(text[i - 1])
    for i in range(text.size):
        lines += text[i] == NEWLINE
    return fields, lines


@kernel
def read_fields(text: Array, values: Array, kinds: Array, firsts: Array, offsets: Array) -> None:
    """Fills in each field's value and kind, and each line's first field and first byte."""
    field = line = i = firsts[0] = offsets[0] = 0
    while i < text.size:
        if not is_separator(text[np.uint64(i)]):
            begin = i
            while not is_separator(text[np.uint64(i)]):
                i += 1
            values[field], kinds[field] = parse_number(text, begin, i)
            field += 1
        if text[np.uint64(i)] == NEWLINE:
            line += 1
            firsts[line], offsets[line] = field, i + 1
        i += 1


@inline
def _put_digits(out: Array, at: int, number: int, width: int) -> int:
    """Writes a number that is not negative, with zeros in front to fill `width`."""
    length, limit = 1, 10
    while number >= limit or length < width:
        length, limit = length + 1, limit * 10
    rest = np.uint64(number)
    for i in range(at + length - 1, at - 1, -1):
        out[np.uint64(i)] = np.uint64(ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + length


@inline
def _shortest(value: float) -> tuple[int, int, int]:
    """The fewest digits that read back as this positive float32, their count, and its magnitude."""
    magnitude = int(np.floor(np.log10(value)))
    best, count = int(np.rint(_times_ten_to(value, 8 - magnitude))), 9
    while count > 1:
        power = count - 2 - magnitude
        digits = np.rint(_times_ten_to(value, power))
        back = _times_ten_to(digits, -power)
        # Unless it is a whole number, `back` is rounded, so leave a margin for more exact readers.
        margin = 0.0 if power <= 0 and back < 2.0**53 else 4e-16 * back
        if not np.float32(back - margin) == value == np.float32(back + margin):
            break
        best, count = int(digits), count - 1
    if best == _TENS[count]:
        return 1, 1, magnitude + 1
    return best, count, magnitude


@inline
def _put_float(out: Array, at: int, value: float) -> int:
    """Writes a float32 as C's %g would, but with as many digits as it takes to read it back."""
    out[at] = MINUS
    at += np.signbit(value) and value == value
    value = abs(value)
    if not value < np.inf:
        for i in range(3):
            out[at + i] = _INFINITY[i] if value == value else _NAN[i]
        return at + 3
    if value < 1e6 and value == np.floor(value):
        return _put_digits(out, at, int(value), 1)
    digits, count, magnitude = _shortest(value)
    scientific = not -4 <= magnitude < max(count, 6)
    decimals = count - 1 - (0 if scientific else magnitude)
    unit = int(_TENS[decimals])
    at = _put_digits(out, at, digits // unit, 1)
    if decimals:
        out[at] = POINT
        at = _put_digits(out, at + 1, digits % unit, decimals)
    if scientific:
        out[at], out[at + 1] = LETTER_E, MINUS if magnitude < 0 else PLUS
        at = _put_digits(out, at + 2, abs(magnitude), 2)
    return at


@kernel
def write_rows(columns: Array, weights: Array, first: int, last: int, out: Array) -> int:
    """Writes lines [first, last): an entry of each row of `columns`, then a float32 weight."""
    at = 0
    for line in range(first, last):
        for column in range(len(columns)):
            out[at] = MINUS
            number = i64(columns[column, line])
            at = _put_digits(out, at + (number < 0), abs(number), 1)
            out[at] = SPACE
            at += 1
        at = _put_float(out, at, np.float64(weights[line]))
        out[at] = NEWLINE
        at += 1
    return at
