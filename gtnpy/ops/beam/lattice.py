"""The state-level lattice that a beam search leaves, and the graph that is made of it."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, START, Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.beam.search import Search
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import from_arc_map
from gtnpy.tape.arc_maps import Gather


class WeightSource(NamedTuple):
    """One of the two operands whose weights add up to a lattice's."""

    value: Value
    arcs: Array  # Which of its arcs each of the lattice's takes its weight from, or NOTHING.


class Lattice(NamedTuple):
    """Every move that a search made within its beam, including those that led nowhere."""

    arcs: Array  # Of LATTICE_ARC.
    node_flags: Array

    def topology(self, ilabels: Array, olabels: Array) -> Topology:
        arcs = np.stack((self.arcs["src"], self.arcs["dst"], ilabels, olabels))
        return Topology(arcs, self.node_flags, has_failure_arcs=False)

    def emission_arcs(self, columns: Array, num_columns: int) -> Array:
        """The emissions' arc that each arc consumes, from its column there. NOTHING stays so."""
        numbers = self.arcs["frame"] * np.int32(num_columns) + columns
        return np.where(columns == NOTHING, np.int32(NOTHING), numbers)

    def as_graph(
        self,
        ilabels: Array,
        olabels: Array,
        first: WeightSource,
        second: WeightSource,
        allowed: Array | None = None,
    ) -> Graph:
        """The accepting paths of `allowed` arcs, as a graph whose gradient reaches both operands."""
        indexes = np.stack((first.arcs, second.arcs))
        arc_map = Gather(indexes, len(first.value.weights), len(second.value.weights))
        whole = from_arc_map(self.topology(ilabels, olabels), arc_map, first.value, second.value)
        return trimmed(snapshot(whole), allowed)


def extract_lattice(search: Search) -> Lattice:
    """From a search that keeps a lattice. The nodes of the active hypotheses accept."""
    memory = search.memory
    node_flags = np.zeros(search.count("num_nodes"), np.uint8)
    node_flags[: search.num_starts] = START
    node_flags[memory.hypotheses["history"][: search.count("num_active")]] |= ACCEPT
    return Lattice(memory.arcs[: search.count("num_arcs")], node_flags)
