"""How ops read their operands and make their results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import FLOAT64, Array
from gtnpy.core.distant import DistantValue
from gtnpy.core.origins import Origin
from gtnpy.core.topology import EMPTY, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, snapshots, wrap
from gtnpy.ops.products.chains import Chain
from gtnpy.ops.products.lazy import extendable_product, lazy_in_precision, lazy_view
from gtnpy.tape.arc_maps import IDENTITY, ArcMap, Convert, Gather, converted, one_weight
from gtnpy.tape.nodes import Rule, record, recording

SAFE_TO_ADD = 1e290  # Sums along paths are in float64.


def in_precision(value: Value, dtype: np.dtype[Any]) -> Value:
    if value.dtype == dtype:
        return value
    if extendable_product(value) is not None:
        return lazy_in_precision(value, dtype)
    if type(value) is DistantValue:
        size = value.topology.num_arcs
        node = record(Convert(np.empty(size, value.dtype), size, dtype), (value.node,))
        return value.changed(lambda weights: weights.astype(dtype), node)
    convert = Convert(value.weights, len(value.weights), dtype)
    return Value(value.topology, convert.forward(value.weights), record(convert, (value.node,)))


def in_double(value: Value) -> Value:
    return in_precision(value, FLOAT64)


def checked_operand(graph: Graph, name: str = "g") -> Value:
    """A snapshot, for an op that cannot honour failure arcs."""
    value = snapshot(graph)
    refuse_failure(value.topology, name)
    return value


def refuse_failure(topology: Topology, name: str) -> None:
    if topology.has_failure():
        problem = (
            "has failure arcs, which have a meaning only in the second graph of compose or "
            "intersect; compose another graph with it first, and use that result here"
        )
        raise ArgumentError(ValueError, problem, name)


def finite_operand(graph: Graph, subtracts: bool = False) -> Value:
    """`checked_operand`, for an op that has no answer for NaN or +inf, or for a sum that overflows.

    Overflowing to -inf does no harm unless the op `subtracts` one sum from another.
    """
    value = checked_operand(graph)
    weights = value.weights
    limit = SAFE_TO_ADD if weights.dtype == FLOAT64 else np.inf
    is_wrong = ~(weights < limit)
    if subtracts:
        is_wrong |= (weights < -limit) & (weights > -np.inf)
    if is_wrong.any():
        arc = is_wrong.argmax()
        why = ", so large that sums could overflow" if np.isfinite(weights[arc]) else ""
        raise ArgumentError(ValueError, f"has the weight {weights[arc]}, on arc {arc}{why}", "g")
    return value


def operands(graphs: Sequence[Graph]) -> list[Value]:
    """Snapshots in one precision: float64 if any of them is."""
    values = snapshots(graphs)
    if len({value.dtype for value in values}) > 1:
        return [in_double(value) for value in values]
    return values


def two_operands(g1: Graph, g2: Graph) -> tuple[Value, Value]:
    """`operands`, without the lists."""
    first = snapshot(g1)
    second = snapshot(g2)
    if first.dtype is not second.dtype and first.dtype != second.dtype:
        return in_double(first), in_double(second)
    return first, second


def needs_gradient(value: Value) -> bool:
    """Whether an op's result will have a history through this operand."""
    return value.node is not None and recording.get()


def _note_origin(topology: Topology, arc_map: ArcMap, values: Sequence[Value]) -> None:
    if topology is not EMPTY and (arc_map is IDENTITY or type(arc_map) is Gather):
        indexes = arc_map.indexes if isinstance(arc_map, Gather) else None
        topology.origin = Origin(indexes, *[value.topology for value in values])


def from_arc_map(topology: Topology, arc_map: ArcMap, *values: Value) -> Graph:
    """The result of an op whose weights are sums of its operands'. The map gives the gradient too."""
    weights = []
    nodes = []
    for value in values:  # On small graphs, two comprehensions would cost a tenth of the op.
        weights.append(value.weights)
        nodes.append(value.node)
    if topology is not values[0].topology and topology.origin is None:
        _note_origin(topology, arc_map, values)
    return wrap(Value(topology, arc_map.forward(*weights), record(arc_map, nodes)))


def from_rule(topology: Topology, weights: Array | float, rule: Rule, *values: Value) -> Graph:
    """The result of any other op, from its gradient rule and its weights.

    They are one number, or an array of any shape, and take the precision of the first operand.
    """
    dtype = values[0].dtype
    if isinstance(weights, float):
        own = one_weight(weights, dtype)
    else:
        own = converted(weights.reshape(-1), weights.size, dtype)
    nodes = (values[0].node,) if len(values) == 1 else [value.node for value in values]
    return wrap(Value(topology, own, record(rule, nodes)))


def relabelled(
    graph: Graph, change: Callable[[Topology], Topology], show: Callable[[Chain], Chain]
) -> Graph:
    """The result of an op that changes only labels: by `change`, or for a lazy product by `show`."""
    value = snapshot(graph)
    product = extendable_product(value)
    if product is not None:
        return lazy_view(value, change, show(product.as_chain()))
    topology = change(value.topology)
    if type(value) is DistantValue and topology is value.topology:
        return wrap(value.with_node(record(IDENTITY, (value.node,))))
    return from_arc_map(topology, IDENTITY, value)
