"""The form of a graph that determinisation and minimisation work on."""

from typing import NamedTuple

from gtnpy.core.constants import Array


class Machine(NamedTuple):
    """A trimmed graph with final weights, and with no arc whose labels are both epsilon."""

    arcs: Array  # As in a Topology.
    weights: Array  # In float64.
    starts: Array  # The start nodes, rising.
    finals: Array  # Each node's final weight in float64, which is -inf if it does not accept.
