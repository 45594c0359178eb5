"""Connectionist temporal classification."""

import numpy as np

from gtnpy.arguments import FLOAT32, Count, Naturals, checked
from gtnpy.draft import Value
from gtnpy.graph import Graph, wrap
from gtnpy.kernels import shapes
from gtnpy.kernels.jit import Array
from gtnpy.ops.arithmetic import negate
from gtnpy.ops.compose import intersect
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation
from gtnpy.topology import Topology, check_size


def _ctc_graph(target: Array, blank: int, dtype: np.dtype[np.floating]) -> Graph:
    check_size("ctc_graph", 2 * len(target) + 1, 5 * len(target) + 1)
    marks = np.empty(2 * len(target) + 1, np.uint8)
    arcs = shapes.ctc(target, blank, marks)
    return wrap(Value(Topology(arcs, marks), np.zeros(arcs.shape[1], dtype), None))


@checked
def ctc_graph(target: Naturals, blank_idx: Count) -> Graph:
    """Accepts each sequence that becomes `target` once repeats are merged and blanks dropped.

    Node 2i + 1 is token i, and the even nodes are the blanks around them. It needs no gradient.
    """
    return _ctc_graph(target, blank_idx, FLOAT32)


@operation
def ctc_loss(log_probs: Graph, target: Naturals, blank_idx: Count) -> Graph:
    """Minus the total score of the paths of `log_probs` that collapse to `target`.

    Nothing is normalised, so the gradient is minus the posteriors. A target that cannot be aligned
    gives inf and a zero gradient. The list form takes lists of graphs and of targets.
    """
    alignments = _ctc_graph(target, blank_idx, log_probs.dtype)
    return negate(forward_score(intersect(alignments, log_probs)))
