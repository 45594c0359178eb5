"""Converters for arrays, which may be given as lists, NumPy arrays or tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gtnpy.core.constants import EPSILON, FAILURE, FLOAT32, FLOAT64, INT32_MAX, Array
from gtnpy.core.converters import refuse_gradient
from gtnpy.core.errors import ArgumentError, RangeError, wrong_type

# Values of a dtype's `kind`.
_INTEGER_KINDS = "iu"
_REAL_KINDS = "biuf"


def as_numbers(value: Any) -> Array:
    """An array of real numbers of any shape, which may share memory with `value`."""
    refuse_gradient(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        for entry in nested_entries(value):  # A tensor in a list may be the cause.
            refuse_gradient(entry)
        raise ArgumentError(TypeError, f"must be an array of numbers ({error})") from None
    if array.dtype.kind not in _REAL_KINDS:
        at_fault = value if array.ndim == 0 else _first_non_number(array)
        raise wrong_type("an array of numbers", at_fault)
    return array


def nested_entries(value: Any) -> Iterator[Any]:
    """What lists, tuples, sets and dicts hold, at any depth. Anything else is its own entry."""
    waiting = [value]
    seen = set()  # A list may hold itself.
    while waiting:
        entry = waiting.pop()
        if not isinstance(entry, list | tuple | set | frozenset | dict):
            yield entry
        elif id(entry) not in seen:
            seen.add(id(entry))
            waiting += entry.values() if isinstance(entry, dict) else entry


def _first_non_number(array: Array) -> Any:
    """The entry to blame for the array's dtype, or else the array itself."""
    for entry in array.ravel().tolist():
        if not isinstance(entry, int | float):
            return entry
    return array


def as_weights(value: Any) -> tuple[Array, np.dtype[Any]]:
    """An array of numbers, and the precision that it asks for.

    That is float64 only for an array or tensor of that type, and not for a list of Python floats.
    """
    array = as_numbers(value)
    if array.dtype == FLOAT64 and hasattr(value, "dtype"):
        return array, FLOAT64
    return array, FLOAT32


def own_floats(array: Array, dtype: np.dtype[Any]) -> Array:
    """A flat copy, row by row. A number too large for the dtype becomes infinite."""
    if array.dtype == dtype:
        return array.flatten()
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C").reshape(-1)


def out_of_range(array: Array, lowest: int, highest: int = INT32_MAX) -> Array:
    """Where entries lie outside the limits. If epsilon is allowed, so is the failure label."""
    outside = (array < lowest) | (array > highest)
    if lowest == EPSILON:
        return outside & (array != FAILURE)
    return outside


def as_ints(value: Any, lowest: int = 0) -> Array:
    """A new int32 vector."""
    array = as_numbers(value)
    if array.ndim != 1:
        raise wrong_type("a flat list of integers", value)
    if array.size == 0:  # NumPy gives an empty list a float dtype.
        return array.astype(np.int32)
    if array.dtype.kind not in _INTEGER_KINDS:
        raise ArgumentError(TypeError, f"must hold integers, not {array.dtype}")
    # On a short array, argmin and argmax are several times as fast as min and max.
    if array[array.argmin()] < lowest or array[array.argmax()] > INT32_MAX:
        outside = out_of_range(array, lowest)
        if outside.any():
            item = int(outside.argmax())
            problem = f"must be from {lowest} to {INT32_MAX}, not {array[item]}"
            raise ArgumentError(RangeError, problem).at(item)
    return array.astype(np.int32)


def as_labels(value: Any) -> Array:
    """A new int32 vector, which may hold epsilon and the failure label."""
    return as_ints(value, EPSILON)
