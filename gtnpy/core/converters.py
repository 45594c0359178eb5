"""Converters for single values and lists. Each returns a plain value, or raises `ArgumentError`."""

import operator
import os
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gtnpy.core.constants import EPSILON, FAILURE, FLOAT32, FLOAT64, INT32_MAX
from gtnpy.core.errors import ArgumentError, RangeError, wrong_type

Converter: TypeAlias = Callable[[Any], Any]
_LARGEST = sys.float_info.max


def as_int(value: Any, lowest: int = -INT32_MAX - 1, highest: int = INT32_MAX) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type("an integer", value) from None
    if not lowest <= number <= highest:
        raise ArgumentError(RangeError, f"must be from {lowest} to {highest}, not {number}")
    return number


def as_count(value: Any) -> int:
    return as_int(value, 0)


def as_label(value: Any) -> int:
    """An ordinary label, epsilon or the failure label."""
    try:
        return as_int(value, EPSILON)
    except ArgumentError as error:
        if error.kind is RangeError and operator.index(value) == FAILURE:
            return FAILURE
        raise


def refuse_gradient(value: Any) -> None:
    """Reading a tensor as plain numbers would silently drop its gradient."""
    if getattr(value, "requires_grad", False):
        problem = (
            "needs a gradient, which only gtnpy.torch.emissions_graphs and with_weights carry; "
            "for its values alone, pass tensor.detach()"
        )
        raise ArgumentError(TypeError, problem)


def as_float(value: Any) -> float:
    if type(value) is float:
        return value
    refuse_gradient(value)
    # float() would parse text, and drop an imaginary part.
    if isinstance(value, (str, bytes, bytearray, memoryview, np.complexfloating)):
        raise wrong_type("a number", value)
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise wrong_type("a number", value) from None


def as_finite(value: Any) -> float:
    number = as_float(value)
    if not -_LARGEST <= number <= _LARGEST:
        raise ArgumentError(ValueError, f"must be finite, not {number}")
    return number


def as_penalty(value: Any) -> float:
    """A score that is added for each use of something. With -inf, that is never used."""
    number = as_float(value)
    if not number <= _LARGEST:
        raise ArgumentError(ValueError, f"must be finite or -inf, not {number}")
    return number


def as_flag(value: Any) -> bool:
    """Takes None and scalars too, but not strings or lists, which are true just for having items."""
    if type(value) is bool:
        return value
    if value is None:
        return False
    refuse_gradient(value)
    is_scalar = hasattr(type(value), "__bool__") and getattr(value, "ndim", 0) == 0
    if not is_scalar:
        raise wrong_type("a bool", value)
    return bool(value)


def as_dtype(value: Any) -> np.dtype[Any]:
    try:
        # NumPy would read None as float64.
        if value is not None and np.dtype(value) in (FLOAT32, FLOAT64):
            return np.dtype(value)
    except (TypeError, ValueError):
        pass
    raise ArgumentError(TypeError, f"must be numpy.float32 or numpy.float64, not {value!r}")


def as_path(value: Any) -> str:
    try:
        return os.fsdecode(value)
    except TypeError:
        raise wrong_type("a file name", value) from None


def as_callable(value: Any) -> Any:
    if not callable(value):
        raise wrong_type("callable", value)
    return value


def as_items(value: Any) -> list[Any]:
    """A new list of the items of any iterable."""
    try:
        items = iter(value)
    except TypeError:
        raise wrong_type("iterable", value) from None
    return list(items)


def one_of(*choices: str) -> Converter:
    """The converter that accepts only these strings."""

    def check(value: Any) -> str:
        if not (isinstance(value, str) and value in choices):
            expected = " or ".join(map(repr, choices))
            raise ArgumentError(ValueError, f"must be {expected}, not {value!r}")
        return value

    return check


def instance_of(kind: type) -> Converter:
    """The converter that accepts only instances of a class, which it names as its `kind`."""

    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise _not_an_instance(kind, value)
        return value

    check.kind = kind  # type: ignore[attr-defined]
    return check


def _not_an_instance(kind: type, value: Any) -> ArgumentError:
    """Made here, since a frame that both names an error and raises it is in a reference cycle."""
    error = wrong_type(f"a {kind.__name__}", value)
    if kind.__name__ == "Graph" and getattr(value, "ndim", 0) >= 2:
        error.problem += "; emissions_graph, or gtnpy.torch.emissions_graphs, makes one"
    return error


def list_of(convert: Converter) -> Converter:
    """The converter that makes a new list from a list or tuple, converting each item."""
    # If `convert` only checks the class, items of exactly that class need no call each.
    accepted_types = {getattr(convert, "kind", None)}

    def convert_list(values: Any) -> list[Any]:
        if not isinstance(values, (list, tuple)):
            raise wrong_type("a list", values)
        if set(map(type, values)) == accepted_types:
            return list(values)
        results: list[Any] = []
        try:
            for value in values:
                results.append(convert(value))
        except ArgumentError as error:
            raise error.at(len(results)) from None
        return results

    return convert_list
