"""The form of a graph that determinisation and minimisation work on."""

from typing import NamedTuple

from gtnpy.core.constants import Array


class Machine(NamedTuple):
    """A trimmed graph with final weights, and with no arc whose labels are both epsilon."""

    arcs: Array
    weights: Array
    starts: Array
    finals: Array
