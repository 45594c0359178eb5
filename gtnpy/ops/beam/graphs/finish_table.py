"""Exactly which nodes can finish after each step, by going backward through the whole graph."""

import numpy as np

from gtnpy.core import memory
from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.index import useful_nodes
from gtnpy.core.topology import Topology
from gtnpy.ops.beam.graphs.records import FinishTable, Weights

_COPIES = 2  # The rows are held twice while they are joined.


def _packed(is_member: Array) -> bytes:
    return np.packbits(is_member, bitorder="little").tobytes()


class _BackwardStep:
    """Takes a set of nodes, packed as bits, one frame back."""

    def __init__(self, topology: Topology, label_row: int, weights: Weights) -> None:
        labels = topology.arcs[label_row]
        is_possible = weights.of_arcs > -np.inf
        is_emitting = is_possible & (labels >= 0) & (labels < weights.scores.shape[1])
        self._num_nodes = topology.num_nodes
        self._epsilon_arcs = topology.arcs.compress(is_possible & (labels == EPSILON), axis=1)
        self._sources = topology.arcs[SRC, is_emitting]
        self._destinations = topology.arcs[DST, is_emitting]
        self._labels = labels[is_emitting]

    def __call__(self, targets: bytes, is_possible_class: Array) -> bytes:
        """The nodes with an arc of a possible class from which epsilon arcs lead to a target."""
        bits = np.frombuffer(targets, np.uint8)
        is_target = np.unpackbits(bits, count=self._num_nodes, bitorder="little")
        node_flags = np.where(is_target, np.uint8(START | ACCEPT), np.uint8(START))
        leads_to_target = useful_nodes(self._epsilon_arcs, node_flags).astype(bool)
        is_taken = leads_to_target[self._destinations] & is_possible_class[self._labels]
        is_source = np.zeros(self._num_nodes, bool)
        is_source[self._sources[is_taken]] = True
        return _packed(is_source)


def make_finish_table(topology: Topology, label_row: int, weights: Weights) -> FinishTable:
    """Steps share equal rows. In most graphs the rows soon repeat, and then cost nothing more."""
    step_back = _BackwardStep(topology, label_row, weights)
    sets = [_packed(topology.node_flags & ACCEPT)]
    row_of_set = {sets[0]: 0}
    row_before: dict[tuple[int, bytes], int] = {}
    most_rows = memory.limit() // (_COPIES * max(len(sets[0]), 1))

    rows = np.zeros(len(weights.scores) + 1, np.int32)
    for frame in reversed(range(len(weights.scores))):
        is_possible_class = weights.scores[frame] > -np.inf
        row_after = int(rows[frame + 1])
        key = (row_after, _packed(is_possible_class))
        if key not in row_before:
            nodes = step_back(sets[row_after], is_possible_class)
            if nodes not in row_of_set:
                if len(sets) >= most_rows:
                    raise memory.exhausted("the beam search", "a bit for each frame and node")
                row_of_set[nodes] = len(sets)
                sets.append(nodes)
            row_before[key] = row_of_set[nodes]
        rows[frame] = row_before[key]
    bits = np.frombuffer(bytearray().join(sets), np.uint8)
    return FinishTable(rows, bits.reshape(len(sets), len(sets[0])))
