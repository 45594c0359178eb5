"""The strings of one graph that another does not accept, by composing with the complement."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, EPSILON, FAILURE, OLABEL, START, Array
from gtnpy.core.topology import Topology, is_acceptor
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.creations import unweighted
from gtnpy.ops.optimize.determinize import determinize
from gtnpy.ops.products.compose import compose
from gtnpy.ops.results import checked_operand


@operation
def difference(g1: Graph, g2: Graph) -> Graph:
    """The paths of `g1` whose output is not a string that `g2` accepts.

    Epsilons are ignored in matching. Gradients reach `g1`.

    Args:
        g1: Any graph without failure arcs.
        g2: An acceptor. Its weights play no part.
    """
    olabels = np.unique(checked_operand(g1, "g1").topology.arcs[OLABEL])
    excluded = checked_operand(g2, "g2").topology
    if not is_acceptor(excluded):
        raise ArgumentError(
            ValueError, "must be an acceptor; call project_input or project_output on it", "g2"
        )
    deterministic = snapshot(determinize(unweighted(excluded), semiring="tropical")).topology
    alphabet = olabels[olabels != EPSILON]
    return compose(g1, unweighted(_complement(deterministic, alphabet)))


def _complement(acceptor: Topology, alphabet: Array) -> Topology:
    """Accepts the strings over `alphabet` that a deterministic acceptor does not.

    A label that a node lacks leads, by a failure arc, to a new sink node that accepts anything.
    """
    sink = acceptor.num_nodes
    failure_arcs = np.broadcast_arrays(np.arange(sink), sink, FAILURE, FAILURE)
    sink_loops = np.broadcast_arrays(sink, sink, alphabet, alphabet)
    arcs = np.hstack(
        (acceptor.arcs, np.array(failure_arcs, np.int32), np.array(sink_loops, np.int32))
    )
    sink_flags = ACCEPT if acceptor.num_nodes else START | ACCEPT
    node_flags = np.append(acceptor.node_flags ^ ACCEPT, np.uint8(sink_flags))
    return Topology(arcs, node_flags)
