"""GTN's binary format: four counts, the start and accept nodes, the arcs, then the weights.

An arc is its source, destination, input label and output label. Counts, nodes and labels are
int32, weights are float32, and all are little-endian. So a file is a sequence of 4-byte words.
"""

import struct
from typing import NamedTuple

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
_WORD_BYTES = 4
_HEADER_WORDS = 4
_ARC_WORDS = 4
_HEADER = struct.Struct("<4i")
_ARCS_PER_CHUNK = 1 << 14


class _Header(NamedTuple):
    """The four counts, and at which word each later part of the file begins."""

    num_nodes: int
    num_arcs: int
    num_starts: int
    num_accepts: int

    @property
    def first_arc(self) -> int:
        return _HEADER_WORDS + self.num_starts + self.num_accepts

    @property
    def first_weight(self) -> int:
        return self.first_arc + _ARC_WORDS * self.num_arcs

    @property
    def node_mentions(self) -> int:
        return self.num_starts + self.num_accepts + 2 * self.num_arcs


def _read_header(data: bytes) -> _Header:
    return _Header(*_HEADER.unpack_from(data))


@checked
def save(file_name: Target, graph: Graph) -> None:
    """Writes a graph in GTN's binary format. An existing file is replaced only on success.

    Args:
        file_name: A file's name, or a binary file object.
        graph: Any graph.

    Raises:
        ValueError: If the file cannot be written, or a float64 weight would round, since the format
            holds float32.
    """
    value = snapshot(graph)
    topology = value.topology
    weights = converted(value.weights, topology.num_arcs, FLOAT32)
    if value.dtype != FLOAT32 and not np.array_equal(weights, value.weights, equal_nan=True):
        problem = "has float64 weights that this float32 format would round; use savetxt or pickle"
        raise ArgumentError(ValueError, problem, "graph")
    starts = topology.nodes_with(START)
    accepts = topology.nodes_with(ACCEPT)
    header = _Header(topology.num_nodes, topology.num_arcs, len(starts), len(accepts))
    check_node_count(file_name, header.num_nodes, header.node_mentions)
    with writing(file_name) as file:
        file.write(np.concatenate((header, starts, accepts)).astype(_INT).data)
        for first in range(0, topology.num_arcs, _ARCS_PER_CHUNK):
            columns = topology.arcs[:, first : first + _ARCS_PER_CHUNK]
            rows = np.stack(tuple(columns), axis=1)
            file.write(rows.astype(_INT, copy=False).data)
        file.write(weights.astype(_FLOAT, copy=False).data)


def fits(data: bytes) -> bool:
    """Whether the header gives the data's size. The format has no other signature."""
    if len(data) < _HEADER.size:
        return False
    header = _read_header(data)
    num_words = header.first_weight + header.num_arcs
    return min(header) >= 0 and _WORD_BYTES * num_words == len(data)


def read_graph_bytes(file: File) -> bytes:
    """Like `read_bytes`, but knows that a node count, such as 35,615, can be gzip's signature."""
    stored = read_stored(file)
    return stored if fits(stored) else unpacked(file, stored)


def _damaged(file: File, word: int, problem: str) -> ValueError:
    return ValueError(f"{file}, byte {_WORD_BYTES * word}: {problem}")


def _check_size(file: File, data: bytes) -> None:
    if fits(data):
        return
    refuse_other_kinds(file, data)
    if len(data) < _HEADER.size:
        raise _damaged(file, len(data) // _WORD_BYTES, "the file ends inside its header")
    header = _read_header(data)
    problem = (
        f"the header says {header.num_nodes} nodes ({header.num_starts} start, "
        f"{header.num_accepts} accept) and {header.num_arcs} arcs, which does not fit "
        f"{len(data)} bytes; the file is cut short or damaged, or is in another format "
        "(loadtxt reads text)"
    )
    raise _damaged(file, 0, problem)


def _read_node_flags(file: File, words: Array, header: _Header) -> Array:
    nodes = words[_HEADER_WORDS : header.first_arc]
    outside = (nodes < 0) | (nodes >= header.num_nodes)
    if outside.any():
        place = int(outside.argmax())
        problem = f"node {nodes[place]} is not one of the {header.num_nodes} nodes"
        raise _damaged(file, _HEADER_WORDS + place, problem)
    node_flags = np.zeros(header.num_nodes, np.uint8)
    node_flags[nodes[: header.num_starts]] = START
    node_flags[nodes[header.num_starts :]] |= ACCEPT
    return node_flags


def _read_arcs(file: File, words: Array, header: _Header) -> Array:
    rows = words[header.first_arc : header.first_weight].reshape(-1, _ARC_WORDS)
    arcs = rows.T.astype(np.int32, order="C")
    if header.num_arcs == 0:
        return arcs
    # Two quick passes clear most files. Read as unsigned, a negative node is too high.
    highest_node = arcs[:ILABEL].view(np.uint32).max()
    if highest_node < header.num_nodes and arcs[ILABEL:].min() >= EPSILON:
        return arcs
    bad_nodes = out_of_range(rows[:, :ILABEL], 0, header.num_nodes - 1)
    bad_labels = out_of_range(rows[:, ILABEL:], EPSILON)  # This allows the failure label.
    bad = np.hstack((bad_nodes, bad_labels))
    if bad.any():
        word = int(bad.argmax())
        arc = rows[word // _ARC_WORDS].tolist()
        problem = f"arc {arc} needs nodes below {header.num_nodes} and labels from -1"
        raise _damaged(file, header.first_arc + word, problem)
    return arcs


def parse(file: File, data: bytes) -> Graph:
    _check_size(file, data)
    header = _read_header(data)
    check_node_count(file, header.num_nodes, header.node_mentions)
    words = np.frombuffer(data, _INT)
    node_flags = _read_node_flags(file, words, header)
    arcs = _read_arcs(file, words, header)
    weights = words[header.first_weight :].view(_FLOAT).astype(FLOAT32)
    return leaf(Topology(arcs, node_flags), weights, calc_grad=True)


@checked
def load(file_name: Source) -> Graph:
    """Reads a float32 graph from GTN's binary format, plain or gzipped.

    Args:
        file_name: A file's name, or a binary file object.

    Raises:
        ValueError: If the file is missing, damaged or in another format. The message names it.
    """
    return parse(file_name, read_graph_bytes(file_name))
