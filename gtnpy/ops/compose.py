"""Composition and intersection."""

from gtnpy.draft import Value
from gtnpy.graph import Graph, wrap
from gtnpy.kernels.compose import FIRST_SORTED, SECOND_SORTED
from gtnpy.kernels.index import ILABEL, OLABEL
from gtnpy.ops import batch
from gtnpy.ops.deferred import Deferred, Lattice
from gtnpy.ops.product import build_product
from gtnpy.ops.results import two_operands
from gtnpy.parallel import operation, with_shortcut
from gtnpy.tape.nodes import record
from gtnpy.topology import LinearTopology

_EITHER = 1 << ILABEL | 1 << OLABEL


def _product(g1: Graph, g2: Graph, first_claims: int, second_claims: int) -> Graph:
    first, second = two_operands(g1, g2)
    left, right, parents = first.topology, second.topology, (first.node, second.node)
    flags = FIRST_SORTED if left.claims & first_claims else 0
    flags |= SECOND_SORTED if right.claims & second_claims else 0
    if type(left) is LinearTopology or type(right) is LinearTopology:
        lattice = Lattice(first, second, flags)
        return wrap(Deferred(lattice, record(lattice, parents)))
    topology, arc_map = build_product(left, right, flags)
    weights = arc_map.forward(first.weights, second.weights)
    return wrap(Value(topology, weights, record(arc_map, parents)))


@operation
@with_shortcut(batch.products)
def compose(g1: Graph, g2: Graph) -> Graph:
    """One path for each pair of paths where the output of `g1` is the input of `g2`.

    It has the input of the first, the output of the second, and the sum of their weights. Epsilons
    are ignored in matching, cycles are fine, and nothing needs sorting. Only nodes on an accepting
    path are kept. With a `linear_graph` the result is deferred: scoring it never builds it.
    """
    return _product(g1, g2, 1 << OLABEL, 1 << ILABEL)


@operation
@with_shortcut(batch.products)
def intersect(g1: Graph, g2: Graph) -> Graph:
    """The strings that both acceptors accept, with summed weights. On transducers, `compose`."""
    return _product(g1, g2, _EITHER, _EITHER)
