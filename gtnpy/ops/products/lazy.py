"""Products that are built only if something looks at their arcs.

The product of a graph with emissions is a lattice of frames x nodes. Its scores and their gradients
need no lattice, since the engine can sweep the operands. So `compose` only notes the operands.

A lazy product can be an operand of another. Its *factors* are then all the built graphs behind it, in
the order in which they joined it, and `chains.py` says how they are connected.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.origins import Origin, look_up
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, wrap
from gtnpy.ops.products.budget import OverBudgetError, within_budget
from gtnpy.ops.products.chains import Chain, chain_of_pair
from gtnpy.tape.arc_maps import IDENTITY, ArcMap, Convert, Scale, fitted
from gtnpy.tape.lazy import Lazy, resolve
from gtnpy.tape.nodes import Gradient, Gradients, Node, Parents, Rule, Tracked, record
from gtnpy.tape.sums import Sum, accumulate, tracked

Build: TypeAlias = Callable[..., tuple[Topology, ArcMap]]  # From the operands' topologies.
_MOST_PRINTED = 1 << 20  # Printing gives up on building a product at about this many arcs.
_DEEPEST = 32  # Lazy products are taken apart by recursion, so one of more steps is built.


class Built(NamedTuple):
    topology: Topology
    weights: Array
    arc_map: ArcMap


class Factored(Lazy):
    """A lazy product's gradient, as the gradients that it gives the factors.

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


class LazyProduct(Rule):
    """Two operands to compose, or one to relabel or scale. It is also its own rule on the tape.

    The operands are kept without their nodes, so that it does not keep their history alive. The one
    on `frames_side` is the emissions, or is lazy itself. That is None for a pair of small graphs.
    """

    __slots__ = (
        "_built",
        "build",
        "chain",
        "conversion",
        "depth",
        "frames_side",
        "needs_arc_gradient",
        "operands",
    )
    takes_lazy = True
    goes_in_step = True

    def __init__(
        self, operands: Sequence[Value], frames_side: int | None, build: Build, chain: Chain | None
    ) -> None:
        self.operands = operands
        self.frames_side = frames_side
        self.build = build
        self.chain = chain  # None for a pair that can be swept as it is.
        self.depth = 1  # How many lazy steps it took.
        if chain is not None and self._has_lazy_operand():
            self.depth += operands[frames_side or 0].product.depth  # type: ignore[attr-defined]
        self.needs_arc_gradient = False  # For any factor but the emissions.
        # For one that scales its operand or changes its precision: the same for a factor's gradient.
        self.conversion: Callable[[Tracked], Tracked] | None = None
        self._built: Built | None = None

    def as_chain(self) -> Chain:
        assert self.frames_side is not None
        return self.chain or chain_of_pair(self.operands, self.frames_side)

    def factors(self) -> Sequence[Value]:
        return self.operands if self.chain is None else self.chain.factors

    def _has_lazy_operand(self) -> bool:
        return isinstance(self.operands[self.frames_side or 0], LazyValue)

    def _joining_order(self) -> Sequence[int]:
        """The operands' sides, in the order of their factors."""
        return (
            (1, 0) if self.frames_side and self._has_lazy_operand() else range(len(self.operands))
        )

    def built(self) -> Built:
        """The lattice, composed in the order written and with GTN's numbering."""
        if self._built is None:
            topology, arc_map = self.build(*[operand.topology for operand in self.operands])
            weights = arc_map.forward(*[operand.weights for operand in self.operands])
            self._built = Built(topology, weights, arc_map)
        return self._built

    def with_emissions(self, emissions: Value) -> "LazyProduct":
        """The same steps, with another graph in the emissions' place. It can only be built."""
        side = self.frames_side or 0
        operands = list(self.operands)
        old = operands[side]
        if isinstance(old, LazyValue):
            operands[side] = LazyValue(old.product.with_emissions(emissions), None)
        else:
            operands[side] = emissions
        return LazyProduct(operands, self.frames_side, self.build, self.chain)

    def _by_operand(
        self, by_factor: Sequence[Any], for_lazy: Callable[[int, "LazyProduct", Any], Any]
    ) -> list[Any]:
        """A built operand gets its own entry, and a lazy one `for_lazy` of its factors' entries."""
        by_operand: list[Any] = [None] * len(self.operands)
        for side in self._joining_order():
            operand = self.operands[side]
            if isinstance(operand, LazyValue):
                count = len(operand.product.factors())
                by_operand[side] = for_lazy(side, operand.product, by_factor[:count])
            else:
                count = 1
                by_operand[side] = by_factor[0]
            by_factor = by_factor[count:]
        return by_operand

    def on_lattice(self, by_factor: Sequence[Array]) -> Array:
        """For each of the lattice's arcs, the sum of some numbers on the factors' arcs behind it."""
        by_operand = self._by_operand(by_factor, lambda _, product, own: product.on_lattice(own))
        arc_map = self.built().arc_map if len(by_operand) == 2 else IDENTITY
        return arc_map.forward(*by_operand)

    def factor_arcs(self) -> Array:
        """A row for each factor: its arc behind each of the lattice's arcs, or -1."""
        if len(self.operands) == 1:
            return _factor_arcs(self.operands[0])
        indexes: Array = self.built().arc_map.indexes  # type: ignore[attr-defined]
        if not self._has_lazy_operand():
            return indexes
        rows = []
        for side in self._joining_order():
            own = _factor_arcs(self.operands[side])
            rows.append(look_up(own, indexes[side]))
        return np.vstack(rows)

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        if self.chain is None and isinstance(delta, Factored):
            return delta.take_parts()
        return self._sum_terms(delta, self._backward_on_lattice)

    def trace(self, delta: Any, parents: Parents) -> Gradients:
        return self._sum_terms(delta, self._trace_on_lattice)

    # These pass no parents, since a gradient that replays with them would lead back to its own node.
    def _backward_on_lattice(self, term: Any) -> Gradients:
        return self.built().arc_map.backward(resolve(term), (None,) * len(self.operands))

    def _trace_on_lattice(self, term: Any) -> Gradients:
        return self.built().arc_map.trace(tracked(term), (None,) * len(self.operands))

    def _sum_terms(self, delta: Any, through: Callable[[Any], Gradients]) -> Gradients:
        totals: list[Gradient | None] = [None] * len(self.operands)
        for term in _terms(delta):
            parts = self._pass_on(term, through) if isinstance(term, Factored) else through(term)
            for side, part in enumerate(parts):
                if part is not None:
                    totals[side] = accumulate(totals[side], part)
        return totals

    def _pass_on(self, term: Factored, through: Callable[[Any], Gradients]) -> Gradients:
        """A lazy operand gets its own factors' parts, as a factored gradient again."""
        parts = term.take_parts()
        if not self._has_lazy_operand():
            return parts
        if self.conversion is not None:
            parts = [_converted(part, self.conversion) for part in parts]

        return self._by_operand(
            parts, lambda side, _, own: Replayed(own, lambda: through(term)[side])
        )


def _factor_arcs(value: Value) -> Array:
    if isinstance(value, LazyValue):
        return value.product.factor_arcs()
    return np.arange(len(value.weights), dtype=np.int32)[None]


def _terms(delta: Any) -> Iterator[Any]:
    if isinstance(delta, Sum):
        for term in delta.terms:
            yield from _terms(term)
    else:
        yield delta


def _converted(part: Gradient | None, conversion: Callable[[Tracked], Tracked]) -> Gradient | None:
    if part is None:
        return None
    result = conversion(tracked(part))
    return result if isinstance(part, Tracked) else result.weights


class LazyValue(Value):
    """The value of a lazy product's graph. Reading its topology or weights builds the lattice."""

    __slots__ = ("product",)

    def __init__(self, product: LazyProduct, node: Node | None) -> None:
        self.product = product
        self.node = node

    @property
    def topology(self) -> Topology:  # type: ignore[override]
        return self.product.built().topology

    @property
    def weights(self) -> Array:  # type: ignore[override]
        return self.product.built().weights

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.product.factors()[0].dtype

    def with_node(self, node: Node | None) -> Value:
        return LazyValue(self.product, node)

    def with_topology(self, change: Callable[[Topology], Topology]) -> Value:
        if extendable_product(self) is None:
            return super().with_topology(change)
        return LazyValue(_view(self, change, self.product.as_chain(), IDENTITY), self.node)

    def summary(self) -> str | None:
        if self.product.frames_side is None or self.product._built is not None:
            return None
        chain = self.product.as_chain()
        emissions = chain.factors[chain.frames[0]].topology
        if emissions.num_arcs <= _MOST_PRINTED:
            with contextlib.suppress(OverBudgetError):
                within_budget(_MOST_PRINTED, self.product.built)
                return None
        sizes = [len(factor.weights) for factor in chain.graph_factors()]
        graphs = ", ".join(f"{size:,}" for size in sizes)
        frames = emissions.num_nodes - 1
        return f"<a product, not built, of {frames:,} frames and graphs of {graphs} arcs>"


def swept_product(value: Value) -> LazyProduct | None:
    """The value's lazy product, if that has emissions."""
    if isinstance(value, LazyValue) and value.product.frames_side is not None:
        return value.product
    return None


def extendable_product(value: Value) -> LazyProduct | None:
    """The same, if the result of another op on it can be lazy too."""
    product = swept_product(value)
    return product if product is not None and product.depth < _DEEPEST else None


def _needs_arc_gradient(value: Value) -> bool:
    """For the operand that is the emissions, or is lazy."""
    return type(value) is LazyValue and value.node is not None and value.product.needs_arc_gradient


def lazy_pair(
    first: Value, second: Value, frames_side: int | None, build: Build, chain: Chain | None = None
) -> Graph:
    """Composes two values of one precision. If either is lazy, `chain` has its factors."""
    product = LazyProduct(
        (first.with_node(None), second.with_node(None)), frames_side, build, chain
    )
    frames, other = (second, first) if frames_side else (first, second)
    if other.node is not None and type(other) is not LazyValue:
        product.needs_arc_gradient = True
    elif chain is not None:
        product.needs_arc_gradient = _needs_arc_gradient(frames) or _needs_arc_gradient(other)
    return wrap(LazyValue(product, record(product, (first.node, second.node))))


def _view(
    value: Value, change: Callable[[Topology], Topology], chain: Chain, arc_map: ArcMap
) -> LazyProduct:
    def build(operand: Topology) -> tuple[Topology, ArcMap]:
        topology = change(operand)
        if topology.origin is None:
            topology.origin = Origin(None, operand)
        return topology, arc_map

    product = LazyProduct((value.with_node(None),), 0, build, chain)
    product.needs_arc_gradient = _needs_arc_gradient(value)
    if isinstance(arc_map, Scale):
        product.conversion = arc_map.of
    return product


def unchanged(topology: Topology) -> Topology:
    return topology


def lazy_view(
    value: Value, change: Callable[[Topology], Topology], chain: Chain, arc_map: ArcMap = IDENTITY
) -> Graph:
    """The result of an op on a lazy product that keeps its arcs, and changes their labels or scale."""
    product = _view(value, change, chain, arc_map)
    return wrap(LazyValue(product, record(product, (value.node,))))


def lazy_in_precision(value: Value, dtype: np.dtype[Any]) -> Value:
    """A lazy product with all its factors converted."""
    assert isinstance(value, LazyValue)
    before = value.dtype

    def build(topology: Topology) -> tuple[Topology, ArcMap]:
        return topology, Convert(np.empty(topology.num_arcs, before), topology.num_arcs, dtype)

    product = LazyProduct(
        (value.with_node(None),), 0, build, value.product.as_chain().in_precision(dtype)
    )
    product.needs_arc_gradient = _needs_arc_gradient(value)
    product.conversion = lambda part: fitted(part, len(part.weights), before)
    return LazyValue(product, record(product, (value.node,)))
