"""Building the product of two topologies."""

import numpy as np

from gtnpy.kernels import compose as kernels
from gtnpy.kernels.compose import NUM_ARCS, NUM_NODES, ROOM_WANTED
from gtnpy.kernels.index import ILABEL, OLABEL
from gtnpy.kernels.jit import Array
from gtnpy.tape.linear import Gather
from gtnpy.topology import Topology, check_size

_FIRST_ROOM = 256


def _index(topology: Topology, side: int) -> Array:
    return kernels.make_index(topology.arcs, topology.marks, side, topology.visiting_order())


def _with_room(rows: Array, used: int, wanted: int) -> Array:
    """Four times the room at least. Pages that are never written cost nothing."""
    if used + wanted <= len(rows):
        return rows
    larger = np.empty(
        (1 << max(4 * len(rows) - 1, used + wanted).bit_length(), rows.shape[1]), np.int32
    )
    larger[:used] = rows[:used]
    return larger


def build_product(first: Topology, second: Topology, flags: int) -> tuple[Topology, Gather]:
    """The trimmed product, and which arc of each operand its arcs come from."""
    index1, index2 = first.cached(_index, OLABEL), second.cached(_index, ILABEL)
    nodes, found = np.empty((_FIRST_ROOM, 3), np.int32), np.empty((_FIRST_ROOM, 4), np.int32)
    table, progress = np.zeros(2 * _FIRST_ROOM, np.int32), np.zeros(6, np.int64)
    while not kernels.expand(index1, index2, flags, nodes, table, found, progress):
        num_nodes, num_arcs, wanted = progress[[NUM_NODES, NUM_ARCS, ROOM_WANTED]].tolist()
        check_size("compose", num_nodes + wanted, num_arcs + wanted)
        nodes, found = _with_room(nodes, num_nodes, wanted), _with_room(found, num_arcs, wanted)
        if len(table) < 2 * len(nodes):
            table = np.zeros(2 * len(nodes), np.int32)
            progress[kernels.HASHED] = 0
    marks = np.empty(progress[NUM_NODES], np.uint8)
    rows = kernels.trim(
        first.arcs, first.marks, second.arcs, second.marks, nodes, found, progress, marks
    )
    topology = Topology(rows[:4], marks[: progress[NUM_NODES]])
    return topology, Gather(rows[4:], first.num_arcs, second.num_arcs)
