"""The auto segmentation criterion: no blank, and learned transitions between frames' tokens."""

from typing import Annotated

import numpy as np

from gtnpy.core.arguments import Naturals, as_int, checked
from gtnpy.core.constants import Array
from gtnpy.core.topology import check_size
from gtnpy.criterion.checks import check_tokens, check_transitions, count_classes
from gtnpy.criterion.mmi import mmi_loss
from gtnpy.criterion.topologies import alignments_without_blank, collapse
from gtnpy.graph import Graph
from gtnpy.list_forms import batched, for_each, operation
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.products.compose import intersect


@checked
def ngram_graph(
    num_tokens: Annotated[int, lambda n: as_int(n, 1)],
    order: Annotated[int, lambda n: as_int(n, 1, 32)],
) -> Graph:
    """An acceptor of every sequence of tokens, with an arc for each token after each history.

    The nodes are the histories, shortest first and then in order, so node 0 is the empty one. Arc
    `node * num_tokens + token` leaves `node` with `token`. The weights are 0; set or learn them to
    give it scores.

    Args:
        num_tokens: The labels are from 0 to one less than this.
        order: One more than the length of a history, so 2 for bigrams.
    """
    num_short = sum(num_tokens**length for length in range(order - 1))
    num_full = num_tokens ** (order - 1)
    num_nodes = num_short + num_full
    num_arcs = num_nodes * num_tokens
    check_size("ngram_graph", num_nodes, num_arcs)

    src, labels = np.divmod(np.arange(num_arcs), num_tokens)
    # A history is a number in base `num_tokens`. A short one gains a digit, and a full one also
    # loses its first.
    extended = src * num_tokens + labels + 1
    shifted = num_short + ((src - num_short) * num_tokens + labels) % num_full
    dst = np.where(src < num_short, extended, shifted)
    return Graph.from_arrays(src, dst, labels, start=[0], accept=np.arange(num_nodes))


def _numerator(emissions: Graph, transitions: Graph, target: Array) -> Graph:
    """Checks one item's arguments, and gives its alignments with the transitions' scores."""
    check_transitions(emissions, transitions)
    check_tokens(target, count_classes(emissions), None, "target")
    return intersect(alignments_without_blank(target), transitions)


def _asg_losses(
    emissions: list[Graph], transitions: list[Graph], targets: list[Array]
) -> list[Graph]:
    return mmi_loss(emissions, for_each(_numerator, emissions, transitions, targets), transitions)


@operation
@batched(_asg_losses)
def asg_loss(emissions: Graph, transitions: Graph, target: Naturals) -> Graph:
    """Minus the log of the target's share of the score of all token sequences.

    Each token of `target` covers one frame or more. With nothing to part two equal tokens in a row,
    each place for the boundary counts, so spell a doubled letter with a repeat token.

    Args:
        emissions: A graph of frames x classes, as `emissions_graph` makes.
        transitions: A graph that scores sequences of classes, such as `ngram_graph` with learned
            weights.
        target: The transcript's tokens, as integers.

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient. Gradients
        reach the emissions and the transitions.
    """
    numerator = _numerator(emissions, transitions, target)
    return mmi_loss(emissions, numerator, transitions)


@operation
def asg_decode(emissions: Graph, transitions: Graph) -> list[int]:
    """The tokens of the best path under ASG, with repeats merged, as a list of integers.

    The arguments are those of `asg_loss`.
    """
    check_transitions(emissions, transitions)
    path = viterbi_path(intersect(emissions, transitions))
    return collapse(path.labels_to_list(), blank=None)
