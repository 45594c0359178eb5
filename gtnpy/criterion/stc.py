"""Star temporal classification, for transcripts with tokens missing."""

import math

import numpy as np

from gtnpy.core.arguments import Count, Naturals, Number
from gtnpy.core.constants import Array
from gtnpy.core.topology import LinearTopology
from gtnpy.criterion.checks import check_target
from gtnpy.criterion.ctc import alignment_loss
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.criterion.topologies import transducer
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.results import from_rule
from gtnpy.parallel import operation
from gtnpy.tape.smooth import SmoothRule

DEFAULT_PENALTY = math.log(0.5)


class _StarColumns(SmoothRule):
    """For each frame: the blank, some tokens, "any token but" each of those, and "any token"."""

    def __init__(self, scores: Array, tokens: Array, blank: int) -> None:
        self.tokens, self.kept, others = tokens, np.append(blank, tokens), scores.copy()
        others[:, blank] = -np.inf
        self.probabilities, anything = softmax(others)
        # Taking the likeliest token from the total would leave only rounding, so add up the rest.
        best = others.argmax(axis=1)
        others[np.arange(len(best)), best] = -np.inf
        self.runners_up, but_best = softmax(others)
        self.is_best = best[:, None] == tokens
        self.rest = np.where(self.is_best, np.inf, 1 - self.probabilities[:, tokens])
        but = np.where(
            self.is_best, but_best[:, None], anything[:, None] + np.log(np.minimum(self.rest, 1))
        )
        self.weights = np.hstack((scores[:, self.kept], but, anything[:, None]))
        self.topology = LinearTopology(*self.weights.shape)

    def vjp(self, delta: Array) -> Array:
        delta = delta.reshape(self.weights.shape)
        but = delta[:, len(self.kept) : -1]
        spread = but / self.rest
        gradient = self.probabilities * (spread.sum(axis=1, keepdims=True) + delta[:, -1:])
        gradient[:, self.tokens] -= self.probabilities[:, self.tokens] * spread
        gradient += self.runners_up * (but * self.is_best).sum(axis=1, keepdims=True)
        gradient[:, self.kept] += delta[:, : len(self.kept)]
        return gradient

    def jvp(self, direction: Array) -> Array:
        direction = direction.reshape(self.probabilities.shape)
        weighted = self.probabilities * direction
        anything = weighted.sum(axis=1, keepdims=True)
        but = (anything - weighted[:, self.tokens]) / self.rest
        but += self.is_best * (self.runners_up * direction).sum(axis=1, keepdims=True)
        return np.hstack((direction[:, self.kept], but, anything))

    def hvp(self, delta: Array, direction: Array) -> Array:
        # Every column is a log-sum-exp of some classes, and this holds for any such.
        moved = self.vjp(delta * self.jvp(direction).ravel())
        return direction.reshape(moved.shape) * self.vjp(delta) - moved


@operation
def stc_loss(
    log_probs: Graph, target: Naturals, blank_idx: Count, penalty: Number = DEFAULT_PENALTY
) -> Graph:
    """Minus the total score of the frame sequences whose tokens include `target`, in order.

    Each frame is a blank or one token, and repeats do not merge. `penalty`, the log of a
    probability, is added for each token beyond the target's. Every sequence counts once, because an
    inserted token is any but the one that the target needs next.
    """
    scores = frame_scores(log_probs, "log_probs")
    check_target(target, blank_idx, scores.shape[1])
    tokens, wanted = np.unique(target, return_inverse=True)
    stars = _StarColumns(scores, tokens, blank_idx)
    columns = from_rule(stars.topology, stars.weights, stars, snapshot(log_probs))

    nodes, inserted = np.arange(len(target) + 1), 1 + len(tokens) + np.append(wanted, len(tokens))
    insert, wait = (nodes, nodes, inserted, inserted), (nodes, nodes, 0, 0)
    allowed = transducer(
        [insert, wait, (nodes[:-1], nodes[1:], 1 + wanted, 1 + wanted)], nodes[-1:], scores.dtype
    )
    allowed.set_weights(np.where(np.arange(allowed.num_arcs()) < len(nodes), penalty, 0))
    return alignment_loss(columns, allowed)
