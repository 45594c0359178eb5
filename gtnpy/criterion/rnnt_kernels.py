"""The arcs of RNN-T's lattice, which is built anew for every utterance."""

import numpy as np

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.jit.decorators import kernel


@kernel
def grid(frames: int, target: Array, blank: int) -> Array:
    """RNN-T's lattice. Node t * (len(target) + 1) + u has emitted u labels by frame t.

    Its arcs are a blank to the next frame and then the next label, where those lead anywhere. The
    last node's blank leads to one more node.
    """
    width = target.size + 1
    arcs = np.empty((4, (frames - 1) * width + frames * target.size + 1), np.int32)
    arc = 0
    for t in range(frames):
        for u in range(width):
            node, more = t * width + u, u < target.size
            if t < frames - 1 or not more:
                arcs[SRC, arc], arcs[DST, arc] = node, min(node + width, frames * width)
                arcs[ILABEL, arc] = arcs[OLABEL, arc] = blank
                arc += 1
            if more:
                arcs[SRC, arc], arcs[DST, arc] = node, node + 1
                arcs[ILABEL, arc] = arcs[OLABEL, arc] = target[u]
                arc += 1
    return arcs
