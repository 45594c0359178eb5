"""Transducers from a label for each frame to tokens."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gtnpy.core.arguments import Count, checked
from gtnpy.core.constants import EPSILON, FLOAT32, Array
from gtnpy.core.topology import check_size
from gtnpy.criterion.checks import check_blank
from gtnpy.graph import Graph

TopologyKind = Literal["standard", "compact", "minimal"]


def transducer(parts: Sequence[tuple[Any, ...]], accept: Any, dtype: Any = FLOAT32) -> Graph:
    """From groups of arcs, each (src, dst, ilabel, olabel) as arrays that broadcast. Node 0 starts."""
    groups = [np.array(np.broadcast_arrays(*part)).reshape(4, -1) for part in parts]
    src, dst, ilabels, olabels = np.concatenate(groups, axis=1)
    return Graph.from_arrays(
        src, dst, ilabels, olabels, start=[0], accept=accept, calc_grad=False, dtype=dtype
    )


def token_topology(tokens: Array, blank: int, kind: str) -> Graph:
    """`ctc_topology` for some of the tokens, which do not include the blank."""
    nodes, stay = np.arange(1, len(tokens) + 1), (0, 0, blank, EPSILON)
    if kind == "minimal":
        return transducer([stay, (0, 0, tokens, tokens)], [0])
    if kind == "compact":
        enter, repeat = (0, nodes, tokens, tokens), (nodes, nodes, tokens, EPSILON)
        return transducer([stay, enter, repeat, (nodes, 0, EPSILON, EPSILON)], [0])
    check_size("ctc_topology", len(tokens) + 1, (len(tokens) + 1) ** 2)
    nodes, labels = np.arange(len(tokens) + 1), np.append(blank, tokens)
    outputs = np.where((nodes[:, None] == nodes) | (nodes == 0), EPSILON, labels)
    return transducer([(nodes[:, None], nodes, labels, outputs)], nodes)


@checked
def ctc_topology(num_tokens: Count, blank_idx: Count, *, kind: TopologyKind = "standard") -> Graph:
    """A transducer from a label for each frame to tokens. `num_tokens` counts the blank.

    "standard" merges repeats and drops blanks, with num_tokens**2 arcs. "compact" has 3 arcs a token,
    and may also read a repeat as the same token again. "minimal" has one, and never merges.
    """
    check_blank(blank_idx, num_tokens, "blank_idx")
    return token_topology(np.delete(np.arange(num_tokens), blank_idx), blank_idx, kind)
