"""A Numba type for eight floats held in registers, and the operations on it.

LLVM turns these into whatever vector instructions the processor has. Its own vectoriser works loop
by loop, through memory, which is several times slower on the short rows of a graph.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
Lanes = Any  # For annotations: these values exist only inside kernels.

_INDEX = ir.IntType(64)
_LANE = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


class _Code:
    """Emits the instructions for one call."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def integer(self, argument: int) -> Any:
        return self.context.cast(
            self.builder, self.values[argument], self.types[argument], types.int64
        )

    def lanes(self, argument: int, element: Any) -> Any:
        """An argument as lanes of `element`; a number is repeated."""
        value, kind = self.values[argument], self.types[argument]
        if not isinstance(kind, _LanesType):
            return self.repeat(self.context.cast(self.builder, value, kind, element))
        if kind.element == element:
            return value
        convert = self.builder.fpext if element == types.float64 else self.builder.fptrunc
        return convert(value, self.context.get_value_type(_LanesType(element)))

    def repeat(self, number: Any) -> Any:
        blank = ir.Constant(ir.VectorType(number.type, LANES), ir.Undefined)
        return self.pick(self.builder.insert_element(blank, number, _LANE(0)), [0] * LANES)

    def pick(self, vector: Any, lanes: Any, second: Any = None) -> Any:
        mask = ir.Constant(ir.VectorType(_LANE, len(lanes)), [_LANE(lane) for lane in lanes])
        return self.builder.shuffle_vector(vector, vector if second is None else second, mask)

    def pointer(self, argument: int, index: Any, count: int) -> Any:
        """A pointer to `count` elements of a C-contiguous array, as if it were flat."""
        kind = self.types[argument]
        assert kind.layout == "C"
        array = self.context.make_array(kind)(self.context, self.builder, self.values[argument])
        if config.BOUNDSCHECK:
            for end in (index, self.builder.add(index, _INDEX(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.builder.gep(array.data, [index], inbounds=True)

    def load(self, argument: int, index: Any, count: int = 1) -> Any:
        element = self.context.get_data_type(self.types[argument].dtype)
        wanted = element if count == 1 else ir.VectorType(element, count)
        pointer = self.builder.bitcast(self.pointer(argument, index, count), wanted.as_pointer())
        return self.builder.load(pointer, align=self.types[argument].dtype.bitwidth // 8)

    def store(self, argument: int, index: Any, value: Any, count: int = 1) -> None:
        pointer = self.builder.bitcast(
            self.pointer(argument, index, count), value.type.as_pointer()
        )
        self.builder.store(value, pointer, align=self.types[argument].dtype.bitwidth // 8)

    def places(self) -> list[Any]:
        """`base + indexes[at + lane]`, for the arguments (array, base, indexes, at)."""
        add = self.builder.add
        found = (self.load(2, add(self.integer(3), _INDEX(lane))) for lane in range(LANES))
        return [add(self.integer(1), self.builder.zext(index, _INDEX)) for index in found]

    def bits(self, vector: Any) -> tuple[Any, Callable[[int], Any], int, int]:
        """The lanes as integers, a maker of such constants, and the format's fraction and bias."""
        single = isinstance(vector.type.element, ir.FloatType)
        width, fraction, bias = (32, 23, 127) if single else (64, 52, 1023)
        whole = ir.VectorType(ir.IntType(width), LANES)
        return self.builder.bitcast(vector, whole), lambda n: whole([n] * LANES), fraction, bias

    def pair(self, first: Any, second: Any) -> Any:
        return self.context.make_tuple(self.builder, self.result, (first, second))


def _emitter(emit: Callable[[_Code], Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(_Code(context, builder, signature, values))
        return context.get_dummy_value() if result is None else result

    return generate


def _element(*kinds: Any) -> Any:
    """The element type of the first argument that is lanes or an array."""
    for kind in kinds:
        if isinstance(kind, _LanesType):
            return kind.element
        if isinstance(kind, types.Array):
            return kind.dtype
    return None


def _define_arithmetic(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        lanes = [kind for kind in (left, right) if isinstance(kind, _LanesType)]
        return lanes[0] if lanes and lanes[0] == lanes[-1] else None

    def emit(code: _Code) -> Any:
        left, right = (code.lanes(side, code.result.element) for side in (0, 1))
        return getattr(code.builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda context: typer)
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *kinds)(_emitter(emit))


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@intrinsic
def as_lanes(typing: Any, value: Any, like: Any) -> Any:
    """A number, repeated, or other lanes, in the precision of the array or lanes `like`."""
    result = _LanesType(_element(like))
    return result(value, like), _emitter(lambda code: code.lanes(0, result.element))


@intrinsic
def as_double(typing: Any, value: Any) -> Any:
    return _LanesType(types.float64)(value), _emitter(lambda code: code.lanes(0, types.float64))


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """0 to 7, for masks."""
    result = _LanesType(_element(like))
    numbers = [float(lane) for lane in range(LANES)]
    return result(like), _emitter(lambda code: code.context.get_value_type(result)(numbers))


@intrinsic
def is_single(typing: Any, like: Any) -> Any:
    """Whether an array or lanes hold float32. It is a constant, so branching on it is free."""
    single = _element(like) == types.float32
    return types.boolean(like), _emitter(lambda code: ir.IntType(1)(single))


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    emit = _emitter(lambda code: code.load(0, code.integer(1), LANES))
    return _LanesType(array.dtype)(array, at), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    emit = _emitter(lambda code: code.store(0, code.integer(1), code.lanes(2, array.dtype), LANES))
    return types.none(array, at, value), emit


@intrinsic
def gather(typing: Any, array: Any, base: Any, indexes: Any, at: Any) -> Any:
    """`array[base + indexes[at + lane]]`. The indexes are int32 and not negative."""

    def emit(code: _Code) -> Any:
        vector = code.context.get_value_type(code.result)(ir.Undefined)
        for lane, place in enumerate(code.places()):
            vector = code.builder.insert_element(vector, code.load(0, place), _LANE(lane))
        return vector

    return _LanesType(array.dtype)(array, base, indexes, at), _emitter(emit)


@intrinsic
def scatter_add(typing: Any, array: Any, base: Any, indexes: Any, at: Any, value: Any) -> Any:
    """`array[base + indexes[at + lane]] += value[lane]`. Indexes may repeat."""

    def emit(code: _Code) -> None:
        for lane, place in enumerate(code.places()):
            addend = code.builder.extract_element(code.lanes(4, array.dtype), _LANE(lane))
            code.store(0, place, code.builder.fadd(code.load(0, place), addend))

    return types.none(array, base, indexes, at, value), _emitter(emit)


@intrinsic
def store_pairs(typing: Any, array: Any, at: Any, first: Any, second: Any) -> Any:
    """Store two sets of lanes interleaved, as pairs `at`, `at + 1`, ... of `array`."""

    def emit(code: _Code) -> None:
        order = [lane + side for lane in range(LANES) for side in (0, LANES)]
        pairs = code.pick(code.lanes(2, array.dtype), order, code.lanes(3, array.dtype))
        code.store(0, code.builder.shl(code.integer(1), _INDEX(1)), pairs, 2 * LANES)

    return types.none(array, at, first, second), _emitter(emit)


@intrinsic
def gather_pairs(typing: Any, array: Any, base: Any, indexes: Any, at: Any) -> Any:
    """Like `gather`, on what `store_pairs` wrote: half the loads of two gathers."""

    def emit(code: _Code) -> Any:
        parts = [code.load(0, code.builder.shl(place, _INDEX(1)), 2) for place in code.places()]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [code.pick(a, both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return code.pair(*(code.pick(parts[0], range(side, 2 * LANES, 2)) for side in (0, 1)))

    result = types.UniTuple(_LanesType(array.dtype), 2)
    return result(array, base, indexes, at), _emitter(emit)


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise` in each lane, so NaN gives `otherwise`."""
    element = _element(left, right)

    def emit(code: _Code) -> Any:
        a, b, x, y = (code.lanes(argument, element) for argument in range(4))
        return code.builder.select(code.builder.fcmp_ordered(">", a, b), x, y)

    return _LanesType(element)(left, right, then, otherwise), _emitter(emit)


@intrinsic
def any_greater(typing: Any, left: Any, right: Any) -> Any:
    """Whether `left <= right` fails in some lane, as it does for NaN."""

    def emit(code: _Code) -> Any:
        test = code.builder.fcmp_unordered(">", code.values[0], code.lanes(1, left.element))
        mask = code.builder.bitcast(test, ir.IntType(LANES))
        return code.builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(left, right), _emitter(emit)


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(code: _Code) -> Any:
        vector = code.values[0]
        while (half := vector.type.count // 2) > 0:
            low, high = code.pick(vector, range(half)), code.pick(vector, range(half, 2 * half))
            vector = combine(code.builder, low, high)
        return code.builder.extract_element(vector, _LANE(0))

    return _emitter(emit)


@intrinsic
def sum_of(typing: Any, value: Any) -> Any:
    return value.element(value), _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def max_of(typing: Any, value: Any) -> Any:
    emit = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
    return value.element(value), emit


@intrinsic
def two_to_the(typing: Any, value: Any) -> Any:
    """2**value, for whole numbers within the range of the format's exponent."""

    def emit(code: _Code) -> Any:
        vector = code.values[0]
        _, constant, fraction, bias = code.bits(vector)
        # The sum holds the biased exponent in its lowest bits.
        shifted = code.builder.fadd(vector, vector.type([2.0**fraction + bias] * LANES))
        power = code.builder.shl(code.bits(shifted)[0], constant(fraction))
        return code.builder.bitcast(power, vector.type)

    return value(value), _emitter(emit)


@intrinsic
def split(typing: Any, value: Any) -> Any:
    """The mantissa, in [1, 2), and the exponent of numbers that are not negative."""

    def emit(code: _Code) -> Any:
        builder, kind = code.builder, code.values[0].type
        bits, constant, fraction, bias = code.bits(code.values[0])
        mantissa = builder.and_(bits, constant((1 << fraction) - 1))
        mantissa = builder.or_(mantissa, constant(bias << fraction))
        # The reverse of two_to_the's trick, since AVX2 cannot convert 64-bit integers.
        exponent = builder.lshr(bits, constant(fraction))
        exponent = builder.or_(exponent, constant((bias + fraction) << fraction))
        offset = kind([2.0**fraction + bias] * LANES)
        exponent = builder.fsub(builder.bitcast(exponent, kind), offset)
        return code.pair(builder.bitcast(mantissa, kind), exponent)

    return types.UniTuple(value, 2)(value), _emitter(emit)


@intrinsic
def rounded(typing: Any, value: Any) -> Any:
    def emit(code: _Code) -> Any:
        kind = code.values[0].type
        name = f"llvm.rint.v{LANES}f{value.element.bitwidth}"
        rint = cgutils.get_or_insert_function(
            code.builder.module, ir.FunctionType(kind, [kind]), name
        )
        return code.builder.call(rint, [code.values[0]])

    return value(value), _emitter(emit)
