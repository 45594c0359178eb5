"""Maximum mutual information, without a lattice."""

import math
from typing import Any

from gtnpy.core.constants import ILABEL
from gtnpy.core.topology import Topology
from gtnpy.criterion.checks import LossInputError, count_classes
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import batched, operation
from gtnpy.ops.arithmetic import dot, subtract
from gtnpy.ops.creations import scalar_graph
from gtnpy.ops.products.compose import intersect
from gtnpy.ops.scores import forward_score


@operation
def _unless_impossible(everything: Graph, wanted: Graph) -> Graph:
    """With no path for the transcript, the denominator must send back no gradient either."""
    if wanted.item() == -math.inf:
        return dot(everything, scalar_graph(0, calc_grad=False))
    return everything


def _highest_label(topology: Topology) -> int:
    return int(topology.arcs[ILABEL].max(initial=0))


def _check_labels(emissions: Graph, denominator: Graph) -> None:
    """Otherwise Kaldi's labels, which count from 1, would all silently meet the wrong class."""
    num_classes = count_classes(emissions)
    highest = snapshot(denominator).topology.cached(_highest_label)
    if num_classes is not None and highest >= num_classes > 0:
        raise LossInputError(
            f"the denominator has the label {highest}, but there are {num_classes} classes; "
            "if its labels count from 1, as Kaldi's do, read it with label_offset=1"
        )


def _losses(emissions: Any, numerator: Any, denominator: Any) -> Any:
    """For graphs, or for lists of them."""
    if isinstance(emissions, list):
        for pair in zip(emissions, denominator, strict=True):
            _check_labels(*pair)
    else:
        _check_labels(emissions, denominator)
    wanted = forward_score(intersect(emissions, numerator))
    everything = forward_score(intersect(emissions, denominator))
    return subtract(_unless_impossible(everything, wanted), wanted)


@operation
@batched(_losses)
def mmi_loss(emissions: Graph, numerator: Graph, denominator: Graph) -> Graph:
    """The lattice-free MMI loss: the emissions' total score under one graph, less that under another.

    Args:
        emissions: A graph of frames x classes, as `emissions_graph` makes.
        numerator: The paths of the transcript, with the weights that the denominator gives them.
        denominator: The paths of every transcript. In the list form, give one for the whole batch.

    Returns:
        A scalar graph, whose gradient reaches all three. If no path of the numerator fits, it is
        inf and every gradient is zero.
    """
    return _losses(emissions, numerator, denominator)
