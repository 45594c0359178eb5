"""The arcs of graphs that are built for every utterance, where Python's cost would show."""

import numpy as np

from gtnpy.kernels.index import ACCEPT, DST, ILABEL, OLABEL, SRC, START
from gtnpy.kernels.jit import Array, kernel


@kernel
def ctc(target: Array, blank: int, marks: Array) -> Array:
    """Fills in the marks of 2 * len(target) + 1 nodes, and returns the arcs."""
    size = 2 * marks.size - 1
    for i in range(1, target.size):
        size += target[i] != target[i - 1]
    arcs = np.empty((4, size), np.int32)
    arc = 0
    for node in range(marks.size):
        marks[node] = START * (node == 0) + ACCEPT * (node >= marks.size - 2)
        label = target[node >> 1] if node & 1 else blank
        skips = node & 1 and node > 1 and label != target[(node >> 1) - 1]
        for back in range(3 if skips else min(node + 1, 2)):
            arcs[SRC, arc], arcs[DST, arc] = node - back, node
            arcs[ILABEL, arc] = arcs[OLABEL, arc] = label
            arc += 1
    return arcs
