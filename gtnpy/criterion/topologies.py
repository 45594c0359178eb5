"""How a label for each frame becomes a sequence of tokens: CTC's topology and its variants.

All but the minimal one give each token a node. The token's first frame enters that node and writes
the token, and each further frame stays there and writes nothing. They differ in where a token may
begin. Tokens are given as an array that does not hold the blank.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gtnpy.core.arguments import Count, Naturals, checked
from gtnpy.core.constants import EPSILON, FLOAT32, Array
from gtnpy.core.topology import check_size
from gtnpy.criterion.checks import check_blank, check_tokens
from gtnpy.graph import Graph

TopologyKind = Literal["standard", "compact", "minimal"]
START_NODE = 0


class Arcs(NamedTuple):
    """A group of arcs. The fields are integers or arrays, and are broadcast together."""

    src: Array | int
    dst: Array | int
    ilabels: Array | int
    olabels: Array | int


def transducer(groups: Sequence[Arcs], accept: Any, dtype: Any = FLOAT32) -> Graph:
    """A graph of these arcs, in order, that starts at `START_NODE` and needs no gradient."""
    tables = [np.array(np.broadcast_arrays(*group)).reshape(4, -1) for group in groups]
    src, dst, ilabels, olabels = np.concatenate(tables, axis=1)
    return Graph.from_arrays(
        src, dst, ilabels, olabels, start=[START_NODE], accept=accept, calc_grad=False, dtype=dtype
    )


def _token_nodes(tokens: Array) -> Array:
    return np.arange(1, len(tokens) + 1)


def _token_arcs(tokens: Array, sources: Array | int, repeat_outputs: Array | int) -> list[Arcs]:
    """The arcs that read each token for one frame or more, beginning at its source node."""
    nodes = _token_nodes(tokens)
    first_frame = Arcs(sources, nodes, tokens, tokens)
    further_frames = Arcs(nodes, nodes, tokens, repeat_outputs)
    return [first_frame, further_frames]


def standard_topology(tokens: Array, blank: int) -> Graph:
    """Merges repeats and drops blanks. A node is the last frame's label, and node 0 the blank."""
    labels = np.append(blank, tokens)
    check_size("ctc_topology", len(labels), len(labels) ** 2)
    nodes = np.arange(len(labels))
    src = nodes[:, None]
    dst = nodes[None, :]
    begins_token = (dst != src) & (dst != START_NODE)
    outputs = np.where(begins_token, labels, EPSILON)
    return transducer([Arcs(src, dst, labels, outputs)], accept=nodes)


def compact_topology(tokens: Array, blank: int | None) -> Graph:
    """Returns to the start by an epsilon after each token, so a repeat may also be a new token.

    Without a blank, this is ASG's topology.
    """
    groups = []
    if blank is not None:
        groups.append(Arcs(START_NODE, START_NODE, blank, EPSILON))
    groups += _token_arcs(tokens, sources=START_NODE, repeat_outputs=EPSILON)
    groups.append(Arcs(_token_nodes(tokens), START_NODE, EPSILON, EPSILON))
    return transducer(groups, accept=[START_NODE])


def minimal_topology(tokens: Array, blank: int) -> Graph:
    """Drops blanks, and merges nothing."""
    blank_loop = Arcs(START_NODE, START_NODE, blank, EPSILON)
    token_loops = Arcs(START_NODE, START_NODE, tokens, tokens)
    return transducer([blank_loop, token_loops], accept=[START_NODE])


def forced_blank_topology(tokens: Array, blank: int) -> Graph:
    """Merges repeats, and requires a blank before, between and after the tokens."""
    blank_node = len(tokens) + 1
    all_nodes = np.arange(blank_node + 1)
    groups = _token_arcs(tokens, sources=blank_node, repeat_outputs=EPSILON)
    groups.append(Arcs(all_nodes, blank_node, blank, EPSILON))
    return transducer(groups, accept=[blank_node])


def alignments_without_blank(target: Array) -> Graph:
    """Accepts the frames that `compact_topology` with no blank turns into `target`.

    This is the input side of their composition, without the epsilons.
    """
    previous_nodes = _token_nodes(target) - 1
    groups = _token_arcs(target, sources=previous_nodes, repeat_outputs=target)
    return transducer(groups, accept=[len(target)])


def collapse(labels: Sequence[int], blank: int | None) -> list[int]:
    """The tokens of one path, as the standard topology reads it. An epsilon is not a frame."""
    frames = [label for label in labels if label != EPSILON]
    return [label for label, _ in itertools.groupby(frames) if label != blank]


@checked
def ctc_topology(
    num_tokens: Count,
    blank_idx: Count,
    *,
    kind: TopologyKind = "standard",
    only: Naturals | None = None,
) -> Graph:
    """A transducer from a label for each frame to the tokens that CTC reads in them.

    A blank or a repeat has epsilon as its output. The weights are 0.

    Args:
        num_tokens: The number of classes, with the blank.
        blank_idx: The blank's class.
        kind: "standard" merges repeats and drops blanks, with num_tokens**2 arcs. "compact" has 3
            arcs a token, and may also read a repeat as the same token again. "minimal" has one, and
            never merges.
        only: If given, such as a transcript, the graph has just these tokens and the blank.
    """
    check_blank(blank_idx, num_tokens, "blank_idx")
    if only is None:
        tokens = np.delete(np.arange(num_tokens), blank_idx)
    else:
        check_tokens(only, num_tokens, blank_idx, "only")
        tokens = np.unique(only)
    if kind == "minimal":
        return minimal_topology(tokens, blank_idx)
    if kind == "compact":
        return compact_topology(tokens, blank_idx)
    return standard_topology(tokens, blank_idx)
