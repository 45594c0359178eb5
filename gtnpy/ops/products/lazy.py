"""A product with a graph of frames, which is built only if something looks at its arcs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.ops.products.build import build_product
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import Lazy, resolve
from gtnpy.tape.nodes import Gradient, Gradients, Node, Parents, Rule
from gtnpy.tape.sums import Sum, accumulate, tracked


class Factored(Lazy):
    """A lattice's gradient, as its operands' gradients and a way to work out the rest."""

    __slots__ = ("parts", "replay")

    def __init__(self, parts: Gradients, replay: Callable[[], Gradient | None]) -> None:
        self.parts, self.replay = parts, replay

    def take_parts(self) -> Gradients:
        """The product's node keeps this gradient afterwards, but only to replay it."""
        parts, self.parts = self.parts, ()
        return parts

    def resolve(self) -> Any:
        return resolve(self.replay())


class LazyProduct(Rule):
    """The operands of a deferred product, and the rule of its node on the tape."""

    __slots__ = ("_built", "flags", "frames_side", "needs", "topologies", "weights")
    takes_lazy = True

    def __init__(self, first: Value, second: Value, flags: int, frames_side: int) -> None:
        self.topologies = first.topology, second.topology
        self.weights = first.weights, second.weights
        self.needs = first.node is not None, second.node is not None
        self.flags = flags
        self.frames_side = frames_side
        self._built: tuple[Topology, Array, Gather] | None = None

    def built(self) -> tuple[Topology, Array, Gather]:
        if self._built is None:
            topology, arc_map = build_product(*self.topologies, self.flags)
            self._built = topology, arc_map.forward(*self.weights), arc_map
        return self._built

    def _to_operands(self, delta: Any, parents: Parents, traced: bool) -> Gradients:
        if type(delta) is Factored:
            return delta.take_parts()
        totals: list[Gradient | None] = [None, None]
        for term in delta.terms if isinstance(delta, Sum) else (delta,):
            if isinstance(term, Factored):
                parts = term.take_parts()
            elif traced:
                parts = self.built()[2].trace(tracked(term), parents)
            else:
                parts = self.built()[2].backward(resolve(term), parents)
            for side, part in enumerate(parts):
                if part is not None:
                    totals[side] = accumulate(totals[side], part)
        return totals

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        return self._to_operands(delta, parents, traced=False)

    def trace(self, delta: Any, parents: Parents) -> Gradients:
        return self._to_operands(delta, parents, traced=True)


class Deferred(Value):
    """The value of a deferred product. Reading its topology or weights builds the lattice."""

    __slots__ = ("lattice",)

    def __init__(self, lattice: LazyProduct, node: Node | None) -> None:
        self.lattice = lattice
        self.node = node

    @property
    def topology(self) -> Topology:  # type: ignore[override]
        return self.lattice.built()[0]

    @property
    def weights(self) -> Array:  # type: ignore[override]
        return self.lattice.built()[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.lattice.weights[0].dtype

    def with_node(self, node: Node | None) -> Value:
        return Deferred(self.lattice, node)
