"""k2's text format: a line for each arc, then the final state, which only label -1 enters."""

import numpy as np

from gtnpy.arguments import FLOAT32, DType, FileName, Flag, checked
from gtnpy.formats.arc_lines import ArcLines, refuse_failure_arcs
from gtnpy.formats.files import check_node_count, writing
from gtnpy.formats.k2_shape import k2_shape
from gtnpy.formats.table import Table, row_chunks
from gtnpy.graph import Graph, leaf
from gtnpy.kernels.index import ACCEPT, EPSILON, ILABEL, OLABEL, START
from gtnpy.kernels.text import INTEGER
from gtnpy.topology import Topology


def _is_acceptor(arcs: ArcLines) -> bool:
    settled = arcs.kind_by_width()
    if settled is not None:
        return settled
    # k2 writes every score. Only `-1 -1` on all final arcs hints at a transducer without them.
    table, last = arcs.table, arcs.firsts + 3
    values = table.values[last]
    endings = values[table.values[last - 1] == EPSILON]
    could_be_labels = (table.kinds[last] == INTEGER).all() and (values >= EPSILON).all()
    if could_be_labels and len(endings) and (endings == EPSILON).all():
        raise arcs.ambiguous("score")
    return True


@checked
def load_k2(path: FileName, *, acceptor: Flag | None = None, dtype: DType = FLOAT32) -> Graph:
    """Reads k2's text format. State 0 starts, and the state on the last line accepts.

    Scores and labels are kept: 0 is an ordinary label, and -1 is epsilon. By default the lines
    tell whether it is an acceptor.
    """
    table = Table(path)
    filled = np.flatnonzero(table.widths)
    if not len(filled):
        return Graph(dtype=dtype)
    if table.widths[filled[-1]] != 1:
        problem = "the last line must hold only the final state; the file may be cut short"
        raise table.error(filled[-1], problem)
    final = int(table.integers(table.fields_of(filled[-1]), "the final state")[0])
    if final == 0:
        raise table.error(filled[-1], "the final state cannot be 0, which is the start state")
    arcs = ArcLines(table, filled[:-1])
    src, dst = arcs.states()
    acceptor = _is_acceptor(arcs) if acceptor is None else acceptor
    inputs, outputs = arcs.label_fields(acceptor)
    ilabels = table.integers(inputs, "a label", EPSILON)
    olabels = table.integers(outputs, "an output label", EPSILON)
    weights = arcs.weights(acceptor, "a score", dtype)

    ending, name = ilabels == EPSILON, f"the final state, {final},"
    table.refuse(arcs.firsts, src >= final, name + " is the last and has no arcs, but {} has one")
    table.refuse(arcs.firsts + 1, dst > final, name + " must be the last, but here is state {}")
    table.refuse(arcs.firsts + 1, ending & (dst != final), f"label -1 must enter {name} not {{}}")
    table.refuse(inputs, ~ending & (dst == final), f"an arc into {name} needs label -1, not {{}}")
    check_node_count(path, final + 1, 2 + 2 * len(src))
    marks = np.zeros(final + 1, np.uint8)
    marks[0], marks[final] = START, ACCEPT
    return leaf(Topology(np.stack((src, dst, ilabels, olabels)), marks), weights, calc_grad=True)


@checked
def save_k2(path: FileName, g: Graph) -> None:
    """Writes k2's text format, with a path of the same labels and score for each of `g`'s.

    Nodes are renumbered. k2 has no epsilon but its final arcs, so other epsilon arcs are merged
    into the arcs after them. A cycle of them is a ValueError, and so is an arc that has an output
    but no input, unless it ends every path through it. An epsilon output is written as -1.
    """
    value = g._snapshot()
    refuse_failure_arcs(value.topology.arcs, "k2")
    arcs, weights, final = k2_shape(value)
    acceptor = np.array_equal(arcs[ILABEL], arcs[OLABEL])
    with writing(path) as file:
        if acceptor:
            # The point keeps a final arc's score from looking like an output label.
            chunks = row_chunks(arcs[:OLABEL], weights)
            file.writelines(bytes(chunk).replace(b" -1 -1\n", b" -1 -1.0\n") for chunk in chunks)
        else:
            file.writelines(row_chunks(arcs, weights))
        if value.topology.num_nodes:
            file.write(f"{final}\n".encode())
