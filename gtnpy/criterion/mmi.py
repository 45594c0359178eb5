"""Maximum mutual information, without a lattice."""

import math

from gtnpy.graph import Graph
from gtnpy.ops.arithmetic import dot, subtract
from gtnpy.ops.creations import scalar_graph
from gtnpy.ops.products.compose import intersect
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation


@operation
def mmi_loss(emissions: Graph, numerator: Graph, denominator: Graph) -> Graph:
    """Minus the objective: the emissions' total score under `denominator`, less that under `numerator`.

    The numerator holds the transcript's paths, with the weights that the denominator gives them. If
    none of them fits, the loss is inf and every gradient is zero.
    """
    wanted = forward_score(intersect(emissions, numerator))
    everything = forward_score(intersect(emissions, denominator))
    if wanted.item() == -math.inf:
        everything = dot(everything, scalar_graph(0, calc_grad=False))
    return subtract(everything, wanted)
