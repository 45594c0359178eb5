"""The names in GTN's `creations` module."""

from gtnpy.ops.creations import linear_graph, scalar_graph

__all__ = ["linear_graph", "scalar_graph"]
