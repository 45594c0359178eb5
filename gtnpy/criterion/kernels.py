"""CTC's graphs, written out directly, which is far quicker than composing the topology."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.engine.kernels.planning import FIRST_ARC, FIRST_NODE
from gtnpy.jit.decorators import i64, kernel


@kernel
def ctc_arcs(tokens: Array, lengths: Array, blank: int, node_flags: Array, bounds: Array) -> Array:
    """The arcs of a graph for each target, one graph after another. Spare columns may follow them.

    It fills in `node_flags` and `bounds`, as `PackedGraphs` has them.
    """
    arcs = np.empty((4, 5 * tokens.size + lengths.size), np.int32)
    first_token = 0
    first_node = 0
    arc = 0
    for item in range(lengths.size):
        bounds[item, FIRST_NODE] = first_node
        bounds[item, FIRST_ARC] = arc
        num_nodes = 2 * lengths[item] + 1
        for node in range(num_nodes):
            node_flags[first_node + node] = ACCEPT if node >= num_nodes - 2 else 0
            token = first_token + node // 2
            is_token = node % 2 == 1
            label = i64(tokens[token]) if is_token else blank
            # A node has a loop, an arc from the node before, and one that skips a blank between
            # two tokens that differ.
            farthest_back = min(node, 1)
            if is_token and node > 1 and label != tokens[token - 1]:
                farthest_back = 2
            for back in range(farthest_back + 1):
                arcs[SRC, arc] = node - back
                arcs[DST, arc] = node
                arcs[ILABEL, arc] = label
                arcs[OLABEL, arc] = label
                arc += 1
        node_flags[first_node] |= START
        first_token += lengths[item]
        first_node += num_nodes
    bounds[lengths.size, FIRST_NODE] = first_node
    bounds[lengths.size, FIRST_ARC] = arc
    return arcs
