"""The arcs of graphs that are built for every utterance, where Python's cost would show."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.jit.decorators import kernel


@kernel
def ctc(tokens: Array, lengths: Array, blank: int, node_flags: Array, bounds: Array) -> Array:
    """The arcs of a CTC graph for each target, one graph after another.

    Fills in their marks, and the two rows of `bounds`: where each graph's nodes and arcs begin.
    """
    arcs = np.empty((4, 5 * tokens.size + lengths.size), np.int32)
    arc = first = bounds[0, 0] = bounds[1, 0] = 0
    for item, length in enumerate(lengths):
        for node in range(2 * length + 1):
            node_flags[bounds[0, item] + node] = START * (node == 0) + ACCEPT * (
                node >= 2 * length - 1
            )
            token = first + (node >> 1)
            label = tokens[token] if node & 1 else blank
            skips = node & 1 and node > 1 and label != tokens[token - 1]
            for back in range(3 if skips else min(node + 1, 2)):
                arcs[SRC, arc], arcs[DST, arc] = node - back, node
                arcs[ILABEL, arc] = arcs[OLABEL, arc] = label
                arc += 1
        first += length
        bounds[0, item + 1], bounds[1, item + 1] = 2 * first + item + 1, arc
    return arcs
