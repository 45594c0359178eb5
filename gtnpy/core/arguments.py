"""The one layer of argument checks. Code below it trusts what it is given.

Under `@checked`, a function's annotations say what to check:

| Annotation | The argument |
|---|---|
| A class | Must be an instance of it |
| `Annotated[type, convert]` | Becomes `convert(value)`, which may raise `ArgumentError` |
| `Annotated[Any, convert, "types"]` | The same, and `help()` shows those types |
| `Literal["a", "b"]` | Must be one of the strings |
| `Sequence[X]` | Must be a list or tuple, and becomes a list of X |
| An optional X | Is None, or else an X |
| `Any`, or none | Is left as it is |

The rest of gtnpy imports all that it needs for this from here. The parts are in `errors`,
`converters`, `array_converters` and `signature`.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar

from gtnpy.core.array_converters import (
    as_ints,
    as_labels,
    as_numbers,
    as_weights,
    nested_entries,
    out_of_range,
    own_floats,
)
from gtnpy.core.converters import (
    Converter,
    as_callable,
    as_count,
    as_dtype,
    as_finite,
    as_flag,
    as_float,
    as_int,
    as_items,
    as_label,
    as_path,
    as_penalty,
    instance_of,
    list_of,
    one_of,
    refuse_gradient,
)
from gtnpy.core.errors import ArgumentError, RangeError, wrong_type
from gtnpy.core.shown_types import with_shown_types
from gtnpy.core.signature import Signature

__all__ = [
    "ArgumentError",
    "Converter",
    "Count",
    "DType",
    "FileName",
    "Finite",
    "Flag",
    "Items",
    "Label",
    "Labels",
    "Naturals",
    "Number",
    "Penalty",
    "RangeError",
    "Task",
    "Weights",
    "as_callable",
    "as_count",
    "as_dtype",
    "as_finite",
    "as_flag",
    "as_float",
    "as_int",
    "as_ints",
    "as_items",
    "as_label",
    "as_labels",
    "as_numbers",
    "as_path",
    "as_penalty",
    "as_weights",
    "checked",
    "convert_argument",
    "instance_of",
    "list_of",
    "nested_entries",
    "one_of",
    "out_of_range",
    "own_floats",
    "refuse_gradient",
    "wrong_type",
]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Count: TypeAlias = Annotated[int, as_count]
Label: TypeAlias = Annotated[int, as_label]
Number: TypeAlias = Annotated[float, as_float]
Finite: TypeAlias = Annotated[float, as_finite]
Penalty: TypeAlias = Annotated[float, as_penalty]
Flag: TypeAlias = Annotated[bool, as_flag]
DType: TypeAlias = Annotated[Any, as_dtype, "DTypeLike"]
FileName: TypeAlias = Annotated[Any, as_path, "str | PathLike"]
Weights: TypeAlias = Annotated[Any, as_weights, "ArrayLike"]
Naturals: TypeAlias = Annotated[Any, as_ints, "Sequence[int]"]
Labels: TypeAlias = Annotated[Any, as_labels, "Sequence[int]"]
Task: TypeAlias = Annotated[Callable[..., Any], as_callable]
Items: TypeAlias = Annotated[Any, as_items, "Iterable"]


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Checks and converts a function's arguments by their annotations.

    The function may raise `ArgumentError` with a parameter's name, for what only it can know.
    """
    signature = Signature(function)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return signature.invoke(function, args, kwargs)

    return with_shown_types(call, signature.declared)


def convert_argument(
    function: str, position: int, name: str, convert: Converter, value: Any
) -> Any:
    """Converts one argument, for the few functions too irregular, or too hot, for `checked`."""
    try:
        return convert(value)
    except ArgumentError as error:
        raise error.error(function, position, name) from None
