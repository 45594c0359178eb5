"""GTN's text format: a line of start nodes, a line of accept nodes, then a line for each arc."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import DType, checked
from gtnpy.core.constants import ACCEPT, EPSILON, FLOAT32, START, Array
from gtnpy.core.pickling import topology_from_arrays
from gtnpy.formats.arc_lines import ArcLines, count_nodes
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
from gtnpy.formats.table import Table, format_rows, row_chunks
from gtnpy.graph import Graph, leaf, snapshot

_PRINTED_WHOLE, _PRINTED_PART = 20, 10


def _joined(nodes: Array) -> str:
    return " ".join(map(str, nodes.tolist()))


def summary(graph: Graph) -> str:
    """The text format, cut short for a large graph."""
    value = snapshot(graph)
    shape = value.topology
    limit = (
        _PRINTED_PART if max(shape.num_nodes, shape.num_arcs) > _PRINTED_WHOLE else _PRINTED_WHOLE
    )
    header = "".join(
        _joined(nodes[:limit]) + (" ...\n" if len(nodes) > limit else "\n")
        for nodes in map(shape.nodes_with, (START, ACCEPT))
    )
    arcs = format_rows(shape.arcs[:, :limit], value.weights[:limit])
    return header + arcs + ("...\n" if shape.num_arcs > limit else "")


@checked
def savetxt(file_name: Target, graph: Graph) -> None:
    """Writes GTN's text format, with each weight as the shortest decimal that reads back exactly.

    The format has no place for nodes after the last one that it mentions.
    """
    value = snapshot(graph)
    shape = value.topology
    starts, accepts = shape.nodes_with(START), shape.nodes_with(ACCEPT)
    check_node_count(file_name, shape.num_nodes, len(starts) + len(accepts) + 2 * shape.num_arcs)
    with writing(file_name) as file:
        file.write(f"{_joined(starts)}\n{_joined(accepts)}\n".encode())
        file.writelines(row_chunks(shape.arcs, value.weights))


def _header_lines(table: Table) -> list[int]:
    if len(table.widths) < 2:
        raise table.error(
            len(table.widths), "a line of start nodes and one of accept nodes come first"
        )
    # An empty header line means no such nodes, unless what follows it cannot be an arc.
    filled = np.flatnonzero(table.widths)[:2]
    if len(filled) == 2 and (table.widths[filled[filled > 1]] < 3).any():
        return list(filled)
    return [0, 1]


def _marked_nodes(table: Table, line: int, what: str) -> Array:
    fields = table.fields_of(line)
    nodes = table.integers(fields, what)
    repeated = np.ones(len(fields), bool)
    repeated[np.unique(nodes, return_index=True)[1]] = False
    table.refuse(fields, repeated, what + " is listed twice: {}")
    return nodes


def _graph(table: Table, dtype: np.dtype[Any]) -> Graph:
    start_line, accept_line = _header_lines(table)
    starts = _marked_nodes(table, start_line, "a start node")
    accepts = _marked_nodes(table, accept_line, "an accept node")
    lines = ArcLines(table, np.flatnonzero(table.widths[accept_line + 1 :]) + (accept_line + 1))
    src = table.integers(lines.firsts, "a node")
    dst = table.integers(lines.firsts + 1, "a node")
    ilabels = table.integers(lines.firsts + 2, "a label", EPSILON)
    olabels = table.integers(lines.firsts + 2 + (lines.widths > 3), "an output label", EPSILON)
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
    """Reads GTN's text format. An arc is `src dst label` or `src dst ilabel olabel [weight]`."""
    return parse(file_name, read_bytes(file_name), dtype)
