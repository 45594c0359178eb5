"""The auto segmentation criterion: no blank, and learned transitions between frames' tokens."""

import itertools
from typing import Annotated

import numpy as np

from gtnpy.core.arguments import Naturals, as_int, checked
from gtnpy.core.topology import check_size
from gtnpy.criterion.checks import check_tokens, check_transitions, count_classes
from gtnpy.criterion.mmi import mmi_loss
from gtnpy.criterion.topologies import transducer
from gtnpy.graph import Graph
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.products.compose import intersect
from gtnpy.parallel import operation


@checked
def ngram_graph(
    num_tokens: Annotated[int, lambda n: as_int(n, 1)],
    order: Annotated[int, lambda n: as_int(n, 1, 32)],
) -> Graph:
    """Accepts every sequence of tokens, with an arc of weight 0 for each token after each history.

    The nodes are the histories, shortest first and then in order, so node 0 is the empty one. Arc
    `node * num_tokens + token` leaves `node` with `token`. Set the weights to give it scores.
    """
    shorter, longest = sum(num_tokens**n for n in range(order - 1)), num_tokens ** (order - 1)
    check_size("ngram_graph", shorter + longest, (shorter + longest) * num_tokens)
    src, labels = np.divmod(np.arange((shorter + longest) * num_tokens), num_tokens)
    grown = src * num_tokens + labels + 1
    dst = np.where(
        src < shorter, grown, shorter + ((src - shorter) * num_tokens + labels) % longest
    )
    return Graph.from_arrays(src, dst, labels, start=[0], accept=np.arange(shorter + longest))


@operation
def asg_loss(emissions: Graph, transitions: Graph, target: Naturals) -> Graph:
    """Minus the log of the target's share of the score of all token sequences.

    Each token of `target` covers one frame or more. With nothing to part two equal tokens in a row,
    each place for the boundary counts, so spell a doubled letter with a repeat token.
    """
    check_transitions(emissions, transitions)
    check_tokens(target, count_classes(emissions), None, "target")
    nodes = np.arange(1, len(target) + 1)
    held = transducer(
        [(nodes - 1, nodes, target, target), (nodes, nodes, target, target)], [len(target)]
    )
    return mmi_loss(emissions, intersect(held, transitions), transitions)


@operation
def asg_decode(emissions: Graph, transitions: Graph) -> list[int]:
    """The tokens of the best path, with repeats merged."""
    check_transitions(emissions, transitions)
    labels = viterbi_path(intersect(emissions, transitions)).labels_to_list()
    return [token for token, _ in itertools.groupby(label for label in labels if label >= 0)]
