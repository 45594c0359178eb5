"""The product of two linear graphs, which is a linear graph again."""

import numpy as np

from gtnpy.core.origins import Origin
from gtnpy.core.topology import LinearTopology
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.results import from_arc_map
from gtnpy.tape.arc_maps import ArcMap, Gather, Total


def has_linear_product(first: LinearTopology, second: LinearTopology) -> bool:
    """Otherwise it has no path, or no arc."""
    return first.num_frames == second.num_frames and min(first.num_arcs, second.num_arcs) > 0


def linear_product(first: Value, second: Value) -> Graph:
    """It has the classes that both have, and the sum of their scores."""
    num_frames = first.topology.num_nodes - 1
    widths = [len(value.weights) // num_frames for value in (first, second)]
    arc_map: ArcMap = Total()
    cells = None
    if widths[0] != widths[1]:
        frames = np.arange(num_frames, dtype=np.int32)[:, None]
        classes = np.arange(min(widths), dtype=np.int32)
        cells = np.array([(frames * width + classes).ravel() for width in widths])
        arc_map = Gather(cells, len(first.weights), len(second.weights))
    topology = LinearTopology(num_frames, min(widths))
    topology.sorted_flags = 0  # As for any product, which later ones' numbering depends on.
    topology.origin = Origin(cells, first.topology, second.topology)
    return from_arc_map(topology, arc_map, first, second)
