"""Choosing the plan by which a graph is swept."""

import numpy as np

from gtnpy.core.constants import DST, Array
from gtnpy.core.topology import Topology, epsilon_arcs, most_arcs
from gtnpy.engine.plan import ADDED, MOST_LANES, MOST_NODES, make_plan, summary, unpack
from gtnpy.jit.lanes import LANES

_HUB = 24  # This many arcs into one node are worth spreading over a group of their own.


class Layout:
    """A packed plan, and what Python needs of it."""

    __slots__ = ("cells", "columns", "lanes", "packed", "step_lanes")

    def __init__(self, packed: Array) -> None:
        self.packed = packed
        self.cells, self.lanes, self.step_lanes, start, stop = summary(packed)
        self.columns = packed[start:stop]


def _with_hubs_spread(topology: Topology, row: int, num_classes: int) -> Layout | None:
    """A node's arcs all use one lane. So a hub's go to eight new nodes, which epsilon arcs join."""
    heads, nodes, size = topology.arcs[DST], topology.num_nodes, topology.num_arcs
    is_hub = np.bincount(heads, minlength=nodes) >= _HUB
    hubs, moved = np.flatnonzero(is_hub), np.flatnonzero(is_hub[heads])
    if not len(hubs) or nodes + LANES * len(hubs) > MOST_NODES:
        return None
    moved, helpers = moved[heads[moved].argsort(kind="stable")], np.arange(LANES * len(hubs))
    arcs = np.hstack((topology.arcs, epsilon_arcs(nodes + helpers, hubs.repeat(LANES))))
    arcs[DST, moved] = (
        nodes + LANES * hubs.searchsorted(heads[moved]) + np.arange(len(moved)) % LANES
    )
    packed = make_plan(
        arcs, row, np.append(topology.node_flags, np.zeros(len(helpers), np.uint8)), num_classes
    )
    if not len(packed):
        return None
    numbers = unpack(packed).arcs
    numbers[numbers >= size] = ADDED
    return Layout(packed)


def lay_out(topology: Topology, row: int, num_classes: int) -> Layout | bool:
    if topology.num_nodes > MOST_NODES or topology.num_arcs > min(MOST_LANES, most_arcs()):
        return False
    packed = make_plan(topology.arcs, row, topology.node_flags, num_classes)
    if not len(packed):
        return False
    layout = Layout(packed)
    if layout.step_lanes > max(2 * topology.num_arcs, _HUB * LANES):
        spread = _with_hubs_spread(topology, row, num_classes)
        return spread if spread and spread.step_lanes < 0.75 * layout.step_lanes else layout
    return layout
