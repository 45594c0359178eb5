"""Omni-temporal classification: CTC for a transcript that has mistakes in it.

`_alignments` uses public operations alone, so it can be copied for a loss of one's own.
"""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, DType, Naturals, Penalty, checked
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.criterion.checks import LossInputError, check_blank, check_target, count_classes
from gtnpy.criterion.ctc import alignment_loss
from gtnpy.criterion.topologies import ctc_topology
from gtnpy.graph import Graph
from gtnpy.list_forms import batched, for_each, operation
from gtnpy.ops.products.compose import compose
from gtnpy.ops.structure import project_input

DEFAULT_PENALTY = -1.0


def _alignments(
    target: Array, blank: int, star: int, insertion: float, bypass: float, dtype: Any
) -> Graph:
    size = len(target)
    nodes = np.arange(size + 1)
    transcript = Graph.from_arrays(  # Each token, a star in its place, and stars between tokens.
        src=np.r_[nodes[:-1], nodes[:-1], nodes],
        dst=np.r_[nodes[1:], nodes[1:], nodes],
        ilabels=np.r_[target, np.full(2 * size + 1, star)],
        weights=np.repeat([0.0, bypass, insertion], [size, size, size + 1]),
        start=[0],
        accept=[size],
        calc_grad=False,
        dtype=dtype,
    )
    tokens = np.r_[target, star]
    topology = ctc_topology(max(blank, tokens.max()) + 1, blank, only=tokens)
    return project_input(compose(topology, transcript))


def _check(target: Array, blank: int, star: int, num_classes: int | None) -> None:
    check_target(target, blank, num_classes)
    check_blank(star, num_classes, "star_idx")
    if star == blank:
        raise ArgumentError(LossInputError, f"is {star}, which is the blank", "star_idx")


@checked
def otc_graph(
    target: Naturals,
    blank_idx: Count,
    star_idx: Count,
    *,
    insertion_penalty: Penalty = DEFAULT_PENALTY,
    bypass_penalty: Penalty = DEFAULT_PENALTY,
    dtype: DType = FLOAT32,
) -> Graph:
    """Like `ctc_graph`, for a target with stars inserted anywhere, or in place of any of its tokens.

    It needs no gradient.

    Args:
        target: The transcript's tokens, as integers.
        blank_idx: The blank's class.
        star_idx: The class that scores a star, which stands for any token.
        insertion_penalty: What a star adds to a path's score between two tokens. -inf forbids that.
        bypass_penalty: The same for a star in place of a token.
        dtype: float32 or float64.
    """
    _check(target, blank_idx, star_idx, None)
    return _alignments(target, blank_idx, star_idx, insertion_penalty, bypass_penalty, dtype)


def _checked_alignments(
    log_probs: Graph,
    target: Array,
    blank: int,
    star: int,
    insertion_penalty: float,
    bypass_penalty: float,
) -> Graph:
    _check(target, blank, star, count_classes(log_probs))
    return _alignments(target, blank, star, insertion_penalty, bypass_penalty, log_probs.dtype)


def _otc_losses(log_probs: list[Graph], *lists: list[Any], **penalties: Any) -> list[Graph]:
    return alignment_loss(log_probs, for_each(_checked_alignments, log_probs, *lists, **penalties))


@operation
@batched(_otc_losses)
def otc_loss(
    log_probs: Graph,
    target: Naturals,
    blank_idx: Count,
    star_idx: Count,
    *,
    insertion_penalty: Penalty = DEFAULT_PENALTY,
    bypass_penalty: Penalty = DEFAULT_PENALTY,
) -> Graph:
    """The OTC loss: minus the total score of the paths that `otc_graph` accepts.

    The emissions need a class for the star. `gtnpy.torch.OTCLoss` appends one, whose probability is
    the mean of all but the blank's.

    Args:
        log_probs: A graph of frames x classes, as `emissions_graph` makes.
        target: The transcript's tokens, as integers.
        blank_idx: The blank's class.
        star_idx: The class that scores a star, which stands for any token.
        insertion_penalty: What a star adds to a path's score between two tokens. -inf forbids that.
        bypass_penalty: The same for a star in place of a token.

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient.
    """
    penalties = (insertion_penalty, bypass_penalty)
    alignments = _checked_alignments(log_probs, target, blank_idx, star_idx, *penalties)
    return alignment_loss(log_probs, alignments)
