"""Connectionist temporal classification."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import Count, Naturals, checked
from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology, check_size
from gtnpy.criterion.checks import check_target, count_classes
from gtnpy.criterion.kernels import ctc_arcs
from gtnpy.engine import PackedGraphs
from gtnpy.graph import Graph
from gtnpy.list_forms import batched, for_each, operation
from gtnpy.ops.arithmetic import negate
from gtnpy.ops.creations import unweighted
from gtnpy.ops.products.compose import intersect
from gtnpy.ops.scores import forward_score


def packed_ctc_graphs(tokens: Array, lengths: Array, blank: int) -> PackedGraphs:
    """A `ctc_graph` for each target, from their int32 tokens end to end and their int64 lengths."""
    num_nodes = 2 * len(tokens) + len(lengths)
    check_size("ctc_graph", num_nodes, 5 * len(tokens) + len(lengths))
    node_flags = np.empty(num_nodes, np.uint8)
    bounds = np.empty((len(lengths) + 1, 2), np.int64)
    return PackedGraphs(ctc_arcs(tokens, lengths, blank, node_flags, bounds), node_flags, bounds)


def _checked_graph(target: Array, blank: int, num_classes: int | None) -> Graph:
    check_target(target, blank, num_classes)
    packed = packed_ctc_graphs(target, np.array([len(target)]), blank)
    arcs = np.ascontiguousarray(packed.arcs[:, packed.arcs_of(0)])
    return unweighted(Topology(arcs, packed.node_flags, has_failure_arcs=False))


@checked
def ctc_graph(target: Naturals, blank_idx: Count) -> Graph:
    """Accepts each sequence that becomes `target` once repeats are merged and blanks dropped.

    Node 2i + 1 is token i, and the even nodes are the blanks around them. It needs no gradient.
    """
    return _checked_graph(target, blank_idx, None)


def alignment_loss(emissions: Any, alignments: Any) -> Any:
    """Minus the total score of the allowed paths, for graphs or for lists of them."""
    return negate(forward_score(intersect(alignments, emissions)))


def _alignments(log_probs: Graph, target: Array, blank: int) -> Graph:
    return _checked_graph(target, blank, count_classes(log_probs))


def _ctc_losses(log_probs: list[Graph], targets: list[Array], blanks: list[int]) -> list[Graph]:
    return alignment_loss(log_probs, for_each(_alignments, log_probs, targets, blanks))


@operation
@batched(_ctc_losses)
def ctc_loss(log_probs: Graph, target: Naturals, blank_idx: Count) -> Graph:
    """Minus the total score of the paths of `log_probs` that collapse to `target`.

    Nothing is normalised, so the gradient is minus the posteriors. A target that cannot be aligned
    gives inf and a zero gradient. One that holds the blank, or a label beyond a linear graph's
    classes, is a ValueError. The list form takes lists of graphs and of targets.
    """
    return alignment_loss(log_probs, _alignments(log_probs, target, blank_idx))
