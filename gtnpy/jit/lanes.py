"""Operations on *lanes*: eight floats held in a register, inside a kernel.

LLVM turns these into whatever vector instructions the processor has. Its own vectoriser works loop
by loop, through memory, which is several times slower on the short rows of a graph.

Lanes also add, subtract, multiply and divide, with each other or with a number. Wherever an array
is named, it is C-contiguous and indexed as if it were flat, or it is a span.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gtnpy.jit.lane_code import FORMATS, INDEX, LANE, Call, LanesType, constant, emitter, lanes_like
from gtnpy.jit.lane_code import LANES as LANES
from gtnpy.jit.lane_code import MANY_LANES as MANY_LANES

Lanes = Any  # For annotations: these values exist only inside kernels.


@intrinsic
def as_lanes(typing: Any, value: Any, like: Any) -> Any:
    """A number, repeated, or other lanes, in the precision of the array or lanes `like`."""
    result = lanes_like(like)
    return result(value, like), emitter(lambda call: call.lanes(0, result))


@intrinsic
def as_double(typing: Any, value: Any) -> Any:
    result = LanesType(types.float64, value.count)
    return result(value), emitter(lambda call: call.lanes(0, result))


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """0 to 7, for masks."""
    result = lanes_like(like)
    numbers = [float(lane) for lane in range(LANES)]
    return result(like), emitter(lambda call: call.context.get_value_type(result)(numbers))


@intrinsic
def is_single(typing: Any, like: Any) -> Any:
    """Whether an array or lanes hold float32. It is a constant, so branching on it is free."""
    single = like.dtype == types.float32
    return types.boolean(like), emitter(lambda call: ir.IntType(1)(single))


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    emit = emitter(lambda call: call.load(0, call.integer(1), LANES))
    return lanes_like(array)(array, start), emit


@intrinsic
def load_many(typing: Any, array: Any, start: Any) -> Any:
    """Sixteen lanes, on which arithmetic, comparisons and `store` work as on eight."""
    emit = emitter(lambda call: call.load(0, call.integer(1), MANY_LANES))
    return LanesType(array.dtype, MANY_LANES)(array, start), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Stores lanes, or a number in eight lanes, in the array's precision."""
    stored = LanesType(array.dtype, value.count if isinstance(value, LanesType) else LANES)
    emit = emitter(lambda call: call.store(0, call.integer(1), call.lanes(2, stored), stored.count))
    return types.none(array, start, value), emit


@intrinsic
def gather(typing: Any, array: Any, indexes: Any, start: Any) -> Any:
    """`array[indexes[start + lane]]`. The indexes are int32 and not negative."""

    def emit(call: Call) -> Any:
        vector = call.context.get_value_type(call.result)(ir.Undefined)
        for lane, index in enumerate(call.gathered_indexes()):
            vector = call.builder.insert_element(vector, call.load(0, index), LANE(lane))
        return vector

    return lanes_like(array)(array, indexes, start), emitter(emit)


@intrinsic
def scatter_add(typing: Any, array: Any, indexes: Any, start: Any, value: Any) -> Any:
    """`array[indexes[start + lane]] += value[lane]`. Indexes may repeat."""

    def emit(call: Call) -> None:
        addends = call.lanes(3, lanes_like(array))
        for lane, index in enumerate(call.gathered_indexes()):
            addend = call.builder.extract_element(addends, LANE(lane))
            call.store(0, index, call.builder.fadd(call.load(0, index), addend))

    return types.none(array, indexes, start, value), emitter(emit)


@intrinsic
def store_pairs(typing: Any, array: Any, start: Any, first: Any, second: Any) -> Any:
    """Stores two sets of lanes interleaved, as pairs number `start`, `start + 1` and so on."""

    def emit(call: Call) -> None:
        order = [lane + side for lane in range(LANES) for side in (0, LANES)]
        pairs = call.shuffle(
            call.lanes(2, lanes_like(array)), order, call.lanes(3, lanes_like(array))
        )
        call.store(0, call.builder.shl(call.integer(1), INDEX(1)), pairs, 2 * LANES)

    return types.none(array, start, first, second), emitter(emit)


@intrinsic
def gather_pairs(typing: Any, array: Any, indexes: Any, start: Any) -> Any:
    """Like `gather`, on what `store_pairs` wrote: half the loads of two gathers."""

    def emit(call: Call) -> Any:
        places = [call.builder.shl(index, INDEX(1)) for index in call.gathered_indexes()]
        parts = [call.load(0, place, 2) for place in places]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            neighbours = zip(parts[::2], parts[1::2], strict=True)
            parts = [call.shuffle(left, both, right) for left, right in neighbours]
        firsts = call.shuffle(parts[0], range(0, 2 * LANES, 2))
        seconds = call.shuffle(parts[0], range(1, 2 * LANES, 2))
        return call.pair(firsts, seconds)

    return types.UniTuple(lanes_like(array), 2)(array, indexes, start), emitter(emit)


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise` in each lane, so NaN gives `otherwise`."""
    result = lanes_like(left, right)

    def emit(call: Call) -> Any:
        lanes = [call.lanes(argument, result) for argument in range(4)]
        is_greater = call.builder.fcmp_ordered(">", *lanes[:2])
        return call.builder.select(is_greater, *lanes[2:])

    return result(left, right, then, otherwise), emitter(emit)


def _larger(builder: Any, candidate: Any, best: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", candidate, best), candidate, best)


@intrinsic
def maximum(typing: Any, candidate: Any, best: Any) -> Any:
    """The larger in each lane. A NaN candidate is passed over."""
    emit = emitter(lambda call: _larger(call.builder, call.values[0], call.lanes(1, candidate)))
    return candidate(candidate, best), emit


@intrinsic
def any_greater(typing: Any, left: Any, right: Any) -> Any:
    """Whether `left <= right` fails in some lane, as it does for NaN."""

    def emit(call: Call) -> Any:
        is_greater = call.builder.fcmp_unordered(">", call.values[0], call.lanes(1, left))
        mask = call.builder.bitcast(is_greater, ir.IntType(left.count))
        return call.builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(left, right), emitter(emit)


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(call: Call) -> Any:
        vector = call.values[0]
        while vector.type.count > 1:
            half = vector.type.count // 2
            lower = call.shuffle(vector, range(half))
            upper = call.shuffle(vector, range(half, 2 * half))
            vector = combine(call.builder, lower, upper)
        return call.builder.extract_element(vector, LANE(0))

    return emitter(emit)


@intrinsic
def sum_of(typing: Any, value: Any) -> Any:
    return value.dtype(value), _reduction(lambda builder, lower, upper: builder.fadd(lower, upper))


@intrinsic
def max_of(typing: Any, value: Any) -> Any:
    return value.dtype(value), _reduction(_larger)


@intrinsic
def two_to_the(typing: Any, value: Any) -> Any:
    """2**value, for whole numbers within the range of the format's exponent."""
    form = FORMATS[value.dtype]

    def emit(call: Call) -> Any:
        builder = call.builder
        floats = call.values[0].type
        integers = form.integers(value.count)
        # The sum holds the biased exponent in its lowest bits.
        shifted = builder.fadd(
            call.values[0], constant(floats, 2.0**form.fraction_bits + form.bias)
        )
        power = builder.shl(
            builder.bitcast(shifted, integers), constant(integers, form.fraction_bits)
        )
        return builder.bitcast(power, floats)

    return value(value), emitter(emit)


@intrinsic
def split(typing: Any, value: Any) -> Any:
    """The mantissa, in [1, 2), and the exponent of numbers that are not negative."""
    form = FORMATS[value.dtype]
    shift = form.fraction_bits

    def emit(call: Call) -> Any:
        builder = call.builder
        floats = call.values[0].type
        integers = form.integers(value.count)
        bits = builder.bitcast(call.values[0], integers)
        mantissa = builder.and_(bits, constant(integers, (1 << shift) - 1))
        mantissa = builder.or_(mantissa, constant(integers, form.bias << shift))
        # The reverse of two_to_the's trick, since AVX2 cannot convert 64-bit integers.
        exponent = builder.lshr(bits, constant(integers, shift))
        exponent = builder.or_(exponent, constant(integers, (form.bias + shift) << shift))
        offset = constant(floats, 2.0**shift + form.bias)
        exponent = builder.fsub(builder.bitcast(exponent, floats), offset)
        return call.pair(builder.bitcast(mantissa, floats), exponent)

    return types.UniTuple(value, 2)(value), emitter(emit)


@intrinsic
def rounded(typing: Any, value: Any) -> Any:
    """The nearest whole numbers."""

    def emit(call: Call) -> Any:
        floats = call.values[0].type
        name = f"llvm.rint.v{value.count}f{value.dtype.bitwidth}"
        kind = ir.FunctionType(floats, [floats])
        rint = cgutils.get_or_insert_function(call.builder.module, kind, name)
        return call.builder.call(rint, [call.values[0]])

    return value(value), emitter(emit)
