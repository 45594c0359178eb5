"""The arcs of RNN-T's lattice, which is built anew for every utterance."""

import numpy as np

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.jit.decorators import kernel


@kernel
def lattice_arcs(num_frames: int, target: Array, blank: int) -> Array:
    """The arcs in order of source. Node t * (len(target) + 1) + u has emitted u labels by frame t.

    A node has a blank to the next frame and then an arc with the next label, where those lead
    anywhere. In the last frame only the last node has a blank, which leads to the accept node.
    """
    width = target.size + 1
    accept_node = num_frames * width
    num_blanks = (num_frames - 1) * width + 1
    arcs = np.empty((4, num_blanks + num_frames * target.size), np.int32)
    arc = 0
    for t in range(num_frames):
        for u in range(width):
            node = t * width + u
            if t < num_frames - 1 or u == target.size:
                arcs[SRC, arc] = node
                arcs[DST, arc] = min(node + width, accept_node)
                arcs[ILABEL, arc] = blank
                arcs[OLABEL, arc] = blank
                arc += 1
            if u < target.size:
                label = target[u]
                arcs[SRC, arc] = node
                arcs[DST, arc] = node + 1
                arcs[ILABEL, arc] = label
                arcs[OLABEL, arc] = label
                arc += 1
    return arcs
