"""Connectionist temporal classification."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, Naturals, checked
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.core.topology import check_size
from gtnpy.criterion import kernels as shapes
from gtnpy.criterion.checks import check_target, count_classes
from gtnpy.graph import Graph, promised
from gtnpy.ops.arithmetic import negate
from gtnpy.ops.batch import Frames, Packed, batch_of
from gtnpy.ops.products.compose import intersect
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation, with_shortcut


def ctc_graphs(tokens: Array, lengths: Array, blank: int) -> list[Graph]:
    """A `ctc_graph` for each target, from their int32 tokens end to end and their int64 lengths."""
    check_size("ctc_graph", 2 * len(tokens) + len(lengths), 5 * len(tokens) + len(lengths))
    node_flags = np.empty(2 * len(tokens) + len(lengths), np.uint8)
    bounds = np.empty((2, len(lengths) + 1), np.int64)
    arcs = shapes.ctc(tokens, lengths, blank, node_flags, bounds)
    return promised(Packed(arcs, node_flags, np.zeros(arcs.shape[1], FLOAT32), bounds))


@checked
def ctc_graph(target: Naturals, blank_idx: Count) -> Graph:
    """Accepts each sequence that becomes `target` once repeats are merged and blanks dropped.

    Node 2i + 1 is token i, and the even nodes are the blanks around them. It needs no gradient.
    """
    check_target(target, blank_idx, None)
    return ctc_graphs(target, np.array([len(target)]), blank_idx)[0]


def alignment_loss(emissions: Any, alignments: Any) -> Any:
    """Minus the total score of the allowed paths, for graphs or for lists of them."""
    return negate(forward_score(intersect(alignments, emissions)))


def _all_at_once(_: Any, emissions: Sequence[Graph], targets: Sequence[Array], blank: Any) -> Any:
    frames = batch_of(emissions, Frames)
    if frames is None or len(targets) != len(emissions) or not isinstance(blank, int):
        return None
    tokens = np.concatenate(targets)
    try:
        check_target(tokens, blank, frames.num_classes)
    except ArgumentError:
        return None  # Item by item, the error says which.
    lengths = np.array([len(target) for target in targets])
    return alignment_loss(emissions, ctc_graphs(tokens, lengths, blank))


@operation
@with_shortcut(_all_at_once)
def ctc_loss(log_probs: Graph, target: Naturals, blank_idx: Count) -> Graph:
    """Minus the total score of the paths of `log_probs` that collapse to `target`.

    Nothing is normalised, so the gradient is minus the posteriors. A target that cannot be aligned
    gives inf and a zero gradient. One that holds the blank, or a label beyond a linear graph's
    classes, is a ValueError. The list form takes lists of graphs and of targets.
    """
    check_target(target, blank_idx, count_classes(log_probs))
    alignments = ctc_graphs(target, np.array([len(target)]), blank_idx)[0]
    return alignment_loss(log_probs, alignments)
