"""Building the product of two topologies."""

import numpy as np

from gtnpy.core.constants import ILABEL, INT32, OLABEL, Array
from gtnpy.core.topology import Topology, check_size, most_arcs
from gtnpy.ops.products import kernels
from gtnpy.ops.products.kernels import NUM_NODES, ROOM_WANTED
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents
from gtnpy.tape.sums import accumulate

_FIRST_ROOM = (1024, 4)
_SPARSEST = 32  # Table entries a node, up to which a place for every possible node beats hashing.


def _index(topology: Topology, side: int) -> Array:
    return kernels.make_index(topology.arcs, topology.node_flags, side, topology.visiting_order())


def _with_room(rows: Array, used: int, wanted: int, likely: int, most: int) -> Array:
    """Four times the room at least, or what is `likely` to be needed, but no more than `most`."""
    if used + wanted <= len(rows):
        return rows
    room = 1 << max(4 * len(rows) - 1, used + wanted, likely).bit_length()
    larger = np.empty((min(room, most), rows.shape[1]), INT32)
    larger[:used] = rows[:used]
    return larger


class _GatherWithFailures(Gather):
    """Adds to each arc the weights of the failure arcs that it went over."""

    __slots__ = ("failures", "takers")

    def __init__(self, indexes: Array, taken: Array, *sizes: int) -> None:
        super().__init__(indexes, *sizes)
        self.takers, self.failures = taken[::2].copy(), taken[1::2].copy()

    def forward(self, *weights: Array) -> Array:
        result = super().forward(*weights)
        Sparse(len(result), self.takers, weights[1].take(self.failures)).add_to(result)
        return result

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        first, second = super().backward(delta, parents)
        return first, accumulate(
            second, Sparse(self.sizes[1], self.failures, delta.take(self.takers))
        )


def build_product(first: Topology, second: Topology, flags: int) -> tuple[Topology, Gather]:
    """The trimmed product, and which arc of each operand its arcs come from."""
    index1, index2 = first.cached(_index, OLABEL), second.cached(_index, ILABEL)
    nodes, found = np.empty(_FIRST_ROOM, INT32), np.empty(_FIRST_ROOM, INT32)
    table, progress = np.zeros(2 * len(nodes), INT32), np.zeros(6, np.int64)
    node_flags1 = first.node_flags
    node_flags2 = second.node_flags
    while not kernels.expand(
        index1, index2, node_flags1, node_flags2, flags, nodes, table, found, progress
    ):
        num_nodes, num_arcs, wanted = progress[NUM_NODES : ROOM_WANTED + 1].tolist()
        check_size("compose", num_nodes + wanted, num_arcs + wanted)
        nodes = _with_room(nodes, num_nodes, wanted, min(first.num_nodes, 64 * len(nodes)), 1 << 31)
        found = _with_room(
            found, num_arcs, wanted, min(first.num_arcs, 64 * len(found)), most_arcs()
        )
        places = kernels.count_places(index1, index2)
        if len(table) < min(2 * len(nodes), places):
            # A place for every node must fit in a part of the memory, and in a 32-bit index.
            direct = places <= min(_SPARSEST * len(nodes), most_arcs(16))
            table = np.zeros(places if direct else 2 * len(nodes), INT32)
            progress[kernels.HASHED] = 0
    num_nodes, num_arcs = kernels.trim(node_flags1, node_flags2, nodes, found, progress)
    node_flags, rows = np.empty(num_nodes, np.uint8), np.empty((6, num_arcs), INT32)
    arcs1, arcs2 = first.arcs, second.arcs
    kernels.write_out(arcs1, arcs2, nodes, found, progress, node_flags, rows)
    topology, sizes = Topology(rows[:4], node_flags, 0, 0, False), (arcs1.shape[1], arcs2.shape[1])
    if second.has_failure_arcs:
        taken = kernels.failures_taken(index2, arcs2, nodes, found, progress, most_arcs())
        check_size("compose", 0, len(taken) // 2)
        return topology, _GatherWithFailures(rows[4:], taken, *sizes)
    return topology, Gather(rows[4:], *sizes)
