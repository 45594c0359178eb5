"""Exact removal of epsilon arcs, by Mohri's algorithm.

That algorithm gives nodes final weights, which a Graph does not have. So here the weight of a route
to acceptance goes onto the last arc of each path.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.core.topology import Topology, epsilon_arcs
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.distances.distances import Semiring
from gtnpy.ops.epsilons.closure import NO_ROUTE, Closure, closure_of, is_epsilon
from gtnpy.ops.epsilons.closure_kernels import NO_ARC
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import finite_operand, from_arc_map
from gtnpy.tape.arc_maps import Gather


class _Arcs(NamedTuple):
    """Some arcs of the result, and the three parts of each one's weight."""

    arcs: Array
    indexes: Array  # As in Closure: the arc that it copies, and the route before that.
    endings: Array  # The route to acceptance after it, or NO_ROUTE.


def _copies_into(closure: Closure, replaced: Array, final: int) -> _Arcs:
    """Copies of the arcs into the nodes in the mask `replaced`, which end at the node `final`."""
    originals = np.flatnonzero(replaced.take(closure.arcs[DST]))
    arcs = closure.arcs.take(originals, axis=1)
    endings = closure.endings.take(arcs[DST])
    arcs[DST] = final
    return _Arcs(arcs, closure.indexes.take(originals, axis=1), endings)


def _arc_for_empty_string(closure: Closure, start: int, final: int) -> _Arcs:
    last_route = len(closure.routes.weights) - 1
    indexes = np.array([[NO_ARC], [last_route]], np.int32)
    return _Arcs(epsilon_arcs(start, final), indexes, np.array([NO_ROUTE], np.int32))


def _place_endings(closure: Closure) -> tuple[list[_Arcs], Array]:
    """The result's arcs and node flags.

    A node's route to acceptance goes on the arcs into that node. If paths also begin at the node or
    go on from it, the route goes on copies of those arcs instead, which lead to a new accept node.
    """
    has_ending = closure.endings != NO_ROUTE
    is_start = closure.node_flags & START != 0
    has_arc_out = np.zeros(len(is_start), bool)
    has_arc_out[closure.arcs[SRC]] = True
    in_place = has_ending & ~has_arc_out & ~is_start
    own_endings = np.where(in_place, closure.endings, NO_ROUTE).take(closure.arcs[DST])
    final = len(is_start)
    copies = _copies_into(closure, has_ending & ~in_place, final)
    parts = [_Arcs(closure.arcs, closure.indexes, own_endings), copies]

    starts_that_end = np.flatnonzero(has_ending & is_start)
    new_flags = []
    if len(copies.endings) or len(starts_that_end):
        new_flags.append(ACCEPT)
    if len(starts_that_end):
        start = int(starts_that_end[0])
        if (closure.arcs[DST] == start).any():
            # Longer paths must not take the empty string's arc, so it needs a start of its own.
            start = final + 1
            new_flags.append(START)
        parts.append(_arc_for_empty_string(closure, start, final))
    old_flags = np.where(in_place, closure.node_flags | ACCEPT, closure.node_flags)
    return parts, np.append(old_flags, np.array(new_flags, np.uint8))


def _weighted(closure: Closure, parts: list[_Arcs], node_flags: Array) -> Graph:
    """The graph of these arcs. A Gather adds two weights, so three take two of them."""
    arcs = np.concatenate([part.arcs for part in parts], axis=1)
    topology = Topology(arcs, node_flags, has_failure_arcs=False)
    num_routes = len(closure.routes.weights)

    indexes = np.concatenate([part.indexes for part in parts], axis=1)
    arc_map = Gather(indexes, len(closure.operand.weights), num_routes)
    without_endings = snapshot(from_arc_map(topology, arc_map, closure.operand, closure.routes))

    each_arc = np.arange(topology.num_arcs, dtype=np.int32)
    endings = np.concatenate([part.endings for part in parts])
    arc_map = Gather(np.stack((each_arc, endings)), topology.num_arcs, num_routes)
    return from_arc_map(topology, arc_map, without_endings, closure.routes)


@operation
def remove_epsilon(g: Graph, *, semiring: Semiring = "log") -> Graph:
    """A graph that scores each pair of strings as `g` does, with no arc that is epsilon on both sides.

    Only the empty string can need such an arc to hold its score, and then keeps one. Nodes on no
    accepting path are dropped. Gradients reach `g`.

    Args:
        g: Any graph without failure arcs. It may have cycles of epsilons.
        semiring: How the scores of several paths become one: "log" adds their probabilities, and
            "tropical" keeps the best.

    Raises:
        ValueError: If a weight is NaN or +inf, or the sum over a cycle of epsilons diverges.
    """
    value = snapshot(trimmed(finite_operand(g)))
    if not is_epsilon(value.topology.arcs).any():
        return wrap(value)
    closure = closure_of(value, semiring)
    parts, node_flags = _place_endings(closure)
    result = _weighted(closure, parts, node_flags)
    if np.count_nonzero(node_flags & START) > 1:
        # A start node whose only string was the empty one may have handed that to another.
        return trimmed(snapshot(result))
    return result
