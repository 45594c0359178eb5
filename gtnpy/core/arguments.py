"""The one layer of argument checks. Code below it trusts what it is given.

A public function's annotations say what to check: a class means an instance of it, and
`Annotated[type, convert]` means `convert(value)`, which raises `ArgumentError` or returns the plain value.
"""

import functools
import inspect
import operator
import os
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from gtnpy.core.constants import EPSILON, FAILURE, FLOAT32, FLOAT64, INT32_MAX, Array

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Converter: TypeAlias = Callable[[Any], Any]


class RangeError(ValueError, TypeError, IndexError):
    """A number outside its range. GTN reports these as any of the three, so it is all of them."""


class ArgumentError(Exception):
    """Something is wrong with one argument. This layer adds which one, and raises `kind`."""

    def __init__(self, kind: type[Exception], problem: str, name: str | None = None) -> None:
        self.kind, self.problem, self.name = kind, problem, name
        self.items: list[int] = []

    def at(self, item: int) -> "ArgumentError":
        self.items.insert(0, item)
        return self

    def error(self, function: str, position: int | None, name: str) -> Exception:
        where = f"argument {name}" if position is None else f"argument {position} ({name})"
        where += "".join(f", item {item}" for item in self.items) + ("," if self.items else "")
        return self.kind(f"{function}(): {where} {self.problem}")


def wrong_type(expected: str, value: Any) -> ArgumentError:
    found = "None" if value is None else type(value).__name__
    return ArgumentError(TypeError, f"must be {expected}, not {found}")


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
    if isinstance(value, str | bytes | bytearray | memoryview | np.complexfloating):
        raise wrong_type("a number", value)
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise wrong_type("a number", value) from None


def as_flag(value: Any) -> bool:
    if type(value) is bool:
        return value
    refuse_gradient(value)
    if value is None or (hasattr(type(value), "__bool__") and getattr(value, "ndim", 0) == 0):
        return bool(value)
    raise wrong_type("a bool", value)


def as_dtype(value: Any) -> np.dtype[Any]:
    try:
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


def as_numbers(value: Any) -> Array:
    """An array of real numbers of any shape, which may share memory with `value`."""
    refuse_gradient(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        for entry in nested_entries(value):
            refuse_gradient(entry)
        raise ArgumentError(TypeError, f"must be an array of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        raise wrong_type("an array of numbers", value if array.ndim == 0 else _odd_one(array))
    return array


def nested_entries(value: Any) -> Iterator[Any]:
    """What lists, tuples, sets and dicts hold, at any depth. Anything else is its own entry."""
    waiting = [value]
    seen = set()
    while waiting:
        entry = waiting.pop()
        if not isinstance(entry, list | tuple | set | frozenset | dict):
            yield entry
        elif id(entry) not in seen:
            seen.add(id(entry))
            waiting += entry.values() if isinstance(entry, dict) else entry


def _odd_one(array: Array) -> Any:
    entries = array.ravel().tolist()
    return next((entry for entry in entries if not isinstance(entry, int | float)), array)


def as_weights(value: Any) -> tuple[Array, np.dtype[Any]]:
    """An array of numbers, and the precision that it asks for: float64 only if it says so."""
    array = as_numbers(value)
    return array, FLOAT64 if array.dtype == FLOAT64 and hasattr(value, "dtype") else FLOAT32


def own_floats(array: Array, dtype: np.dtype[Any]) -> Array:
    """A flat copy, row by row."""
    if array.dtype == dtype:
        return array.flatten()
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C").reshape(-1)


def out_of_range(array: Array, lowest: int, highest: int = INT32_MAX) -> Array:
    """Where entries lie outside the limits. If epsilon is allowed, so is the failure label."""
    return ((array < lowest) | (array > highest)) & ((array != FAILURE) | (lowest != EPSILON))


def as_ints(value: Any, lowest: int = 0) -> Array:
    """A new int32 vector."""
    array = as_numbers(value)
    if array.ndim != 1:
        raise wrong_type("a flat list of integers", value)
    if array.size:
        if array.dtype.kind not in "iu":
            raise ArgumentError(TypeError, f"must hold integers, not {array.dtype}")
        if array[array.argmin()] < lowest or array[array.argmax()] > INT32_MAX:
            for item in np.flatnonzero(out_of_range(array, lowest))[:1].tolist():
                problem = f"must be from {lowest} to {INT32_MAX}, not {array[item]}"
                raise ArgumentError(RangeError, problem).at(item)
    return array.astype(np.int32)


def as_labels(value: Any) -> Array:
    return as_ints(value, EPSILON)


def as_callable(value: Any) -> Any:
    if not callable(value):
        raise wrong_type("callable", value)
    return value


def as_items(value: Any) -> list[Any]:
    try:
        items = iter(value)
    except TypeError:
        raise wrong_type("iterable", value) from None
    return list(items)


def list_of(convert: Converter) -> Converter:
    exact = {getattr(convert, "kind", None)}

    def convert_list(values: Any) -> list[Any]:
        if not isinstance(values, list | tuple):
            raise wrong_type("a list", values)
        if set(map(type, values)) == exact:
            return list(values)
        results: list[Any] = []
        try:
            for value in values:
                results.append(convert(value))
        except ArgumentError as error:
            raise error.at(len(results)) from None
        return results

    return convert_list


def _not_an_instance(kind: type, value: Any) -> ArgumentError:
    """Made here, since a frame that both names an error and raises it is in a reference cycle."""
    error = wrong_type(f"a {kind.__name__}", value)
    if kind.__name__ == "Graph" and getattr(value, "ndim", 0) >= 2:
        error.problem += "; emissions_graph, or gtnpy.torch.emissions_graphs, makes one"
    return error


def instance_of(kind: type) -> Converter:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise _not_an_instance(kind, value)
        return value

    check.kind = kind  # type: ignore[attr-defined]
    return check


Count: TypeAlias = Annotated[int, as_count]
Label: TypeAlias = Annotated[int, as_label]
Number: TypeAlias = Annotated[float, as_float]
Flag: TypeAlias = Annotated[bool, as_flag]
DType: TypeAlias = Annotated[Any, as_dtype]
FileName: TypeAlias = Annotated[Any, as_path]
Weights: TypeAlias = Annotated[Any, as_weights]
Naturals: TypeAlias = Annotated[Any, as_ints]
Labels: TypeAlias = Annotated[Any, as_labels]
Task: TypeAlias = Annotated[Callable[..., Any], as_callable]
Items: TypeAlias = Annotated[Any, as_items]


def _unchanged(value: Any) -> Any:
    return value


def one_of(*choices: str) -> Converter:
    def check(value: Any) -> str:
        if not (isinstance(value, str) and value in choices):
            raise ArgumentError(
                ValueError, f"must be {' or '.join(map(repr, choices))}, not {value!r}"
            )
        return value

    return check


def _converter(annotation: Any) -> Converter:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return typing.cast(Converter, parts[1])
    if origin is typing.Literal:
        return one_of(*parts)
    if origin is Sequence:
        return list_of(_converter(parts[0]))
    if origin in (typing.Union, types.UnionType):  # Only `X | None`.
        convert = _converter(parts[0])
        return lambda value: None if value is None else convert(value)
    if annotation in (Any, inspect.Parameter.empty):
        return _unchanged
    return instance_of(annotation)


def convert_argument(
    function: str, position: int, name: str, convert: Converter, value: Any
) -> Any:
    """For the few functions whose forms are too irregular, or too hot, for a `Signature`."""
    try:
        return convert(value)
    except ArgumentError as error:
        raise error.error(function, position, name) from None


class Signature:
    """A function's parameters: their names, defaults and converters."""

    REQUIRED = inspect.Parameter.empty

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        self.function = _public_name(function)
        self.names = self.own_names = [parameter.name for parameter in parameters]
        self.annotations = [parameter.annotation for parameter in parameters]
        self.defaults = [parameter.default for parameter in parameters]
        self.converters = [_converter(annotation) for annotation in self.annotations]
        self.positional = sum(p.kind is not p.KEYWORD_ONLY for p in parameters)
        self.required = max(
            (i + 1 for i, p in enumerate(parameters) if p.default is p.empty), default=0
        )
        self.skipped = int(self.names[:1] in (["self"], ["cls"]))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Every parameter's converted value, in order."""
        if len(args) > self.positional:
            most, given = self.positional - self.skipped, len(args) - self.skipped
            raise TypeError(
                f"{self.function}() takes at most {most} positional arguments, not {given}"
            )
        values = [*args, *self.defaults[len(args) :]]
        index = 0
        try:
            for index, value in enumerate(args):
                values[index] = self.converters[index](value)
            for name, value in kwargs.items():
                if name not in self.names[len(args) :]:
                    problem = "two values for" if name in self.names else "an unknown keyword,"
                    raise TypeError(f"{self.function}() got {problem} {name}")
                index = self.names.index(name)
                values[index] = self.converters[index](value)
            for index in range(len(args), len(values)):
                if values[index] is self.REQUIRED:
                    raise ArgumentError(TypeError, "is missing")
        except ArgumentError as error:
            raise self.error(error, index) from None
        return values

    def invoke(
        self, function: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Result:
        """Calls the function with its arguments checked and converted."""
        values: list[Any] = []
        try:
            if kwargs or not self.required <= len(args) <= self.positional:
                return self.call(function, self.bind(args, kwargs))
            for convert, value in zip(self.converters, args):  # noqa: B905 (defaults fill the rest)
                values.append(convert(value))
            return function(*values)
        except ArgumentError as error:
            raise self.error(error, None if error.name else len(values)) from None

    def error(self, error: ArgumentError, index: int | None = None) -> Exception:
        index = self.own_names.index(error.name or "") if index is None else index
        position = index + 1 - self.skipped if index < self.positional else None
        return error.error(self.function, position, self.names[index])

    def call(self, function: Callable[..., Result], values: Sequence[Any]) -> Result:
        if len(values) == self.positional:
            return function(*values)
        keywords = zip(self.own_names[self.positional :], values[self.positional :], strict=True)
        return function(*values[: self.positional], **dict(keywords))


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Checks and converts a function's arguments by their annotations.

    The function may raise `ArgumentError` with a parameter's name, for what only it can know.
    """
    form = Signature(function)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return form.invoke(function, args, kwargs)

    return call


def _public_name(function: Callable[..., Any]) -> str:
    """`_concat__pair` is one form of `concat`, and `Graph.__init__` is `Graph`."""
    if function.__name__ in ("__init__", "forward"):
        return function.__qualname__.split(".")[0]
    return function.__name__.lstrip("_").split("__")[0]
