"""GTN's `creations` module: linear and scalar graphs."""

from gtnpy.ops.creations import linear_graph, scalar_graph

__all__ = ["linear_graph", "scalar_graph"]
