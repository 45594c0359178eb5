"""A Numba type for part of an array: a pointer and a size.

A slice counts references and tests each index for being negative. A span does neither, and compiles
several times faster, so a kernel can cut its memory into many named parts for nothing.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, config
from numba.extending import (
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)


def span(array: np.ndarray, start: int, count: int) -> np.ndarray:
    """`count` entries of a C-contiguous array or a span, as if it were flat.

    In a kernel it has `size` and single entries, and does not keep the array alive. So take spans
    only of a function's arguments, never of an array that the function itself has made.
    """
    return array.reshape(-1)[start : start + count]


class SpanType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"span({dtype})")


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: SpanType) -> None:
        members = [("data", types.CPointer(kind.dtype)), ("size", types.intp)]
        super().__init__(manager, kind, members)


make_attribute_wrapper(SpanType, "size", "size")


def is_flat(kind: Any) -> bool:
    return isinstance(kind, SpanType) or (isinstance(kind, types.Array) and kind.layout == "C")


def address(context: Any, builder: Any, kind: Any, value: Any, index: Any, count: Any) -> Any:
    """Emits the address of `count` entries from `index` on, in a span or a contiguous array."""
    if isinstance(kind, SpanType):
        data, size = cgutils.unpack_tuple(builder, value)
    else:
        array = context.make_array(kind)(context, builder, value)
        data = array.data
        size = array.nitems
    if config.BOUNDSCHECK:
        one_past = builder.add(size, size.type(1))
        for end in (index, builder.add(index, count)):
            cgutils.do_boundscheck(context, builder, end, one_past)
    return builder.gep(data, [index], inbounds=True)


@type_callable(span)
def _type_span(context: Any) -> Any:
    return lambda array, start, count: SpanType(array.dtype) if is_flat(array) else None


@lower_builtin(span, types.Any, types.Integer, types.Integer)
def _emit_span(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    count = context.cast(builder, values[2], signature.args[2], types.intp)
    data = address(context, builder, signature.args[0], values[0], start, count)
    return cgutils.make_anonymous_struct(builder, (data, count))


def _entry(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return address(context, builder, signature.args[0], values[0], index, index.type(1))


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda part, index: part.dtype if isinstance(part, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _emit_getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_entry(context, builder, signature, values))


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda part, index, value: types.none if isinstance(part, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _emit_setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _entry(context, builder, signature, values))
    return context.get_dummy_value()
