"""Star temporal classification, for transcripts with tokens missing.

A star stands for a set of tokens that may be inserted. Stars become extra columns of the emissions,
so the target's graph needs one arc for each star rather than one for each token in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.arguments import Count, Naturals, Number
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.criterion.checks import check_target
from gtnpy.criterion.ctc import alignment_loss
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.criterion.topologies import Arcs, transducer
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import batched, for_each, operation
from gtnpy.ops.results import from_rule
from gtnpy.tape.smooth import SmoothRule

DEFAULT_PENALTY = math.log(0.5)
_BLANK_COLUMN = 0


class _StarColumns(SmoothRule):
    """From frames x classes to the columns that a target with these distinct `tokens` needs.

    They are, in order: the blank; each of the tokens; "any token but" each of them; "any token".
    The stars are log-sum-exps, so their derivatives are softmaxes over the same classes.
    """

    def __init__(self, scores: Array, tokens: Array, blank: int) -> None:
        self.tokens = tokens
        self.copied_classes = np.append(blank, tokens)

        candidates = scores.copy()
        candidates[:, blank] = -np.inf
        self.probabilities, any_token = softmax(candidates)

        # "Any token but k" is "any token" times the share that k leaves. That share may be lost to
        # rounding if k is the frame's best token, so the others are then added up instead.
        best = candidates.argmax(axis=1)
        candidates[np.arange(len(best)), best] = -np.inf
        self.probabilities_without_best, any_but_best = softmax(candidates)
        self.is_best = best[:, None] == tokens
        # The derivatives divide by this, so inf drops the best token's term from them.
        self.share_left = np.where(self.is_best, np.inf, 1 - self.probabilities[:, tokens])
        by_share = any_token[:, None] + np.log(np.minimum(self.share_left, 1))
        any_but = np.where(self.is_best, any_but_best[:, None], by_share)

        self.weights = np.hstack((scores[:, self.copied_classes], any_but, any_token[:, None]))

    def vjp(self, delta: Array) -> Array:
        delta = delta.reshape(self.weights.shape)
        num_copied = len(self.copied_classes)
        delta_copied = delta[:, :num_copied]
        delta_any_but = delta[:, num_copied:-1]
        delta_any_token = delta[:, -1:]

        # Each star's delta goes to every token, and is then taken back from the one it excludes.
        rescaled = delta_any_but / self.share_left
        gradient = self.probabilities * (_sum_by_frame(rescaled) + delta_any_token)
        gradient[:, self.tokens] -= self.probabilities[:, self.tokens] * rescaled
        gradient += self.probabilities_without_best * _sum_by_frame(delta_any_but * self.is_best)
        gradient[:, self.copied_classes] += delta_copied
        return gradient

    def jvp(self, direction: Array) -> Array:
        direction = direction.reshape(self.probabilities.shape)
        weighted = self.probabilities * direction
        any_token = _sum_by_frame(weighted)
        any_but = (any_token - weighted[:, self.tokens]) / self.share_left
        any_but += self.is_best * _sum_by_frame(self.probabilities_without_best * direction)
        return np.hstack((direction[:, self.copied_classes], any_but, any_token))

    def hvp(self, delta: Array, direction: Array) -> Array:
        # Every column is a log-sum-exp, whose Hessian is diag(p) - outer(p, p) for its softmax p.
        outer_term = self.vjp(delta * self.jvp(direction).ravel())
        diagonal_term = direction.reshape(outer_term.shape) * self.vjp(delta)
        return diagonal_term - outer_term


def _sum_by_frame(matrix: Array) -> Array:
    return matrix.sum(axis=1, keepdims=True)


def _alignments(
    ranks: Array, num_tokens: int, penalty: float, dtype: np.dtype[np.floating]
) -> Graph:
    """The target's acceptor over `_StarColumns`. Node i has read i tokens of the target.

    `ranks` is the target, with each token as its place among the `num_tokens` distinct ones.
    """
    token_columns = 1 + ranks
    any_but_columns = token_columns + num_tokens
    any_token_column = 1 + 2 * num_tokens
    star_columns = np.append(any_but_columns, any_token_column)

    nodes = np.arange(len(ranks) + 1)
    insertions = Arcs(nodes, nodes, star_columns, star_columns)
    blanks = Arcs(nodes, nodes, _BLANK_COLUMN, _BLANK_COLUMN)
    advances = Arcs(nodes[:-1], nodes[1:], token_columns, token_columns)
    graph = transducer([insertions, blanks, advances], accept=[len(ranks)], dtype=dtype)

    weights = np.zeros(graph.num_arcs())
    weights[: len(star_columns)] = penalty
    graph.set_weights(weights)
    return graph


class _StarGraphs(NamedTuple):
    emissions: Graph
    alignments: Graph


def _star_graphs(log_probs: Graph, target: Array, blank: int, penalty: float) -> _StarGraphs:
    """Checks one item's arguments, and gives its emissions with stars and its alignments."""
    scores = frame_scores(log_probs, "log_probs")
    check_target(target, blank, scores.shape[1])
    tokens, ranks = np.unique(target, return_inverse=True)
    stars = _StarColumns(scores, tokens, blank)
    topology = LinearTopology(*stars.weights.shape)
    emissions = from_rule(topology, stars.weights, stars, snapshot(log_probs))
    return _StarGraphs(emissions, _alignments(ranks, len(tokens), penalty, scores.dtype))


def _stc_losses(*lists: list[Any]) -> list[Graph]:
    emissions, alignments = zip(*for_each(_star_graphs, *lists), strict=True)
    return alignment_loss(emissions, alignments)


@operation
@batched(_stc_losses)
def stc_loss(
    log_probs: Graph, target: Naturals, blank_idx: Count, penalty: Number = DEFAULT_PENALTY
) -> Graph:
    """Minus the total score of the frame sequences whose tokens include `target`, in order.

    Each frame is a blank or one token, and repeats do not merge. `penalty`, the log of a
    probability, is added for each token beyond the target's. Every sequence counts once, because an
    inserted token is any but the one that the target needs next.

    Args:
        log_probs: A graph of frames x classes, as `emissions_graph` makes.
        target: The tokens that are known, as integers.
        blank_idx: The blank's class.
        penalty: What each other token adds to a path's score.

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient.
    """
    graphs = _star_graphs(log_probs, target, blank_idx, penalty)
    return alignment_loss(graphs.emissions, graphs.alignments)
