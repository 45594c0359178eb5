"""Building the product of two topologies."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ILABEL, INT32, OLABEL, Array
from gtnpy.core.origins import Origin
from gtnpy.core.topology import Topology, check_size, most_arcs
from gtnpy.ops.products.budget import check_budget
from gtnpy.ops.products.expand_kernels import (
    FIRST_SORTED,
    FOUND_ARCS,
    FOUND_NODES,
    IN_LOOKUP,
    PROGRESS_SIZE,
    ROOM_WANTED,
    SECOND_SORTED,
    count_places,
    expand,
)
from gtnpy.ops.products.index_kernels import make_index
from gtnpy.ops.products.match_kernels import ROW
from gtnpy.ops.products.trim_kernels import failures_taken, trim, write_out
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents
from gtnpy.tape.sums import accumulate

_FIRST_ROOM = 1024
_FIRST_TABLE = (_FIRST_ROOM, ROW)
_SPARSEST = 32  # Lookup entries a node, up to which a place for every possible node beats hashing.
_MOST_GROWTH = 64


class SortedRows(NamedTuple):
    """For each operand, the bits of its `sorted_flags` that make it count as sorted."""

    first: int
    second: int


_NEVER_SORTED = SortedRows(0, 0)


def _output_index(topology: Topology) -> Array:
    return make_index(topology.arcs, topology.node_flags, OLABEL, topology.visiting_order())


def _input_index(topology: Topology) -> Array:
    return make_index(topology.arcs, topology.node_flags, ILABEL, topology.visiting_order())


def _with_room(rows: Array, used: int, wanted: int, likely: int, most: int) -> Array:
    """Four times the room at least, or what is `likely` to be needed, but no more than `most`."""
    if used + wanted <= len(rows):
        return rows
    likely = min(likely, _MOST_GROWTH * len(rows))
    room = 1 << max(4 * len(rows) - 1, used + wanted, likely).bit_length()
    larger = np.empty((min(room, most), ROW), INT32)
    larger[:used] = rows[:used]
    return larger


def _grown(
    nodes: Array, lookup: Array, arcs: Array, progress: Array, first: Topology, places: int
) -> tuple[Array, Array, Array]:
    """The three tables, with the room that `expand` asked for."""
    num_nodes = int(progress[FOUND_NODES])
    num_arcs = int(progress[FOUND_ARCS])
    wanted = int(progress[ROOM_WANTED])
    check_budget(num_arcs)
    check_size("compose", num_nodes + wanted, num_arcs + wanted)
    nodes = _with_room(nodes, num_nodes, wanted, first.num_nodes, 1 << 31)
    arcs = _with_room(arcs, num_arcs, wanted, first.num_arcs, most_arcs())
    if len(lookup) < min(2 * len(nodes), places):
        # A place for every node must fit in a part of the memory, and in a 32-bit index.
        is_direct = places <= min(_SPARSEST * len(nodes), most_arcs(16))
        lookup = np.zeros(places if is_direct else 2 * len(nodes), INT32)
        progress[IN_LOOKUP] = 0
    return nodes, lookup, arcs


class _GatherWithFailures(Gather):
    """Adds to each arc the weights of the failure arcs that it went over."""

    __slots__ = ("failures", "takers")

    def __init__(self, indexes: Array, failures: Array, *sizes: int) -> None:
        super().__init__(indexes, *sizes)
        self.takers, self.failures = failures

    def forward(self, *weights: Array) -> Array:
        result = super().forward(*weights)
        Sparse(len(result), self.takers, weights[1].take(self.failures)).add_to(result)
        return result

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        first, second = super().backward(delta, parents)
        for_failures = Sparse(self.sizes[1], self.failures, delta.take(self.takers))
        return first, accumulate(second, for_failures)


def build_product(
    first: Topology, second: Topology, sorted_rows: SortedRows = _NEVER_SORTED
) -> tuple[Topology, Gather]:
    """The trimmed product, and which arc of each operand its arcs come from."""
    index1 = first.cached(_output_index)
    index2 = second.cached(_input_index)
    flags = FIRST_SORTED if first.sorted_flags & sorted_rows.first else 0
    if second.sorted_flags & sorted_rows.second:
        flags |= SECOND_SORTED
    nodes = np.empty(_FIRST_TABLE, INT32)
    arcs = np.empty(_FIRST_TABLE, INT32)
    lookup = np.zeros(2 * _FIRST_ROOM, INT32)
    progress = np.zeros(PROGRESS_SIZE, np.int64)
    while not expand(index1, index2, flags, nodes, lookup, arcs, progress):
        places = count_places(index1, index2)
        nodes, lookup, arcs = _grown(nodes, lookup, arcs, progress, first, places)

    num_nodes, num_arcs = trim(index1, index2, nodes, arcs, progress)
    node_flags = np.empty(num_nodes, np.uint8)
    rows = np.empty((4, num_arcs), INT32)
    indexes = np.empty((2, num_arcs), INT32)
    arcs1 = first.arcs
    arcs2 = second.arcs
    write_out(arcs1, arcs2, nodes, arcs, progress, node_flags, rows, indexes)
    if second.has_failure_arcs:
        taken = failures_taken(index2, arcs2, nodes, arcs, progress, most_arcs())
        check_size("compose", 0, len(taken) // 2)
        failures = taken.reshape(-1, 2).T.copy()
        arc_map: Gather = _GatherWithFailures(indexes, failures, arcs1.shape[1], arcs2.shape[1])
    else:
        failures = None
        arc_map = Gather(indexes, arcs1.shape[1], arcs2.shape[1])
    topology = Topology(rows, node_flags, 0, 0, False)
    topology.origin = Origin(indexes, first, second, failures=failures)
    return topology, arc_map
