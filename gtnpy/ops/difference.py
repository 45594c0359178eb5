"""The strings of one graph that another does not accept."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, EPSILON, FAILURE, OLABEL, START
from gtnpy.core.topology import Topology, is_acceptor
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.ops.optimize.determinize import determinize
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import checked_operand
from gtnpy.parallel import operation


@operation
def difference(g1: Graph, g2: Graph) -> Graph:
    """The paths of `g1` whose output the acceptor `g2` does not accept. Its weights play no part."""
    labels, excluded = (
        np.unique(checked_operand(g1, "g1").topology.arcs[OLABEL]),
        checked_operand(g2, "g2").topology,
    )
    if not is_acceptor(excluded):
        raise ArgumentError(ValueError, "must be an acceptor; project it first", "g2")
    unweighted = wrap(Value(excluded, np.zeros(excluded.num_arcs, np.float32), None))
    shape = snapshot(determinize(unweighted, semiring="tropical")).topology

    # Its complement: a label that a node lacks leads to one more node, which accepts anything.
    labels, nodes = labels[labels != EPSILON], np.arange(shape.num_nodes)
    extra: list[tuple[Any, ...]] = [
        (nodes, len(nodes), FAILURE, FAILURE),
        (len(nodes), len(nodes), labels, labels),
    ]
    arcs = np.hstack(
        [shape.arcs, *(np.array(np.broadcast_arrays(*part), np.int32) for part in extra)]
    )
    node_flags = np.append(
        shape.node_flags ^ ACCEPT, np.uint8(ACCEPT if len(nodes) else START | ACCEPT)
    )
    return compose(
        g1, wrap(Value(Topology(arcs, node_flags), np.zeros(arcs.shape[1], np.float32), None))
    )
