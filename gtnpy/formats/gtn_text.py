"""GTN's text format: a line of start nodes, a line of accept nodes, then a line for each arc."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import DType, checked
from gtnpy.core.constants import ACCEPT, EPSILON, FLOAT32, START, Array
from gtnpy.core.pickling import topology_from_arrays
from gtnpy.formats.arc_lines import FEWEST_ARC_FIELDS, ArcLines, count_nodes
from gtnpy.formats.files import (
    File,
    Source,
    Target,
    check_node_count,
    decode_text,
    read_bytes,
    writing,
)
from gtnpy.formats.other_kinds import naming_other_kinds
from gtnpy.formats.printing import format_rows, row_chunks
from gtnpy.formats.table import Table
from gtnpy.graph import Graph, leaf, snapshot

# A summary shows all of a graph with up to 20 nodes and arcs, and otherwise 10 of each list.
_PRINTED_WHOLE = 20
_PRINTED_PART = 10


def _joined(nodes: Array) -> str:
    return " ".join(map(str, nodes.tolist()))


def summary(graph: Graph) -> str:
    """The text format, cut short for a large graph."""
    value = snapshot(graph)
    topology = value.topology
    is_large = max(topology.num_nodes, topology.num_arcs) > _PRINTED_WHOLE
    limit = _PRINTED_PART if is_large else _PRINTED_WHOLE
    text = ""
    for flag in (START, ACCEPT):
        nodes = topology.nodes_with(flag)
        text += _joined(nodes[:limit])
        text += " ...\n" if len(nodes) > limit else "\n"
    text += format_rows(topology.arcs[:, :limit], value.weights[:limit])
    if topology.num_arcs > limit:
        text += "...\n"
    return text


@checked
def savetxt(file_name: Target, graph: Graph) -> None:
    """Writes GTN's text format, with each weight as the shortest decimal that reads back exactly.

    If the last nodes have no arcs and neither start nor accept, the format has no place for them.
    Leaving them out changes no path.

    Args:
        file_name: A file's name, or a binary file object.
        graph: Any graph.
    """
    value = snapshot(graph)
    topology = value.topology
    starts = topology.nodes_with(START)
    accepts = topology.nodes_with(ACCEPT)
    node_mentions = len(starts) + len(accepts) + 2 * topology.num_arcs
    check_node_count(file_name, topology.num_nodes, node_mentions)
    with writing(file_name) as file:
        file.write(f"{_joined(starts)}\n{_joined(accepts)}\n".encode())
        file.writelines(row_chunks(topology.arcs, value.weights))


def _header_lines(table: Table) -> tuple[int, int]:
    """The line of start nodes and the line of accept nodes.

    These are the first two, where an empty line means no such nodes. But if that would leave a
    line too short for an arc, the empty lines are only spacing.
    """
    if table.num_lines < 2:
        problem = "a line of start nodes and one of accept nodes come first"
        raise table.error(table.num_lines, problem)
    first_filled = table.filled_lines()[:2]
    if len(first_filled) == 2:
        would_be_arcs = first_filled[first_filled >= 2]
        if (table.widths[would_be_arcs] < FEWEST_ARC_FIELDS).any():
            return int(first_filled[0]), int(first_filled[1])
    return 0, 1


def _listed_nodes(table: Table, line: int, what: str) -> Array:
    fields = table.fields_of(line)
    nodes = table.integers(fields, what)
    _, first_mentions = np.unique(nodes, return_index=True)
    repeated = np.ones(len(fields), bool)
    repeated[first_mentions] = False
    table.refuse(fields, repeated, what + " is listed twice: {}")
    return nodes


def _graph(table: Table, dtype: np.dtype[Any]) -> Graph:
    start_line, accept_line = _header_lines(table)
    starts = _listed_nodes(table, start_line, "a start node")
    accepts = _listed_nodes(table, accept_line, "an accept node")

    filled = table.filled_lines()
    lines = ArcLines(table, filled[filled.searchsorted(accept_line + 1) :])
    src = table.integers(lines.src_fields, "a node")
    dst = table.integers(lines.dst_fields, "a node")
    label_fields = lines.ilabel_fields
    ilabels = table.integers(label_fields, "a label", EPSILON)
    # The output label is the next field or, in a line that has no more, the same one.
    has_output = lines.widths > FEWEST_ARC_FIELDS
    olabels = table.integers(label_fields + has_output, "an output label", EPSILON)
    weights = lines.weights(acceptor=False, what="a weight", dtype=dtype)

    num_nodes = count_nodes(src, dst, starts, accepts)
    check_node_count(table.file, num_nodes, len(starts) + len(accepts) + 2 * len(src))
    topology = topology_from_arrays(src, dst, ilabels, olabels, starts, accepts, num_nodes)
    return leaf(topology, weights, calc_grad=True)


def parse(file: File, data: bytes, dtype: np.dtype[Any]) -> Graph:
    with naming_other_kinds(file, data):
        return _graph(Table(file, decode_text(file, data)), dtype)


@checked
def loadtxt(file_name: Source, *, dtype: DType = FLOAT32) -> Graph:
    """Reads a graph from GTN's text format, plain or gzipped.

    The first two lines list the start and the accept nodes. Each other line is an arc, as `src dst
    label` or `src dst ilabel olabel [weight]`, with -1 for epsilon.

    Args:
        file_name: A file's name, or a binary file object.
        dtype: float32 or float64.

    Raises:
        ValueError: If the file is missing, damaged or in another format. The message names it.
    """
    return parse(file_name, read_bytes(file_name), dtype)
