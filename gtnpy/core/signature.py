"""Matching a call's arguments to a function's parameters, and converting each by its annotation.

Every public call passes through here, so this does the work of `inspect.Signature.bind` with plain
lists, which is many times faster.
"""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from gtnpy.core.converters import Converter, instance_of, list_of, one_of
from gtnpy.core.errors import ArgumentError

Result = TypeVar("Result")


class Signature:
    """A function's parameters. Each list has an entry for each parameter, in order.

    Attributes:
        function: The function's name, as errors give it.
        declared: Its signature, with the annotations as they are written.
        own_names: The parameters' names in the function's definition.
        names: Their names for callers. A list form replaces these with plurals.
        defaults: `REQUIRED` for a parameter that has none. Defaults are not converted.
        positional: How many arguments can be given by position.
        required: The fewest positional arguments that leave none missing.
        skipped: 1 for a method, since errors do not count `self` or `cls`; else 0.
    """

    REQUIRED = inspect.Parameter.empty

    def __init__(self, function: Callable[..., Any]) -> None:
        self.declared = inspect.signature(inspect.unwrap(function))
        parameters = list(self.declared.parameters.values())
        self.function = _public_name(function)
        self.own_names = [parameter.name for parameter in parameters]
        self.names = self.own_names
        self.annotations = [parameter.annotation for parameter in parameters]
        self.defaults = [parameter.default for parameter in parameters]
        self.converters = [_converter_for(annotation) for annotation in self.annotations]
        self.positional = 0
        self.required = 0
        for position, parameter in enumerate(parameters, 1):
            if parameter.kind is not parameter.KEYWORD_ONLY:
                self.positional = position
            if parameter.default is self.REQUIRED:
                self.required = position
        is_method = bool(self.names) and self.names[0] in ("self", "cls")
        self.skipped = 1 if is_method else 0

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Every parameter's converted value, in order."""
        if len(args) > self.positional:
            most = self.positional - self.skipped
            given = len(args) - self.skipped
            raise TypeError(
                f"{self.function}() takes at most {most} positional arguments, not {given}"
            )
        values = [*args, *self.defaults[len(args) :]]
        index = 0  # In each of the three loops, the parameter that an error is about.
        try:
            for index, value in enumerate(args):
                values[index] = self.converters[index](value)
            for name, value in kwargs.items():
                if name not in self.names[len(args) :]:
                    raise self._bad_keyword(name)
                index = self.names.index(name)
                values[index] = self.converters[index](value)
            for index in range(len(args), len(values)):
                if values[index] is self.REQUIRED:
                    raise ArgumentError(TypeError, "is missing")
        except ArgumentError as error:
            raise self.error(error, index) from None
        return values

    def call(self, function: Callable[..., Result], values: Sequence[Any]) -> Result:
        """Calls the function with the values that `bind` gave."""
        if len(values) == self.positional:
            return function(*values)
        keywords = zip(self.own_names[self.positional :], values[self.positional :], strict=True)
        return function(*values[: self.positional], **dict(keywords))

    def invoke(
        self, function: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Result:
        """Calls the function with its arguments checked and converted."""
        values: list[Any] = []
        try:
            if kwargs or not self.required <= len(args) <= self.positional:
                return self.call(function, self.bind(args, kwargs))
            # The usual call needs no binding: the function's own defaults fill in the rest.
            for convert, value in zip(self.converters, args):  # noqa: B905 (a keyword is slower)
                values.append(convert(value))
            return function(*values)
        except ArgumentError as error:
            if error.name:  # From the function's body.
                raise self.error(error) from None
            raise self.error(error, len(values)) from None

    def error(self, error: ArgumentError, index: int | None = None) -> Exception:
        """The error for the user, about the parameter at `index` or else the one that it names."""
        if index is None:
            name = error.name or ""
            if name not in self.own_names:  # Code that several functions share has its own word.
                return error.error(self.function, None, name)
            index = self.own_names.index(name)
        position = index + 1 - self.skipped if index < self.positional else None
        return error.error(self.function, position, self.names[index])

    def _bad_keyword(self, name: str) -> TypeError:
        if name in self.names:
            return TypeError(f"{self.function}() got two values for {name}")
        return TypeError(f"{self.function}() got an unknown keyword, {name}")


def _converter_for(annotation: Any) -> Converter:
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if origin is Annotated:
        _type, convert = parts[:2]
        return typing.cast(Converter, convert)
    if origin is typing.Literal:
        return one_of(*parts)
    if origin is Sequence:
        return list_of(_converter_for(parts[0]))
    if origin in (typing.Union, types.UnionType):  # The only unions in use are `X | None`.
        return _optional(_converter_for(parts[0]))
    if annotation in (Any, inspect.Parameter.empty):
        return _unchanged
    return instance_of(annotation)


def _optional(convert: Converter) -> Converter:
    return lambda value: None if value is None else convert(value)


def _unchanged(value: Any) -> Any:
    return value


def _public_name(function: Callable[..., Any]) -> str:
    """`_concat__pair` is one form of `concat`, and `Graph.__init__` is `Graph`."""
    if function.__name__ in ("__init__", "forward"):
        return function.__qualname__.split(".")[0]
    return function.__name__.lstrip("_").split("__")[0]
