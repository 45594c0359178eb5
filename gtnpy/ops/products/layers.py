"""Graphs that only have the shape of frames, such as a linear graph with arcs added.

Their arcs become cells of a matrix, so that they too can be swept. It has a column for each label,
and one more for each arc that repeats a label within its frame.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import MAX_COUNT, LinearTopology, Topology, chain_flags

FEWEST_ARCS = 2048  # For fewer, building the product is as quick.
_MOST_ARC_RATIO = 4  # A graph that is much larger than the frames is better met by building it.


class Layers(NamedTuple):
    linear: LinearTopology
    cells: Array  # Each arc's place in the matrix.
    columns: Topology  # One node, with an arc between each column and its label.


def _has_shape_of_frames(topology: Topology, row: int) -> bool:
    num_frames = topology.num_nodes - 1
    if not 0 < 2 * num_frames <= topology.num_arcs:
        return False
    if not np.array_equal(topology.node_flags, chain_flags(num_frames)):
        return False
    arcs = topology.arcs
    return bool((arcs[DST] - arcs[SRC] == 1).all() and arcs[row].min() >= 0)


def _layers(topology: Topology, row: int) -> Layers | None:
    if not _has_shape_of_frames(topology, row):
        return None
    arcs = topology.arcs
    columns = number_columns(arcs[row : row + 1])
    # Pairs of a frame and a label are numbered as they are first seen, so a repeat is no new highest.
    pairs = number_columns(arcs.take([SRC, row], axis=0))
    repeats = np.flatnonzero(pairs[1:] <= np.maximum.accumulate(pairs)[:-1]) + 1
    columns[repeats] = columns.max() + 1 + np.arange(len(repeats))
    linear = LinearTopology(topology.num_nodes - 1, int(columns.max()) + 1)
    if linear.num_arcs > min(2 * topology.num_arcs, MAX_COUNT):
        return None
    other_row = OLABEL if row == ILABEL else ILABEL
    loops = np.zeros((4, linear.num_classes), np.int32)
    loops[other_row] = np.arange(linear.num_classes)
    loops[row, columns] = arcs[row]
    cells = arcs[SRC] * np.int32(linear.num_classes) + columns
    return Layers(linear, cells, Topology(loops, chain_flags(0)))


def layers_of(frames: Topology, side: int) -> Layers | None:
    """For a product's first operand (side 0), or its second."""
    return frames.cached(_layers, ILABEL if side else OLABEL)


def layered_side(first: Topology, second: Topology) -> int | None:
    """Which operand to sweep as frames, if either."""
    for side, (frames, graph) in enumerate(((first, second), (second, first))):
        is_modest = graph.num_arcs <= _MOST_ARC_RATIO * frames.num_arcs
        if is_modest and not graph.has_failure_arcs and layers_of(frames, side):
            return side
    return None
