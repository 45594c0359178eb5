"""Asking the processor for memory ahead of time, in kernels that jump about in large arrays."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT = ir.IntType(32)
# The arguments of llvm.prefetch after the address.
_FOR_READING = _INT(0)
_INTO_EVERY_CACHE = _INT(3)
_AS_DATA = _INT(1)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts to load an entry of a C-contiguous array. An index out of bounds does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [cgutils.voidptr_t], function_type
        )
        builder.call(function, [address, _FOR_READING, _INTO_EVERY_CACHE, _AS_DATA])
        return context.get_dummy_value()

    return types.none(array, index), emit
