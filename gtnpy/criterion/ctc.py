"""Connectionist temporal classification."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, Finite, Naturals, checked
from gtnpy.core.constants import DST, Array
from gtnpy.core.topology import Topology, check_size
from gtnpy.core.values import Value
from gtnpy.criterion.checks import check_target, count_classes
from gtnpy.criterion.kernels import ctc_arcs
from gtnpy.engine import PackedGraphs
from gtnpy.graph import Graph, snapshot, wrap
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
    """The acceptor of a transcript's CTC alignments.

    It accepts each sequence that becomes `target` once repeats are merged and blanks dropped. Node
    2i + 1 is token i, and the even nodes are the blanks around them. It has no epsilon arcs, its
    weights are 0, and it needs no gradient.

    Args:
        target: The transcript's tokens, as integers.
        blank_idx: The blank's class.
    """
    return _checked_graph(target, blank_idx, None)


def alignment_loss(emissions: Any, alignments: Any) -> Any:
    """Minus the total score of the allowed paths, for graphs or for lists of them."""
    return negate(forward_score(intersect(alignments, emissions)))


def delay_weights(dst: Array, num_tokens: Any, num_frames: Any, delay_penalty: float) -> Array:
    """For the arcs of a `ctc_graph`, so that a token which begins at frame t of T gains d (T // 2 - t).

    A token's t is the number of frames that it waits. So each frame pays d for each token that is still
    waiting, and gains its share of the constant. The counts are numbers, or arrays like `dst`.
    """
    num_waiting = num_tokens - (dst + 1) // 2
    constant = num_tokens * (num_frames // 2) / np.maximum(num_frames, 1)
    return delay_penalty * (constant - num_waiting)


def _alignments(log_probs: Graph, target: Array, blank: int, delay_penalty: float) -> Graph:
    num_classes = count_classes(log_probs)
    graph = _checked_graph(target, blank, num_classes)
    if not delay_penalty:
        return graph
    if num_classes is None:
        problem = "must be a linear_graph or an emissions_graph, for a delay penalty"
        raise ArgumentError(ValueError, problem, "log_probs")
    topology = snapshot(graph).topology
    num_frames = log_probs.num_nodes() - 1
    weights = delay_weights(topology.arcs[DST], len(target), num_frames, delay_penalty)
    return wrap(Value(topology, weights.astype(log_probs.dtype), None))


def _ctc_losses(log_probs: list[Graph], *lists: list[Any], delay_penalty: float) -> list[Graph]:
    alignments = for_each(_alignments, log_probs, *lists, delay_penalty=delay_penalty)
    return alignment_loss(log_probs, alignments)


@operation
@batched(_ctc_losses)
def ctc_loss(
    log_probs: Graph, target: Naturals, blank_idx: Count, *, delay_penalty: Finite = 0.0
) -> Graph:
    """The CTC loss: minus the total score of the paths that give the target.

    A path gives the target once its repeats are merged and its blanks dropped. Nothing is
    normalised, so the gradient is minus the posteriors. The list form takes lists of graphs and of
    targets.

    Args:
        log_probs: A graph of frames x classes, as `emissions_graph` makes.
        target: The transcript's tokens, as integers.
        blank_idx: The blank's class.
        delay_penalty: With a penalty of d, a token whose first frame is t, of T, gains d * (T // 2
            - t).

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient.

    Raises:
        ValueError: If the target holds the blank, or a label beyond the classes.
    """
    return alignment_loss(log_probs, _alignments(log_probs, target, blank_idx, delay_penalty))
