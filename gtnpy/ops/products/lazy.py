"""Products that are built only if something looks at their arcs.

The product of a graph with emissions is a lattice of frames x nodes. Its scores and their gradients
need no lattice, since the engine can sweep the operands. So `compose` only notes the operands.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, wrap
from gtnpy.ops.products.build import SortedRows, build_product
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import Lazy, resolve
from gtnpy.tape.nodes import Gradient, Gradients, Node, Parents, Rule, record
from gtnpy.tape.sums import Sum, accumulate, tracked


class Operands:
    """One side of a batch of products. With no nodes, it does not keep their history alive."""

    __slots__ = ("topologies", "weights")

    def __init__(self, topologies: list[Topology], weights: list[Array]) -> None:
        self.topologies = topologies
        self.weights = weights


class LazyProduct:
    """A batch of products, of which item i composes the two operands number i. One is a batch of one.

    `frames_side` says which operand is the emissions. It is None for a batch of small graphs.
    """

    __slots__ = ("dtype", "frames_side", "sides", "sorted_rows")

    def __init__(
        self, sides: tuple[Operands, Operands], frames_side: int | None, sorted_rows: SortedRows
    ) -> None:
        self.sides = sides
        self.dtype = sides[0].weights[0].dtype
        self.frames_side = frames_side
        self.sorted_rows = sorted_rows


def operands_of(values: Sequence[Value]) -> Operands:
    return Operands([value.topology for value in values], [value.weights for value in values])


def item_graph(product: LazyProduct, index: int, first: Value, second: Value) -> Graph:
    """The result for one item, whose operands had these values."""
    graph_operand = first if product.frames_side else second
    item = ProductItem(product, index, graph_operand.node is not None)
    return wrap(LazyValue(item, record(item, (first.node, second.node))))


class Built(NamedTuple):
    topology: Topology
    weights: Array
    arc_map: Gather


class Factored(Lazy):
    """A lazy product's gradient, as the gradients that it gives the operands.

    That is all that `backward` needs. Subclasses can also `resolve` it, on the built lattice.
    """

    __slots__ = ("parts",)
    parts: Gradients

    def take_parts(self) -> Gradients:
        """The product's node keeps this gradient afterwards, but only to resolve it."""
        parts = self.parts
        self.parts = ()
        return parts


class Replayed(Factored):
    __slots__ = ("replay",)

    def __init__(self, parts: Gradients, replay: Callable[[], Gradient | None]) -> None:
        self.parts = parts
        self.replay = replay

    def resolve(self) -> Any:
        return resolve(self.replay())


class ProductItem(Rule):
    """One product of a batch. It is also the rule of that product's node on the tape."""

    __slots__ = ("_built", "index", "needs_arc_gradient", "product")
    takes_lazy = True
    goes_in_step = True

    def __init__(self, product: LazyProduct, index: int, needs_arc_gradient: bool) -> None:
        self.product = product
        self.index = index
        self.needs_arc_gradient = needs_arc_gradient  # For the operand that is not the emissions.
        self._built: Built | None = None

    def operands(self) -> list[Value]:
        index = self.index
        return [
            Value(side.topologies[index], side.weights[index], None) for side in self.product.sides
        ]

    def built(self) -> Built:
        """The lattice, with GTN's numbering."""
        if self._built is None:
            first, second = self.operands()
            topology, arc_map = build_product(
                first.topology, second.topology, self.product.sorted_rows
            )
            self._built = Built(topology, arc_map.forward(first.weights, second.weights), arc_map)
        return self._built

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        if isinstance(delta, Factored):
            return delta.take_parts()
        return self._sum_terms(
            delta, lambda term: self.built().arc_map.backward(resolve(term), parents)
        )

    def trace(self, delta: Any, parents: Parents) -> Gradients:
        return self._sum_terms(
            delta, lambda term: self.built().arc_map.trace(tracked(term), parents)
        )

    def _sum_terms(self, delta: Any, through_lattice: Callable[[Any], Gradients]) -> Gradients:
        totals: list[Gradient | None] = [None, None]
        for term in delta.terms if isinstance(delta, Sum) else (delta,):
            parts = term.take_parts() if isinstance(term, Factored) else through_lattice(term)
            for side, part in enumerate(parts):
                if part is not None:
                    totals[side] = accumulate(totals[side], part)
        return totals


class LazyValue(Value):
    """The value of a lazy product's graph. Reading its topology or weights builds the lattice."""

    __slots__ = ("item",)

    def __init__(self, item: ProductItem, node: Node | None) -> None:
        self.item = item
        self.node = node

    @property
    def topology(self) -> Topology:  # type: ignore[override]
        return self.item.built().topology

    @property
    def weights(self) -> Array:  # type: ignore[override]
        return self.item.built().weights

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.item.product.dtype

    def with_node(self, node: Node | None) -> Value:
        return LazyValue(self.item, node)
