"""The Numba type behind `lanes.py`, and the LLVM instructions that its operations share."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gtnpy.jit.spans import address, is_flat

LANES = 8
MANY_LANES = 16
INDEX = ir.IntType(64)
LANE = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def lanes_like(*kinds: Any) -> LanesType:
    """Lanes in the precision of the first argument that is lanes, a span or an array."""
    kind = next(kind for kind in kinds if hasattr(kind, "dtype"))
    return kind if isinstance(kind, LanesType) else LanesType(kind.dtype)


class FloatFormat(NamedTuple):
    width: int
    fraction_bits: int
    bias: int

    def integers(self, count: int) -> Any:
        return ir.VectorType(ir.IntType(self.width), count)


def constant(vector_type: Any, number: float) -> Any:
    return vector_type([number] * vector_type.count)


FORMATS = {types.float32: FloatFormat(32, 23, 127), types.float64: FloatFormat(64, 52, 1023)}


class Call:
    """Emits the instructions for one call. Its methods take arguments by their position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context = context
        self.builder = builder
        self.values = values
        self.types = signature.args
        self.result = signature.return_type

    def integer(self, argument: int) -> Any:
        value = self.values[argument]
        return self.context.cast(self.builder, value, self.types[argument], types.int64)

    def lanes(self, argument: int, wanted: LanesType) -> Any:
        """An argument as such lanes. A number is repeated."""
        value = self.values[argument]
        kind = self.types[argument]
        vector_type = self.context.get_value_type(wanted)
        if not isinstance(kind, LanesType):
            number = self.context.cast(self.builder, value, kind, wanted.dtype)
            first = self.builder.insert_element(vector_type(ir.Undefined), number, LANE(0))
            return self.shuffle(first, [0] * wanted.count)
        if kind.dtype == wanted.dtype:
            return value
        convert = self.builder.fpext if wanted.dtype == types.float64 else self.builder.fptrunc
        return convert(value, vector_type)

    def shuffle(self, vector: Any, picks: Sequence[int], second: Any = None) -> Any:
        """The listed lanes of `vector`, after which those of `second` are numbered."""
        mask = ir.Constant(ir.VectorType(LANE, len(picks)), [LANE(lane) for lane in picks])
        return self.builder.shuffle_vector(vector, vector if second is None else second, mask)

    def _pointer(self, argument: int, index: Any, count: int, target: Any) -> Any:
        kind = self.types[argument]
        assert is_flat(kind)
        value = self.values[argument]
        pointer = address(self.context, self.builder, kind, value, index, INDEX(count))
        return self.builder.bitcast(pointer, target.as_pointer())

    def load(self, argument: int, index: Any, count: int = 1) -> Any:
        dtype = self.types[argument].dtype
        element = self.context.get_data_type(dtype)
        wanted = element if count == 1 else ir.VectorType(element, count)
        pointer = self._pointer(argument, index, count, wanted)
        return self.builder.load(pointer, align=dtype.bitwidth // 8)

    def store(self, argument: int, index: Any, value: Any, count: int = 1) -> None:
        pointer = self._pointer(argument, index, count, value.type)
        self.builder.store(value, pointer, align=self.types[argument].dtype.bitwidth // 8)

    def gathered_indexes(self) -> list[Any]:
        """`indexes[start + lane]` for each lane, from the arguments (array, indexes, start)."""
        places = [self.builder.add(self.integer(2), INDEX(lane)) for lane in range(LANES)]
        return [self.builder.zext(self.load(1, place), INDEX) for place in places]

    def pair(self, first: Any, second: Any) -> Any:
        return self.context.make_tuple(self.builder, self.result, (first, second))


def emitter(emit: Callable[[Call], Any]) -> Callable[..., Any]:
    """Turns a function of a `Call` into the code generator that Numba asks for."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(Call(context, builder, signature, values))
        return context.get_dummy_value() if result is None else result

    return generate


def _define_arithmetic(function: Any, instruction: str) -> None:
    """An operator on two sets of lanes of one precision, or on lanes and a number."""

    def result_type(left: Any, right: Any) -> Any:
        lanes = {kind for kind in (left, right) if isinstance(kind, LanesType)}
        return lanes.pop() if len(lanes) == 1 else None

    def emit(call: Call) -> Any:
        left = call.lanes(0, call.result)
        right = call.lanes(1, call.result)
        return getattr(call.builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda context: result_type)
    for kinds in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *kinds)(emitter(emit))


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")
