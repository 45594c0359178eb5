"""GTN's binary format: four counts, the start and accept nodes, the arcs, then the weights.

Counts, nodes and labels are int32, weights are float32, and all are little-endian.
"""

import struct

import numpy as np

from gtnpy.core.arguments import ArgumentError, checked, out_of_range
from gtnpy.core.constants import ACCEPT, EPSILON, FLOAT32, ILABEL, START, Array
from gtnpy.core.topology import Topology
from gtnpy.formats.files import (
    File,
    Source,
    Target,
    check_node_count,
    read_stored,
    unpacked,
    writing,
)
from gtnpy.formats.other_kinds import refuse_other_kinds
from gtnpy.graph import Graph, leaf, snapshot
from gtnpy.tape.arc_maps import converted

_INT = np.dtype("<i4")
_FLOAT = np.dtype("<f4")
_HEADER = struct.Struct("<4i")
_ARCS_A_CHUNK = 1 << 14


@checked
def save(file_name: Target, graph: Graph) -> None:
    """Writes GTN's binary format. It holds float32, so weights that would round are an error."""
    value = snapshot(graph)
    shape = value.topology
    weights = converted(value.weights, shape.num_arcs, FLOAT32)
    if value.dtype != FLOAT32 and not np.array_equal(weights, value.weights, equal_nan=True):
        problem = "has float64 weights that this float32 format would round; use savetxt or pickle"
        raise ArgumentError(ValueError, problem, "graph")
    starts, accepts = shape.nodes_with(START), shape.nodes_with(ACCEPT)
    check_node_count(file_name, shape.num_nodes, len(starts) + len(accepts) + 2 * shape.num_arcs)
    counts = (shape.num_nodes, shape.num_arcs, len(starts), len(accepts))
    with writing(file_name) as file:
        file.write(np.concatenate((counts, starts, accepts)).astype(_INT).data)
        for first in range(0, shape.num_arcs, _ARCS_A_CHUNK):
            chunk = np.stack(shape.arcs[:, first : first + _ARCS_A_CHUNK], axis=1)  # type: ignore[call-overload]
            file.write(chunk.astype(_INT, copy=False).data)
        file.write(weights.astype(_FLOAT, copy=False).data)


def fits(data: bytes) -> bool:
    """Whether the header gives the data's size. The format has no other signature."""
    if len(data) < _HEADER.size:
        return False
    counts = _HEADER.unpack_from(data)
    _, num_arcs, num_starts, num_accepts = counts
    size = _HEADER.size + 4 * (num_starts + num_accepts + 5 * num_arcs)
    return min(counts) >= 0 and size == len(data)


def read_graph_bytes(file: File) -> bytes:
    """As `read_bytes`, but a graph of 35,615 nodes, for one, only seems to be gzipped."""
    stored = read_stored(file)
    return stored if fits(stored) else unpacked(file, stored)


def _damaged(file: File, word: int, problem: str) -> ValueError:
    return ValueError(f"{file}, byte {4 * word}: {problem}")


def _check_size(file: File, data: bytes) -> None:
    if fits(data):
        return
    refuse_other_kinds(file, data)
    if len(data) < _HEADER.size:
        raise _damaged(file, len(data) // 4, "the file ends inside its header")
    num_nodes, num_arcs, num_starts, num_accepts = _HEADER.unpack_from(data)
    problem = (
        f"the header says {num_nodes} nodes ({num_starts} start, {num_accepts} accept) and "
        f"{num_arcs} arcs, which does not fit {len(data)} bytes; the file is cut short or "
        "damaged, or is in another format (loadtxt reads text)"
    )
    raise _damaged(file, 0, problem)


def _checked_arcs(file: File, rows: Array, first_word: int, num_nodes: int) -> Array:
    """A topology's arcs, from a row for each."""
    arcs = rows.T.astype(np.int32, order="C")
    if not len(rows):
        return arcs
    if arcs[:ILABEL].view(np.uint32).max() < num_nodes and arcs[ILABEL:].min() >= EPSILON:
        return arcs
    bad_nodes = out_of_range(rows[:, :ILABEL], 0, num_nodes - 1)
    bad = np.hstack((bad_nodes, out_of_range(rows[:, ILABEL:], EPSILON)))
    if bad.any():
        word = int(bad.argmax())
        problem = f"arc {rows[word // 4].tolist()} needs nodes below {num_nodes} and labels from -1"
        raise _damaged(file, first_word + word, problem)
    return arcs


def parse(file: File, data: bytes) -> Graph:
    _check_size(file, data)
    num_nodes, num_arcs, num_starts, num_accepts = _HEADER.unpack_from(data)
    check_node_count(file, num_nodes, num_starts + num_accepts + 2 * num_arcs)
    words = np.frombuffer(data, _INT)
    first_arc = 4 + num_starts + num_accepts
    first_weight = first_arc + 4 * num_arcs

    nodes_with = words[4:first_arc]
    outside = (nodes_with < 0) | (nodes_with >= num_nodes)
    if outside.any():
        place = int(outside.argmax())
        raise _damaged(
            file, 4 + place, f"node {nodes_with[place]} is not one of the {num_nodes} nodes"
        )
    node_flags = np.zeros(num_nodes, np.uint8)
    node_flags[nodes_with[:num_starts]] = START
    node_flags[nodes_with[num_starts:]] |= ACCEPT
    arcs = _checked_arcs(file, words[first_arc:first_weight].reshape(-1, 4), first_arc, num_nodes)
    weights = words[first_weight:].view(_FLOAT).astype(FLOAT32)
    return leaf(Topology(arcs, node_flags), weights, calc_grad=True)


@checked
def load(file_name: Source) -> Graph:
    """Reads GTN's binary format."""
    return parse(file_name, read_graph_bytes(file_name))
