"""The routes that `remove` has chosen, as a forest in which they share their beginnings.

Step k takes the arc `steps[k, ARC]` after the step `steps[k, PREVIOUS]`, which has a lower number.
A route is named by its last step.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel, u32

PREVIOUS, ARC = range(2)
# The route of no arcs. Arrays that have an entry for each route have one more at the end for this.
EMPTY_ROUTE = -1
# A new arc's weight takes in up to three routes, each from a row of `terms`: the route before the arc
# that it copies, a route to acceptance from its destination, and one from its source.
TERM_SIGNS = (1, 1, -1)


@kernel
def route_weights(steps: Array, weights: Array, out: Array) -> None:
    """Fills in the weight of each route."""
    out[EMPTY_ROUTE] = 0
    for step in range(len(steps)):
        out[step] = out[steps[step, PREVIOUS]] + weights[steps[step, ARC]]


@kernel
def route_gradients(steps: Array, of_routes: Array, of_arcs: Array) -> None:
    """The transpose of `route_weights`. It adds into `of_arcs`, and overwrites `of_routes`."""
    for step in range(len(steps) - 1, -1, -1):
        of_routes[steps[step, PREVIOUS]] += of_routes[step]
        of_arcs[steps[step, ARC]] += of_routes[step]


@kernel
def arc_weights(weights: Array, copied: Array, of_routes: Array, terms: Array, out: Array) -> None:
    """Fills in each new arc's weight: that of the arc it copies, and its terms, summed in float64."""
    for arc in range(out.size):
        total = np.float64(weights[u32(copied[arc])])
        for term in range(len(terms)):
            total += TERM_SIGNS[term] * of_routes[terms[term, arc]]
        out[arc] = total
