"""GTN's text format: a line of start nodes, a line of accept nodes, then a line for each arc."""

import numpy as np

from gtnpy.arguments import FLOAT32, DType, FileName, checked
from gtnpy.formats.files import check_node_count, writing
from gtnpy.formats.table import Table, format_rows, row_chunks
from gtnpy.graph import Graph, leaf
from gtnpy.kernels.index import ACCEPT, EPSILON, ILABEL, START
from gtnpy.kernels.jit import Array
from gtnpy.state import topology_from_arrays

_PRINTED_WHOLE, _PRINTED_PART = 20, 10


def _joined(nodes: Array) -> str:
    return " ".join(map(str, nodes.tolist()))


def summary(graph: Graph) -> str:
    """The text format, cut short for a large graph."""
    value = graph._snapshot()
    shape = value.topology
    limit = (
        _PRINTED_PART if max(shape.num_nodes, shape.num_arcs) > _PRINTED_WHOLE else _PRINTED_WHOLE
    )
    header = "".join(
        _joined(nodes[:limit]) + (" ...\n" if len(nodes) > limit else "\n")
        for nodes in map(shape.marked, (START, ACCEPT))
    )
    arcs = format_rows(shape.arcs[:, :limit], value.weights[:limit])
    return header + arcs + ("...\n" if shape.num_arcs > limit else "")


@checked
def savetxt(file_name: FileName, graph: Graph) -> None:
    """Writes GTN's text format, with each weight as the shortest decimal that reads back exactly.

    The format has no place for nodes after the last one that it mentions.
    """
    value = graph._snapshot()
    shape = value.topology
    starts, accepts = shape.marked(START), shape.marked(ACCEPT)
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
    nodes, repeated = table.integers(fields, what), np.ones(len(fields), bool)
    repeated[np.unique(nodes, return_index=True)[1]] = False
    table.refuse(fields, repeated, what + " is listed twice: {}")
    return nodes


@checked
def loadtxt(file_name: FileName, *, dtype: DType = FLOAT32) -> Graph:
    """Reads GTN's text format. An arc is `src dst label` or `src dst ilabel olabel [weight]`."""
    table = Table(file_name)
    start_line, accept_line = _header_lines(table)
    starts = _marked_nodes(table, start_line, "a start node")
    accepts = _marked_nodes(table, accept_line, "an accept node")
    lines = np.flatnonzero(table.widths[accept_line + 1 :]) + (accept_line + 1)
    firsts, widths = table.firsts[lines], table.widths[lines]
    for line in lines[(widths < 3) | (widths > 5)][:1]:
        raise table.error(line, f"an arc has 3 to 5 fields, not {table.widths[line]}")

    src, dst = (table.integers(firsts + k, "a node") for k in range(ILABEL))
    ilabels = table.integers(firsts + 2, "a label", EPSILON)
    olabels = table.integers(firsts + 2 + (widths > 3), "an output label", EPSILON)
    weights = np.zeros(len(lines), dtype)
    weights[widths == 5] = table.floats(firsts[widths == 5] + 4, "a weight", dtype)
    num_nodes = 1 + max(int(nodes.max(initial=-1)) for nodes in (src, dst, starts, accepts))
    check_node_count(file_name, num_nodes, len(starts) + len(accepts) + 2 * len(src))
    shape = topology_from_arrays(src, dst, ilabels, olabels, starts, accepts, num_nodes)
    return leaf(shape, weights, calc_grad=True)
