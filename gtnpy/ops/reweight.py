"""Weight pushing, which starts from each node's distance to the accept nodes."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.topology import Topology, epsilon_arcs
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.arithmetic import scale
from gtnpy.ops.distances.distances import Distances, Semiring
from gtnpy.ops.results import finite_operand, from_arc_map, from_rule, in_double, in_precision
from gtnpy.tape.arc_maps import Gather, Segments


def _with_free_ends(value: Value) -> Value:
    """The same paths, where no arc enters a start node, or leaves an accept node that is no start.

    Pushing needs that, because a Graph has no initial or final weights to take what is left over.
    """
    topology = value.topology
    parts = [topology.arcs]
    node_flags = topology.node_flags
    if (node_flags.take(topology.arcs[DST]) & START).any():
        new_start = len(node_flags)
        parts.append(epsilon_arcs(new_start, topology.nodes_with(START)))
        node_flags = np.append(node_flags & ACCEPT, np.uint8(START))
    only_accepts = node_flags == ACCEPT
    if only_accepts.take(topology.arcs[SRC]).any():
        new_accept = len(node_flags)
        parts.append(epsilon_arcs(np.flatnonzero(only_accepts), new_accept))
        node_flags = np.append(np.where(only_accepts, 0, node_flags), np.uint8(ACCEPT))
    arcs = np.concatenate(parts, axis=1)
    arc_map = Segments([0], [topology.num_arcs], arcs.shape[1])
    return snapshot(from_arc_map(Topology(arcs, node_flags), arc_map, value))


def _plus_potentials(value: Value, potentials: Graph, nodes: Array) -> Value:
    """Adds to each arc's weight the potential of its entry in `nodes`, unless that is negative."""
    topology = value.topology
    each_arc = np.arange(topology.num_arcs, dtype=np.int32)
    arc_map = Gather(np.stack((each_arc, nodes)), topology.num_arcs, topology.num_nodes)
    return snapshot(from_arc_map(topology, arc_map, value, snapshot(potentials)))


@operation
def push(g: Graph, *, semiring: Semiring = "log") -> Graph:
    """A copy of a graph with its weights moved as early as they can go. Each path keeps its score.

    If a start node is entered, or an accept node left, epsilon arcs from a new start or into a new
    accept node hold its weight. They come after the old arcs. Gradients reach `g`.

    Args:
        g: Any graph without failure arcs.
        semiring: With "log", the paths from each node but a start then add up to probability 1.
            With "tropical", the best of them scores 0.

    Raises:
        ValueError: If a weight is NaN or +inf, or the sum over a cycle diverges.
    """
    value = in_double(_with_free_ends(finite_operand(g, subtracts=True)))
    topology = value.topology
    distances = Distances(topology, value.weights, semiring, to_accept=True)
    potentials = from_rule(distances.topology, distances.weights, distances, value)
    # Start nodes keep the paths' total weight, and nodes that lead nowhere have none to move.
    is_fixed = (topology.node_flags & START != 0) | (distances.weights == -np.inf)
    nodes = np.where(is_fixed, -1, np.arange(topology.num_nodes, dtype=np.int32))
    # Each weight becomes weight + potential[dst] - potential[src].
    value = _plus_potentials(value, potentials, nodes.take(topology.arcs[DST]))
    value = _plus_potentials(value, scale(potentials, -1), nodes.take(topology.arcs[SRC]))
    return wrap(in_precision(value, g.dtype))
